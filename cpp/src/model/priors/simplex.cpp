// The priors of a fit of fractions, which its start has set.
#include <cmath>

#include "model/priors/prior.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

class SimplexPrior : public Prior {
 public:
  using Prior::Prior;

  FactorFamily family() const override {
    const Simplex& simplex = *state_.simplex;
    FactorFamily family = standard_family();
    if (side_ == Side::rows) {
      family.prior_mean = simplex.score_mean;
      family.prior_precision = simplex.score_precision;
      family.brightness = simplex.brightness;
    } else {
      family.prior_precision = Matrix(1, state_.order(), simplex.component_precision);
    }
    return family;
  }

  double bound() const override {
    const FactorSums& sums = state_.sums(side_);
    double total =
        sums.entropy - sums.penalty + log_prior_normalizer(family(), problem_.items(side_));
    if (side_ == Side::rows) return total;
    // The prior is in a column's own unit, and the entropy in its weighted one.
    for (Index j = 0; j < state_.scales.weights.size() && !state_.point(); ++j)
      total -= state_.rank * std::log(state_.scales.weights[j]);
    return total - state_.simplex->volume_cost;
  }

  std::vector<double> relevance() const override { return std::vector<double>(state_.rank, 1.0); }
  Symmetry symmetry() const override { return Symmetry::none; }
};

}  // namespace

std::unique_ptr<Prior> simplex_prior(const Problem& problem, const State& state, Side side) {
  return std::make_unique<SimplexPrior>(problem, state, side);
}

Matrix hold_columns(const Problem& problem, State& state, const Matrix& gram, const Matrix& rhs,
                    double precision, const Matrix& energy) {
  const Index items = state.columns.mean.rows(), order = state.order();
  Factor columns{state.columns.mean, Matrix(items, state.point() ? 0 : order),
                 state.point() ? Covariance::none : Covariance::diagonal};
  Matrix errors = energy.clone();
  double entropy = 0.0, penalty = 0.0;
  for (Index j = 0; j < items; ++j) {
    const double *v = columns.mean.row(j), *own = row_or_shared(gram, j);
    const double prior = state.simplex->component_precision / square(state.scales.weight(j));
    double error = 0.0;
    for (Index k = 0; k < order; ++k) {
      error -= 2 * rhs(j, k) * v[k];
      for (Index l = 0; l < order; ++l) error += v[k] * own[packed(k, l)] * v[l];
      if (k >= state.rank || state.point()) continue;
      const double variance = columns.covariance(j, k) =
          1 / (precision * own[packed(k, k)] + prior);
      error += variance * own[packed(k, k)];
      entropy += (1 + kLogTwoPi + std::log(variance)) / 2;
      penalty += prior * (square(v[k]) + variance) / 2;
    }
    if (!errors.empty()) errors[j] += error;
  }
  state.columns = columns;
  state.column_sums = sums_of(columns, problem.threads);
  state.column_sums.entropy = entropy;
  state.column_sums.penalty = penalty;
  return errors;
}

}  // namespace bayesmf::detail
