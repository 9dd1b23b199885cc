#include "model/step.hpp"

#include <algorithm>
#include <cmath>

#include "factors/descent.hpp"
#include "factors/systems.hpp"
#include "model/priors/prior.hpp"
#include "model/rotation.hpp"
#include "noise/density.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// Gives each column its best weight, from its cells' part of the objective, and carries its
// loadings into the new unit. Returns the factors by which the weights changed.
Matrix reweigh(const Problem& problem, State& state, std::vector<ScaleObjective> objectives) {
  const FactorFamily family = family_of(problem, state, Side::columns);
  const Index free = state.order() - static_cast<Index>(family.fixed.size());
  // A learned prior is in the weighted unit, so it and the entropy have a say.
  if (prior_of(problem, state, Side::columns)->symmetry() != Symmetry::none) {
    Matrix precisions = family.prior_precision.clone();
    for (const Index k : family.fixed) precisions[k] = 0.0;
    for_each_index(state.columns.mean.rows(), problem.threads, 40.0 * free, [&](Index j) {
      double squares = 0.0, shifts = 0.0;
      for_each_marginal(state.columns, j, state.order(),
                        [&](Index k, double mean, double variance) {
                          squares += precisions[k] * (square(mean) + variance);
                          shifts += precisions[k] * family.prior_mean[k] * mean;
                        });
      objectives[j].count += state.point() ? 0 : free;
      objectives[j].squares += squares;
      objectives[j].shifts += shifts;
    });
  }
  const Matrix factors = reweigh_columns(state.scales, objectives, problem.data);
  const FactorSums before = state.column_sums;
  double entropy = before.entropy;
  if (state.columns.covariance.rows() < state.columns.mean.rows()) {
    // A shared covariance stays shared. Moving the means alone raises the ELBO too.
    state.columns.mean = scaled_rows(state.columns.mean, factors);
  } else {
    state.columns = scaled_items(state.columns, factors);
    for (Index j = 0; j < factors.size() && !state.point(); ++j)
      entropy += free * std::log(factors[j]);
  }
  state.column_sums = sums_of(state.columns, problem.threads);
  state.column_sums.entropy = entropy;
  state.column_sums.penalty = before.penalty;
  return factors;
}

// The mixture's update, from the same sums, corrects the common scale. So that is left out here.
std::vector<ScaleObjective> column_objectives(const Profile& data, const Statistics& found) {
  const double common =
      ScaleObjective{data.observed, sum(found.column_square), sum(found.column_shift)}.maximum();
  std::vector<ScaleObjective> objectives;
  for (Index j = 0; j < data.shape.columns; ++j)
    objectives.push_back(
        {data.counts[j], square(common) * found.column_square[j], common * found.column_shift[j]});
  return objectives;
}

// Moves the columns along their gradients. A second pass finds how far.
void descend_columns(const Problem& problem, Pass pass, const Statistics& found, State& state) {
  const FactorFamily family = family_of(problem, state, Side::columns);
  const Index items = state.columns.mean.rows(), order = state.order();
  Factor columns{state.columns.mean,
                 Matrix::uninitialized(items, covariance_size(family.form(), order)),
                 family.form()};
  Matrix directions = Matrix::uninitialized(items, order);
  std::vector<LineSearch> lines(items);
  for_each_index(items, problem.threads, 100.0 * order, [&](Index j) {
    lines[j] = choose_direction(family, {found.column_rhs.row(j), found.column_gram.row(j)},
                                columns, j, directions.row(j));
  });

  // Weights that ignore the factors' variances are near enough, and err toward a short step.
  pass.task = Task::curvature;
  pass.rows = state.rows;
  pass.row_map = {};
  pass.columns = means_of(columns);
  pass.directions = directions;
  pass.collect_column_noise = false;
  const Matrix curvatures = problem.executor->run(pass).statistics.column_square;
  for_each_index(items, problem.threads, 100.0 * order, [&](Index j) {
    const double length = lines[j].step(curvatures[j]);
    for (Index k = 0; k < order; ++k)
      directions(j, k) = columns.mean(j, k) + length * directions(j, k);
  });
  columns.mean = directions;
  state.columns = columns;
  state.column_sums = diagonal_sums(family, columns, problem.threads);
}

// Takes in the new rows and solves the columns. Returns their errors, given their `energy`.
Matrix update_factors(const Problem& problem, const Pass& pass, const Outcome& outcome,
                      State& state, const Matrix& energy = {}) {
  const Statistics& found = outcome.statistics;
  state.rows = outcome.rows;
  state.row_map = {};
  state.row_sums = found.rows;
  absorb_rows(state.scales, found.row_scales);
  state.bounded = true;
  if (state.diagonal) {
    descend_columns(problem, pass, found, state);
    return {};
  }

  const Matrix gram = state.uniform() ? pack_symmetric(found.rows.second()) : found.column_gram;
  const Matrix rhs = state.surrogate
                         ? product(state.surrogate->columns, found.column_rhs, problem.threads)
                         : found.column_rhs;
  if (state.simplex)
    return hold_columns(problem, state, gram, rhs, pass.likelihood.precision(), energy);
  const SolvedColumns solved =
      solve_columns(family_of(problem, state, Side::columns), state.columns.mean, gram, rhs,
                    pass.likelihood.precision(), energy, problem.threads);
  state.columns = solved.columns;
  state.column_sums = solved.sums;
  return solved.errors;
}

Step cellwise_step(const Problem& problem, const State& state) {
  Pass pass = sweep_from(problem, state);
  pass.update_rows = state.noise_only_steps == 0;
  pass.collect_columns = pass.update_rows;
  pass.collect_column_noise =
      pass.update_rows && !state.noise_frozen && !state.scales.weights.empty();
  const Outcome outcome = problem.executor->run(pass);
  const Statistics& found = outcome.statistics;

  Step step{{}, state, kNaN, found.noise};
  if (state.bounded) {
    step.bound = found.noise.log_evidence - state.noise.divergence + state.scales.bound() +
                 factor_bound(problem, state);
  }
  if (pass.update_rows) {
    update_factors(problem, pass, outcome, step.cautious);
    rotate(problem, step.cautious);
  } else {
    --step.cautious.noise_only_steps;
  }
  step.next = step.cautious;
  if (state.noise_frozen) return step;
  step.next.noise = updated(state.noise, found.noise.components, problem.noise_prior);
  if (pass.collect_column_noise)
    reweigh(problem, step.next, column_objectives(problem.data, found));
  lower_floors(step.next.scales, problem.data, bulk_variance(step.next.noise));
  return step;
}

// One Gaussian's squared error follows from the Gram sums, after both factors have moved.
Step gaussian_step(const Problem& problem, const State& state) {
  const Profile& data = problem.data;
  const Pass pass = sweep_from(problem, state);
  State next = state;
  const Index columns = data.shape.columns;
  Matrix energy =
      state.surrogate ? Matrix(1, columns, state.surrogate->energy / columns) : data.energy.clone();
  for (Index j = 0; j < columns; ++j) energy[j] *= square(state.scales.weight(j));
  Matrix errors = update_factors(problem, pass, problem.executor->run(pass), next, energy);
  const Matrix floors = state.scales.floors(data);
  for (Index j = 0; j < floors.size(); ++j)
    errors[j] = std::max(errors[j], 0.0) + data.counts[j] * floors[j];
  if (!state.scales.weights.empty()) {
    // With a shared covariance, its part of each column's error does not grow with the weight.
    const bool shared = next.columns.covariance.rows() < errors.size();
    const double kept = shared ? dot(next.row_sums.second(), covariance_of(next.columns, 0)) : 0.0;
    const double precision = data.observed / sum(errors);
    std::vector<ScaleObjective> objectives;
    for (Index j = 0; j < errors.size(); ++j)
      objectives.push_back({data.counts[j], precision * errors[j]});
    const Matrix factors = reweigh(problem, next, objectives);
    for (Index j = 0; j < errors.size(); ++j)
      errors[j] = kept + square(factors[j]) * (errors[j] - kept);
  }
  rotate(problem, next);
  double error = sum(errors);
  const double total = sum(energy);
  const double cells = state.surrogate ? 1.0 * data.shape.rows * data.shape.columns : data.observed;
  error = std::max(error, 10 * data.rounding() * total) + cells * data.variance_floor;
  // A rank near full can fit the rounding of the values, and would drive the noise to nothing.
  const bool near_full =
      !problem.fixed_rank && 2 * state.rank > std::min(data.shape.rows, data.shape.columns);
  next.noise = single_gaussian(
      cells, std::max(error, near_full ? cells * data.least_variance : 0.0), problem.noise_prior);

  const Component& noise = next.noise.components[0];
  const double bound = cells * noise.constant - noise.quadratic * error - next.noise.divergence +
                       next.scales.bound() + factor_bound(problem, next);
  // That error is a difference of large sums. Once little of it is left, look at each cell.
  const double trusted = data.single_precision ? 2e-4 : 1e-8;
  if (error < trusted * total && !data.shape.implicit_zeros && !state.surrogate)
    next.weighting = Weighting::cellwise;
  lower_floors(next.scales, data, square(noise.deviation));
  return {next, next, bound, {}};
}

}  // namespace

Step take_step(const Problem& problem, const State& state) {
  return state.cellwise() ? cellwise_step(problem, state) : gaussian_step(problem, state);
}

bool suits_descent(const Problem& problem, const State& state, Index rank) {
  // Up to this rank its two passes save nothing. Diagonal covariances cost up to 4% in held-out
  // error where a row or a column has few cells for each factor, so cheap fits stay exact.
  constexpr Index kHighestExactRank = 16;
  constexpr double kMostExactWork = 2e8, kMostParametersPerCell = 0.8;
  return !state.nonnegative && !state.uniform() && problem.given() == 0 &&
         rank > kHighestExactRank && problem.all_cells * square(rank) > kMostExactWork &&
         parameters_per_cell(problem, rank) < kMostParametersPerCell;
}

void begin_descent(State& state) {
  state.diagonal = true;
  state.weighting = Weighting::cellwise;
  state.columns = means_of(state.columns);
  state.bounded = false;
}

Pass sweep_from(const Problem& problem, const State& state) {
  Pass pass;
  pass.rows = state.rows;
  pass.row_map = state.row_map;
  pass.gains = state.scales.gains(problem.data);
  pass.single_precision =
      (problem.data.single_precision || (state.diagonal && problem.data.coarse)) &&
      !state.surrogate && problem.given() == 0;  // those may nearly cancel
  pass.likelihood.column_floors = state.scales.floors(problem.data);
  pass.row_scale_prior = state.scales.row_prior;
  pass.columns = state.columns;
  pass.likelihood.weighting = state.weighting;
  pass.likelihood.terms = state.noise.terms();
  pass.likelihood.deviation_units = problem.data.deviation_units;
  if (state.point() && !state.nonnegative) pass.likelihood.temper();
  pass.likelihood.missing_at_random = problem.censoring.curve.random_share;

  pass.likelihood.floor = problem.data.variance_floor + state.annealing.variance;
  pass.row_family = family_of(problem, state, Side::rows);
  if (state.noise.components.size() > 1) pass.likelihood.grid = problem.grid;
  if (state.uniform()) {
    pass.shared_gram = second_moments(state.columns, problem.threads);
  }
  if (state.surrogate) {
    pass.surrogate = state.surrogate->rows;
    pass.gains = pass.likelihood.deviation_units = pass.likelihood.column_floors = {};
    pass.columns = {inner_products(state.surrogate->columns, state.columns.mean, problem.threads),
                    {},
                    Covariance::none};
  }
  return pass;
}

Weighting constant_weighting(const Profile& data) {
  if (data.summary.n_censored > 0) return Weighting::cellwise;
  return data.complete() ? Weighting::uniform : Weighting::masked;
}

SolvedColumns solve_columns(const FactorFamily& family, const Matrix& start, const Matrix& gram,
                            const Matrix& rhs, double precision, const Matrix& energy,
                            int threads) {
  const Index items = start.rows(), order = start.columns();
  const bool one_gram = gram.rows() == 1;
  SolvedColumns solved{{start.clone(),
                        Matrix::uninitialized(one_gram && family.shares_covariance() ? 1 : items,
                                              covariance_size(family.form(), order)),
                        family.form()},
                       {},
                       energy.clone(),
                       Matrix::uninitialized(family.nonnegative ? items : 0, order)};
  Matrix fits = Matrix::uninitialized(energy.size(), 2);
  Systems systems{gram.data(), one_gram ? 0 : gram.columns(), rhs.data(), rhs.columns(), precision};
  if (!energy.empty()) systems.fits = fits.data();
  if (!solved.locations.empty()) systems.locations = solved.locations.data();
  solved.sums = solve_all(family, systems, solved.columns, threads);
  for (Index j = 0; j < energy.size(); ++j) solved.errors[j] += fits(j, 0) - 2 * fits(j, 1);
  return solved;
}

}  // namespace bayesmf::detail
