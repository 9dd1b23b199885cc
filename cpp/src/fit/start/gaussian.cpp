#include "fit/start/gaussian.hpp"

#include <algorithm>
#include <cmath>

#include "model/given.hpp"
#include "model/rotation.hpp"
#include "model/spectrum.hpp"
#include "model/step.hpp"
#include "noise/density.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kSpareFactors = 2;
constexpr int kSweepsForGiven = 3;
constexpr Index kFirstProbe = 24;        // directions
constexpr double kLastHuberDelta = 0.1;  // of the first

// The columns' medians: as their offsets if there are any, and otherwise as one factor.
State median_state(const Problem& problem) {
  const Profile& data = problem.data;
  const double level = std::sqrt(dot(data.medians, data.medians) / data.shape.columns);
  const Index rank =
      !has_own_level(problem) && problem.known.empty() && level > 0 && problem.most_rank > 0;
  Matrix row(1, rank + problem.fixed()), columns(data.shape.columns, row.columns());
  const bool has_level = rank + problem.offsets() > 0;
  if (has_level) row[0] = rank > 0 ? std::sqrt(level) : 1.0;
  for (Index j = 0; j < columns.rows() && has_level; ++j) {
    columns(j, 0) = data.medians[j] / row[0];
    if (problem.offsets() > 1)
      columns(j, 1) = problem.offsets_in_common_unit ? data.common_unit * data.gains[j] : 1.0;
  }
  place_known(problem, columns);
  State state = state_from(problem, row, columns, 1.0);
  state.rank = rank;
  // Offsets begin as uncertain as a cell, so that their learned prior does not begin shut.
  if (problem.offsets() > 0) state.column_sums.spread(0, 0) = 1.0 * data.shape.columns;
  if (problem.offsets() > 1) state.row_sums.spread(1, 1) = 1.0 * data.shape.rows;
  // What goes with a covariate or a known component may have to make up the whole level.
  for (Index k = rank + problem.offsets(); k < state.order(); ++k) {
    const Side side = k < state.order() - problem.known.columns() ? Side::columns : Side::rows;
    (side == Side::rows ? state.row_sums : state.column_sums).spread(k, k) =
        (1 + square(level)) * problem.items(side);
  }
  return state;
}

// At full rank nothing would be left to tell the noise by. The last factor can still grow later.
Index most_at_first(const Problem& problem) {
  const Index full =
      std::min(problem.data.shape.rows, problem.data.shape.columns) - problem.fixed();
  return problem.fixed_rank ? problem.most_rank
                            : std::min(problem.most_rank, std::max<Index>(full - 1, 1));
}

// Adds the factors that the residual's spectrum shows, and `spare` more. Returns the share of the
// residual that they should leave.
double add_first_factors(const Problem& problem, State& state, Index spare, Random& random) {
  // Holes and robust weights make rows unequally noisy, which lifts the noise's own spectrum. So
  // then take only what is well clear of it, and leave the rest to grow later.
  const double margin = state.uniform() ? 1.0 : 2.0;
  // Most matrices have few factors, so look for a few before looking for many.
  const Index most = problem.most_rank + 2;
  Spectrum spectrum =
      probe(problem, state, problem.fixed_rank ? most + 2 : std::min(most, kFirstProbe), random);
  if (!problem.fixed_rank && most > kFirstProbe &&
      std::max(spectrum.clear_by(margin), problem.expected_rank) > kFirstProbe - 4)
    spectrum = probe(problem, state, most, random);
  const Index clear = spectrum.clear_by(margin);
  // Real spectra fall smoothly. It is easier to drop a weak factor later than to find it.
  const Index unbroken =
      clear > 0 && !state.point() ? std::min(kFirstProbe, spectrum.up_to_gap(clear)) : 0;
  const Index count =
      problem.fixed_rank
          ? problem.most_rank
          : std::min(most_at_first(problem),
                     std::max(unbroken, std::max(clear, problem.expected_rank) + spare));
  grow(problem, state, spectrum, count);
  if (suits_descent(problem, state, state.rank)) begin_descent(state);
  double left = 1.0;
  for (Index k = 0; k < std::min(count, std::max(clear, unbroken)); ++k) left -= spectrum.shares[k];
  return std::max(left, 1e-4);
}

void keep_to_most_rank(const Problem& problem, State& state) {
  keep_first_factors(problem, state, std::min(state.rank, most_at_first(problem)));
}

}  // namespace

State bounded(const Problem& problem, State state) {
  const auto step_with = [&](const Scaling& scaling) {
    state.scales = with_sides(state.scales, scaling, problem.data, bulk_variance(state.noise));
    do state = take_step(problem, state).next;
    while (!state.bounded);
  };
  step_with({problem.scaling.columns, false});
  // A row's scale is learned from its residuals before the step, so its scores must be in place.
  if (problem.scaling.rows && !state.scales.row_prior) {
    state.weighting = Weighting::cellwise;
    step_with(problem.scaling);
  }
  return state;
}

State state_from(const Problem& problem, const Matrix& row, const Matrix& columns,
                 double noise_variance) {
  const Profile& data = problem.data;
  Pass pass;
  pass.task = Task::store;
  pass.row_start.mean = row;
  pass.covariate_gains = data.covariate_gains();
  pass.first_covariate = row.columns() - problem.given();
  State state;
  state.rows = problem.executor->run(pass).rows;
  state.rank = row.columns();
  state.row_sums = FactorSums(state.rank);
  state.row_sums.first = scaled(row, 1.0 * data.shape.rows);
  state.row_sums.means = inner_products(row, state.row_sums.first);
  add_covariates(problem, row, state.row_sums);
  state.columns.mean = columns;
  state.column_sums = sums_of(state.columns, problem.threads);
  state.noise = single_gaussian(data.observed, data.observed * noise_variance, problem.noise_prior);
  state.weighting = constant_weighting(data);
  return state;
}

// Principal component pursuit in factored form: reweighted sweeps of sqrt(m^2 + delta^2) with a
// shrinking delta, and a ridge on both factors.
RobustStart robust_start(const Problem& problem, std::uint32_t seed, Index attempt,
                         const char* stage, Monitor& monitor) {
  const Profile& data = problem.data;
  Random random(seed, 1000 + attempt);
  State state = median_state(problem);
  state.weighting = Weighting::cellwise;
  state.noise = huber_loss();
  state.noise_frozen = true;
  // A constant column has a level that no other need share. The ridge would shrink that away and
  // leave the whole column as outliers. Elsewhere a mean that is learned this early loses factors.
  for (Index j = 0; j < data.shape.columns; ++j)
    state.learns_mean |= problem.learns_mean && data.constant[j] && data.medians[j] != 0;
  const double share = data.observed / (1.0 * data.shape.rows * data.shape.columns);
  state.ridge = std::sqrt(std::max(data.shape.rows, data.shape.columns) * share);
  if (attempt > 0) *state.ridge *= 0.6 + 0.7 * random.uniform();
  state.annealing.variance = 1.0;  // Huber's delta, squared, begins at the spread of a column
  // The factors are for what the covariates and the known components leave.
  for (int sweep = 0; sweep < kSweepsForGiven && problem.given() > 0; ++sweep)
    state = take_step(problem, state).next;
  add_first_factors(problem, state, kSpareFactors, random);
  monitor.report(stage, state);

  // The more cells there are for each unknown, the faster the delta and the cooling can shrink.
  const int sweeps = static_cast<int>(
      std::clamp(50 * parameters_per_cell(problem, state.rank), 3.0, 10.0) + attempt % 3 * 2);
  state.annealing.rate = std::pow(kLastHuberDelta, 1.0 / sweeps);
  CellSums cells;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    state.annealing.cool();
    const Step step = take_step(problem, state);
    state = step.next;
    cells = step.cells;
    monitor.report(stage, state);
  }
  keep_to_most_rank(problem, state);
  state.annealing.rate = std::clamp(5 * parameters_per_cell(problem, state.rank), 0.2, 0.9);
  return {state, data.observed / cells.weight,
          std::sqrt(cells.components(0, statistic::square) / data.observed)};
}

State with_noise(const Problem& problem, const RobustStart& start, const NoiseRecipe& recipe) {
  State state = start.state;
  state.noise = first_mixture(recipe, problem.data.observed, start.typical, start.overall,
                              problem.noise_prior);
  state.noise_frozen = false;
  state.ridge.reset();
  state.bounded = false;
  state.learns_mean = problem.learns_mean;
  state.annealing.variance = square(start.typical);
  state = bounded(problem, state);
  if (recipe.family != NoiseFamily::gaussian || problem.scaling.rows || state.diagonal)
    return state;
  // Gaussian noise needed the start only for the cells' side arrays.
  state.weighting = constant_weighting(problem.data);
  state.annealing.variance = 0.0;
  return state;
}

State gaussian_start(const Problem& problem, std::uint32_t seed, Index attempt) {
  Random random(seed, 1000 + attempt);
  State state = take_step(problem, median_state(problem)).next;
  const double left =
      add_first_factors(problem, state, problem.data.complete() ? 0 : kSpareFactors, random);
  const double error = state.noise.components[0].sums.square;
  state.noise = single_gaussian(problem.data.observed, left * error, problem.noise_prior);

  state.learns_mean = problem.learns_mean;
  state = bounded(problem, state);
  if (state.rank <= most_at_first(problem)) return state;
  keep_to_most_rank(problem, state);
  return state.cellwise() ? bounded(problem, state) : state;
}

State linear_start(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                   Index attempt, Monitor& monitor) {
  if (!needs_robust_start(problem, recipe)) return gaussian_start(problem, seed, attempt);
  return with_noise(problem, robust_start(problem, seed, attempt, "start", monitor), recipe);
}

}  // namespace bayesmf::detail
