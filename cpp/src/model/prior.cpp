#include "model/prior.hpp"

#include <algorithm>
#include <cmath>

#include "factors/systems.hpp"
#include "model/state.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {

ItemPrior Prior::standard(const State& state, Side side) const {
  const Covariance covariance = form.point                          ? Covariance::none
                                : form.nonnegative || form.descends ? Covariance::diagonal
                                                                    : Covariance::full;
  return {form.nonnegative,
          covariance,
          form.descends,
          Matrix(1, state.order()),
          Matrix(1, state.order(), 1.0),
          state.coordinates.fixed_on(side, state.rank),
          {}};
}

double Prior::bound(const State& state, Side side) const {
  const FactorSums& sums = state.sums(side);
  return sums.entropy - sums.penalty + log_normalizer(of_items(state, side), state.items(side));
}

// A factor is dead if the data do not support it. Its point estimate is then zero, and its
// non-negative posterior is its half normal prior, whose mean holds 2 / pi = 0.64 of its second
// moment. Either can recover, so a rank that was given keeps them.
std::vector<double> Prior::relevance(const State& state, bool rank_is_given) const {
  constexpr double kDeadSquares = 1e-12, kDeadShare = 0.72;
  const FactorSums &u = state.row_sums, &v = state.column_sums;
  std::vector<double> result(state.rank, 1.0);
  for (Index k = 0; k < state.rank && !rank_is_given && !holds_means(); ++k) {
    result[k] = form.point ? u.means(k, k) * v.means(k, k) - kDeadSquares
                           : std::max(u.certainty(k), v.certainty(k)) - kDeadShare;
  }
  return result;
}

SolvedColumns Prior::solve(const State& state, const ColumnEquations& equations,
                           const Effort& effort, int threads) const {
  ItemPrior prior = of_items(state, Side::columns);
  prior.effort = effort;
  return solve_columns(prior, state.columns.mean, equations, threads);
}

SolvedColumns solve_columns(const ItemPrior& prior, const Matrix& start,
                            const ColumnEquations& equations, int threads) {
  const auto& [gram, rhs, precision, energy] = equations;
  const Index items = start.rows(), order = start.columns();
  const bool one_gram = gram.rows() == 1;
  const bool shared = one_gram && prior.shares_covariance() && prior.precision.rows() == 1;
  SolvedColumns solved{
      {start.clone(), Matrix::uninitialized(shared ? 1 : items, covariance_size(prior.form, order)),
       prior.form},
      {},
      energy.clone(),
      Matrix::uninitialized(prior.nonnegative ? items : 0, order)};
  Matrix fits = Matrix::uninitialized(energy.size(), item_fit::size);
  Systems systems{gram.data(), one_gram ? 0 : gram.columns(), rhs.data(), rhs.columns(), precision};
  if (!energy.empty()) systems.fits = fits.data();
  if (!solved.locations.empty()) systems.locations = solved.locations.data();
  solved.sums = solve_all(prior, systems, solved.columns, threads);
  for (Index j = 0; j < energy.size(); ++j)
    solved.errors[j] += fits(j, item_fit::quadratic) - 2 * fits(j, item_fit::linear);
  return solved;
}

Matrix errors_of(const Factor& columns, const ColumnEquations& equations) {
  const Index order = columns.mean.columns();
  Matrix errors = equations.energy.clone();
  for (Index j = 0; j < errors.size(); ++j) {
    const double *v = columns.mean.row(j), *gram = row_or_shared(equations.gram, j);
    for_each_marginal(columns, j, order, [&](Index k, double mean, double variance) {
      errors[j] += variance * gram[packed(k, k)] - 2 * equations.rhs(j, k) * mean;
      for (Index l = 0; l < order; ++l) errors[j] += mean * gram[packed(k, l)] * v[l];
    });
  }
  return errors;
}

double log_normalizer(const ItemPrior& prior, Index items) {
  const Index distinct = std::max(prior.mean.rows(), prior.precision.rows());
  double total = 0.0;
  for (Index i = 0; i < distinct; ++i) {
    for (Index k = 0; k < prior.mean.columns(); ++k) {
      if (prior.is_fixed(k)) continue;
      const double precision = row_or_shared(prior.precision, i)[k];
      total += (std::log(precision) - kLogTwoPi) / 2;
      if (!prior.nonnegative) continue;
      total -= std::log(std::erfc(-row_or_shared(prior.mean, i)[k] * std::sqrt(precision / 2)) / 2);
    }
  }
  return total * static_cast<double>(items) / static_cast<double>(distinct);
}

bool learns_mean_beside_fixed(const State& state, Side side) {
  return !state.prior(side).form.nonnegative &&
         (state.coordinates.n_supplied() == 0 || state.items(side) >= kFewestForMean);
}

Matrix centered_scores(const State& state, const FactorSums& sums) {
  Matrix second = sums.second();
  if (state.row_prior->form.learns_mean)
    add(second, inner_products(sums.first, sums.first), (kMeanShrinkage - 1) / state.n_rows);
  return second;
}

}  // namespace bayesmf::detail
