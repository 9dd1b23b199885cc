#include "model/column_weights.hpp"

#include <cmath>

#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// A learned prior is in the weighted unit, so it and the entropy depend on the weight too.
void add_prior_terms(const State& state, std::vector<ScaleObjective>& objectives, int threads) {
  const ItemPrior prior = state.item_prior(Side::columns);
  const Index free = state.order() - static_cast<Index>(prior.fixed.size());
  Matrix precisions = prior.precision.clone();
  for (const Index k : prior.fixed) precisions[k] = 0.0;
  for_each_index(state.columns.mean.rows(), threads, 40.0 * free, [&](Index j) {
    double squares = 0.0, shifts = 0.0;
    for_each_marginal(state.columns, j, state.order(), [&](Index k, double mean, double variance) {
      squares += precisions[k] * (square(mean) + variance);
      shifts += precisions[k] * prior.mean[k] * mean;
    });
    objectives[j].count += prior.point() ? 0 : free;
    objectives[j].squares += squares;
    objectives[j].shifts += shifts;
  });
}

// Gives each column its best weight, from its cells' part of the objective, and carries its
// loadings into the new unit. Returns the factors by which the weights changed.
Matrix reweigh_by(State& state, const Matrix& n_observed, std::vector<ScaleObjective> objectives,
                  int threads) {
  if (state.column_prior->symmetry() >= Symmetry::scaling)
    add_prior_terms(state, objectives, threads);
  const Matrix factors = reweigh_columns(state.likelihood.scales, objectives, n_observed);
  const FactorSums before = state.column_sums;
  double entropy = before.entropy;
  if (state.columns.covariance.rows() < state.columns.mean.rows()) {
    // A shared covariance stays shared. Moving the means alone raises the ELBO too.
    state.columns.mean = scaled_rows(state.columns.mean, factors);
  } else {
    state.columns = scaled_items(state.columns, factors);
    const auto fixed = state.coordinates.fixed_on(Side::columns, state.rank).size();
    for (Index j = 0; j < factors.size() && state.columns.form != Covariance::none; ++j)
      entropy += (state.order() - static_cast<Index>(fixed)) * std::log(factors[j]);
  }
  state.column_sums = sums_of(state.columns, threads);
  state.column_sums.entropy = entropy;
  state.column_sums.penalty = before.penalty;
  return factors;
}

}  // namespace

void reweigh(State& state, const Matrix& n_observed, const SweepSums& found, int threads) {
  // The mixture's update, from the same sums, corrects the common scale. So that is left out here.
  const double common =
      ScaleObjective{sum(n_observed), sum(found.column_square), sum(found.column_shift)}.maximum();
  std::vector<ScaleObjective> objectives;
  for (Index j = 0; j < n_observed.size(); ++j)
    objectives.push_back(
        {n_observed[j], square(common) * found.column_square[j], common * found.column_shift[j]});
  reweigh_by(state, n_observed, objectives, threads);
}

void reweigh(State& state, const Matrix& n_observed, Matrix& errors, int threads) {
  // With a shared covariance, its part of each column's error does not grow with the weight.
  const bool shared = state.columns.covariance.rows() < errors.size();
  const double kept = shared ? dot(state.row_sums.second(), covariance_of(state.columns, 0)) : 0.0;
  const double precision = sum(n_observed) / sum(errors);
  std::vector<ScaleObjective> objectives;
  for (Index j = 0; j < errors.size(); ++j)
    objectives.push_back({n_observed[j], precision * errors[j]});
  const Matrix factors = reweigh_by(state, n_observed, objectives, threads);
  for (Index j = 0; j < errors.size(); ++j)
    errors[j] = kept + square(factors[j]) * (errors[j] - kept);
}

}  // namespace bayesmf::detail
