#include "methods/gaussian/step.hpp"

#include <algorithm>
#include <cmath>

#include "factors/descent.hpp"
#include "model/column_weights.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// Moves the columns along their gradients. A second pass finds how far.
void descend_columns(const Problem& problem, const CellModel& cells, const SweepSums& found,
                     State& state) {
  const ItemPrior prior = state.item_prior(Side::columns);
  const Index items = state.columns.mean.rows(), order = state.order();
  Factor columns{state.columns.mean,
                 Matrix::uninitialized(items, covariance_size(prior.form, order)), prior.form};
  Matrix directions = Matrix::uninitialized(items, order);
  std::vector<LineSearch> lines(items);
  for_each_index(items, problem.threads, 100.0 * order, [&](Index j) {
    lines[j] = choose_direction(prior, {found.column_rhs.row(j), found.column_gram.row(j)}, columns,
                                j, directions.row(j));
  });

  // Weights that ignore the factors' variances are near enough, and err toward a short step.
  const Curvature request{{state.row_source(), means_of(columns), cells}, directions};
  const Matrix curvatures = problem.executor->run(request).column_square;
  for_each_index(items, problem.threads, 100.0 * order, [&](Index j) {
    const double length = lines[j].step(curvatures[j]);
    for (Index k = 0; k < order; ++k)
      directions(j, k) = columns.mean(j, k) + length * directions(j, k);
  });
  columns.mean = directions;
  state.columns = columns;
  state.column_sums = diagonal_sums(prior, columns, problem.threads);
}

// Returns their errors, given their `energy`.
Matrix update_columns(const Problem& problem, const Sweep& sweep, const SweepSums& found,
                      State& state, const Matrix& energy = {}) {
  if (sweep.prior.descends) {
    descend_columns(problem, sweep.cells, found, state);
    return {};
  }
  const Matrix gram =
      sweep.cells.uniform() ? pack_symmetric(found.row_sums.second()) : found.column_gram;
  Effort effort = problem.effort(Side::columns);
  effort.rounding = sweep.prior.effort.rounding;
  const SolvedColumns solved = state.column_prior->solve(
      state, {gram, found.column_rhs, sweep.cells.precision(), energy}, effort, problem.threads);
  state.columns = solved.columns;
  state.column_sums = solved.sums;
  state.inclusion = solved.inclusion;
  return solved.errors;
}

void take_rows(const Answer<SweepSums>& found, State& state) {
  state.rows = found.rows;
  state.row_map = {};
  state.row_sums = found.row_sums;
  absorb_rows(state.likelihood.scales, found.row_scales);
}

// The sums that the cells would have if their residuals were multiplied.
CellSums with_residuals_times(CellSums sums, double factor) {
  Matrix& totals = sums.components = sums.components.clone();
  for (Index k = 0; k < totals.rows(); ++k) {
    totals(k, statistic::mean) *= factor;
    totals(k, statistic::root) *= factor;
    totals(k, statistic::square) *= square(factor);
  }
  return sums;
}

Step cellwise_step(const Problem& problem, const State& state) {
  const Likelihood& likelihood = state.likelihood;
  Sweep sweep = sweep_from(problem, state);
  sweep.collect_column_noise = likelihood.learns && !likelihood.scales.weights.empty();
  const Answer<SweepSums> found = problem.executor->run(sweep);

  Step step{{}, state, kNaN, found.noise, found.pulled_squares};
  if (state.has_bound()) step.bound = likelihood.bound(found.noise) + state.factor_bound();
  take_rows(found, step.cautious);
  update_columns(problem, sweep, found, step.cautious);
  rotate(step.cautious, problem.threads);
  step.next = step.cautious;
  if (!likelihood.learns) return step;
  // The rows' new scales have already corrected the noise's common scale, from the same sums.
  const double moved =
      likelihood.scales.row_sums.items == 0
          ? 1.0
          : likelihood.scales.typical_row_scale() / step.next.likelihood.scales.typical_row_scale();
  step.next.likelihood.learn(with_residuals_times(found.noise, moved));
  if (sweep.collect_column_noise)
    reweigh(step.next, likelihood.kept(problem.data.n_observed), found, problem.threads);
  step.next.likelihood.lower_floors();
  return step;
}

// One Gaussian's squared error follows from the Gram sums, after both factors have moved.
Step gaussian_step(const Problem& problem, const State& state) {
  const Profile& data = problem.data;
  const Scales& scales = state.likelihood.scales;
  const Sweep sweep = sweep_from(problem, state);
  const Answer<SweepSums> found = problem.executor->run(sweep);
  const Matrix& screened = state.likelihood.screening.kept_energy;
  const Matrix kept = state.likelihood.kept(data.n_observed);
  Matrix energy = (screened.empty() ? data.energy : screened).clone();
  for (Index j = 0; j < energy.size(); ++j) energy[j] *= square(scales.weight(j));
  add(energy, found.stand_in_energy);
  State next = state;
  take_rows(found, next);
  Matrix errors = update_columns(problem, sweep, found, next, energy);
  for (Index j = 0; j < scales.floors.size(); ++j)
    errors[j] = std::max(errors[j], 0.0) + kept[j] * scales.floors[j];
  const bool learns = state.likelihood.learns;
  if (learns && !scales.weights.empty()) reweigh(next, kept, errors, problem.threads);
  rotate(next, problem.threads);
  if (!learns) return {next, next, kNaN, {}, found.pulled_squares};

  const double total = sum(energy), cells = sum(kept);
  const double error =
      std::max(sum(errors), 10 * sweep.prior.effort.rounding * total) + cells * data.variance_floor;
  // A rank near full can fit the rounding of the values, and would drive the noise to nothing.
  const bool near_full =
      !problem.fixed_rank && 2 * state.rank > std::min(data.shape.rows, data.shape.columns);
  next.likelihood.learn(cells, std::max(error, near_full ? cells * data.least_variance : 0.0));
  const double bound = next.likelihood.bound(cells, error) + next.factor_bound();

  // That error is a difference of large sums. Once little of it is left, look at each cell.
  const double trusted = data.single_precision ? 2e-4 : 1e-8;
  if (error < trusted * total && !data.shape.implicit_zeros)
    next.likelihood.weighting = Weighting::cellwise;
  next.likelihood.lower_floors();
  return {next, next, bound, {}};
}

}  // namespace

Step take_step(const Problem& problem, const State& state) {
  return (state.likelihood.cellwise() ? cellwise_step : gaussian_step)(problem, state);
}

Factor stepped_columns(const Problem& problem, State state, const Matrix& terms, double variance) {
  state.likelihood.weighting = Weighting::cellwise;
  state.columns = means_of(state.columns);
  Sweep sweep = sweep_from(problem, state);
  sweep.cells.terms = terms;
  sweep.cells.floor += variance;
  sweep.update_rows = false;
  update_columns(problem, sweep, problem.executor->run(sweep), state);
  return state.columns;
}

void adapt_noise(const Problem& problem, State& state) {
  Sweep sweep = sweep_from(problem, state);
  sweep.update_rows = sweep.collect_columns = false;
  state.likelihood.learn(problem.executor->run(sweep).noise);
  state.likelihood.lower_floors();
}

bool suits_descent(const Problem& problem, const State& state, Index rank) {
  // Up to this rank its two passes save nothing.
  constexpr Index kHighestExactRank = 16;
  // Diagonal covariances lose factors, and up to 8% in held-out error, where a row or a column has
  // few cells for each factor. So the nearer a fit is to this, the more work it puts up with.
  constexpr double kMostParametersPerCell = 0.8;
  const double room = 1 - problem.parameters_per_cell(rank) / kMostParametersPerCell;
  // Under known deviations a few cells may decide a row, whose covariance is then far from
  // diagonal.
  return state.symmetry() == Symmetry::rotation && !state.likelihood.uniform() &&
         problem.data.deviation_units.empty() && state.coordinates.n_supplied() == 0 &&
         rank > kHighestExactRank &&
         room * problem.all_cells * square(rank) > problem.most_exact_work;
}

void begin_descent(State& state) {
  state.row_prior.own().form.descends = state.column_prior.own().form.descends = true;
  state.likelihood.weighting = Weighting::cellwise;
  state.columns = means_of(state.columns);
  state.forget_bound();
}

Sweep sweep_from(const Problem& problem, const State& state) {
  const Profile& data = problem.data;
  const double mean_square =
      dot(state.row_sums.means, state.column_sums.means) / data.shape.rows / data.shape.columns;
  const bool floats = data.single_precision ||
                      (problem.is_rough && data.in_float_range && suits_floats(state, mean_square));
  Effort effort = problem.effort(Side::rows);
  effort.rounding = rounding_of(floats);
  return sweep_from(state, effort, floats, problem.threads);
}

}  // namespace bayesmf::detail
