#include "priors/simplex.hpp"

#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {

ItemPrior Simplex::of_items(const State& state, Side side) const {
  ItemPrior prior = standard(state, side);
  if (side == Side::rows) {
    prior.mean = score_mean;
    prior.precision = score_precision;
    prior.brightness = brightness;
  } else {
    prior.precision = Matrix(1, state.order(), component_precision);
  }
  return prior;
}

double Simplex::bound(const State& state, Side side) const {
  double total = Prior::bound(state, side);
  if (side == Side::rows) return total;
  // The prior is in a column's own unit, and the entropy in its weighted one.
  const Matrix& weights = state.likelihood.scales.weights;
  for (Index j = 0; j < weights.size() && !form.point; ++j)
    total -= state.rank * std::log(weights[j]);
  return total - volume_cost;
}

SolvedColumns Simplex::solve(const State& state, const ColumnEquations& equations, const Effort&,
                             int threads) const {
  const auto& [gram, rhs, precision, energy] = equations;
  const Index items = state.columns.mean.rows(), order = state.order();
  Factor columns{state.columns.mean, Matrix(items, form.point ? 0 : order),
                 form.point ? Covariance::none : Covariance::diagonal};
  double entropy = 0.0, penalty = 0.0;
  for (Index j = 0; j < items; ++j) {
    const double *v = columns.mean.row(j), *own = row_or_shared(gram, j);
    const double prior = component_precision / square(state.likelihood.scales.weight(j));
    for (Index k = 0; k < state.rank && !form.point; ++k) {
      const double variance = columns.covariance(j, k) =
          1 / (precision * own[packed(k, k)] + prior);
      entropy += (1 + kLogTwoPi + std::log(variance)) / 2;
      penalty += prior * (square(v[k]) + variance) / 2;
    }
  }
  FactorSums sums = sums_of(columns, threads);
  sums.entropy = entropy;
  sums.penalty = penalty;
  return {columns, sums, errors_of(columns, equations), {}};
}

}  // namespace bayesmf::detail
