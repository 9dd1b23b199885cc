#include "fit/start/nonnegative.hpp"

#include <algorithm>
#include <cmath>

#include "fit/start/gaussian.hpp"
#include "model/priors/prior.hpp"
#include "model/rotation.hpp"
#include "model/spectrum.hpp"
#include "model/step.hpp"
#include "noise/density.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kMostLinearIterations = 200;
constexpr int kReseedingSweeps = 4, kHealingSweeps = 20, kMostRetries = 7;

// With a given rank and plain data, a randomized SVD is all that is needed.
State leading_subspace(const Problem& problem, Random& random) {
  const Profile& data = problem.data;
  const double energy = sum(data.energy);
  const State empty = state_from(problem, Matrix(1, 0), Matrix(data.shape.columns, 0),
                                 energy / data.observed + data.variance_floor);
  const Matrix directions = probe(problem, empty, problem.most_rank + 4, random).directions;
  State state = state_from(problem, Matrix(1, directions.columns()), directions, 1.0);
  state.ridge = 1e-12;
  Pass pass = sweep_from(problem, state);
  pass.collect_columns = false;
  const Outcome outcome = problem.executor->run(pass);
  state.rows = outcome.rows;
  state.row_sums = outcome.statistics.rows;
  rotate(problem, state);
  const double left = energy - dot(state.row_sums.means, state.column_sums.means);
  state.noise = single_gaussian(data.observed, std::max(left, 1e-6 * energy), problem.noise_prior);
  return state;
}

State linear_fit(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                 Index attempt, Monitor& monitor) {
  if (problem.fixed_rank && recipe.family == NoiseFamily::gaussian && problem.data.complete() &&
      !problem.scaling.columns && !problem.scaling.rows && problem.known.empty()) {
    Random random(seed, 1000 + attempt);
    return leading_subspace(problem, random);
  }
  return converged_linear_fit(problem, recipe, seed, attempt, monitor);
}

// The root mean square of the items that a prior expects.
double size_under(const FixedPrior& prior) {
  std::vector<double> variances;
  for (Index i = 0; i < prior.precision.size(); ++i) variances.push_back(1 / prior.precision[i]);
  const double energy = dot(prior.mean, prior.mean) / prior.mean.size();
  return std::sqrt(energy > 0 ? energy : median(variances));
}

void seed_at_random(Matrix& columns, Index k, double size, Random& random) {
  for (Index j = 0; j < columns.rows(); ++j) columns(j, k) = 2 * size * random.uniform();
}

// The caller's prior mean if it has a shape; else each singular vector's heavier side, as in
// NNDSVD.
Matrix first_columns(const Problem& problem, const State& linear, Index rank, double size,
                     bool at_random, Random& random) {
  const Index known = problem.known.columns();
  Matrix columns(problem.data.shape.columns, rank + known);
  for (Index j = 0; j < columns.rows(); ++j)
    std::copy_n(linear.columns.mean.row(j) + linear.rank, known, columns.row(j) + rank);
  const bool guided = problem.column_prior && problem.column_prior->mean.columns() == rank &&
                      problem.column_prior->mean.rows() == columns.rows();
  for (Index k = 0; k < rank; ++k) {
    double guidance = 0.0, lean = 0.0;
    for (Index j = 0; j < columns.rows() && guided; ++j)
      guidance += columns(j, k) = problem.column_prior->mean(j, k) * linear.scales.weight(j);
    if (guidance > 0) continue;
    if (at_random || k >= linear.rank) {
      seed_at_random(columns, k, size, random);
      continue;
    }
    const Matrix& vectors = linear.columns.mean;
    for (Index j = 0; j < columns.rows(); ++j) lean += vectors(j, k) * std::abs(vectors(j, k));
    for (Index j = 0; j < columns.rows(); ++j)
      columns(j, k) = std::max(lean < 0 ? -vectors(j, k) : vectors(j, k), 0.0);
  }
  return columns;
}

// Sweeps on the surrogate are worth this many, given what one on the data costs.
Index surrogate_budget(const Problem& problem, const State& linear, Index rank) {
  const Profile& data = problem.data;
  // Not by how the zeros are stored, so that a sparse matrix gets the fit of its dense form.
  const double stored = data.complete() ? std::min(data.observed, 4 * data.nonzero) : data.observed;
  const double for_cell = linear.uniform() ? 1.0 : 2.0 + rank / 2.0;
  const double ratio =
      stored * for_cell / ((data.shape.rows + data.shape.columns) * 4.0 * (rank + 1));
  const double trifling = 3e7 / ((data.shape.rows + data.shape.columns + 200) * square(rank + 4.0));
  return static_cast<Index>(std::clamp(std::max(30 * ratio, trifling), 20.0, 500.0));
}

State settled(const Problem& problem, const State& state, Index most, Monitor& monitor) {
  Run run = run_from(state, 0);
  converge(problem, run, most, "start", monitor);
  return run.best.state;
}

// The component that the others can best replace, from either side.
Index most_redundant(const State& state) {
  const Matrix unit = identity(state.order()), rows = solve_positive(state.row_sums.means, unit),
               columns = solve_positive(state.column_sums.means, unit);
  Index found = 0;
  for (Index k = 1; k < state.rank; ++k) {
    if (rows(k, k) * columns(k, k) > rows(found, found) * columns(found, found)) found = k;
  }
  return found;
}

// Empties a component, and lets the others take over its share.
State without(const Problem& problem, State state, Index k) {
  state.columns.mean = state.columns.mean.clone();
  for (Index j = 0; j < state.columns.mean.rows(); ++j) state.columns.mean(j, k) = 0.0;
  for (int sweep = 0; sweep < kHealingSweeps; ++sweep) state = take_step(problem, state).next;
  return state;
}

}  // namespace

State converged_linear_fit(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                           Index attempt, Monitor& monitor) {
  Problem loose = problem;
  loose.tol = std::max(problem.tol, 1e-4);
  Run run = run_from(linear_start(loose, recipe, seed, attempt, monitor), seed);
  converge(loose, run, kMostLinearIterations, "start", monitor);
  return run.best.state;
}

State nonnegative_start(const Problem& problem, const NoiseRecipe& recipe, Inference inference,
                        std::uint32_t seed, Index attempt, Monitor& monitor) {
  const Profile& data = problem.data;
  const State linear = linear_fit(problem, recipe, seed, attempt, monitor);
  const Index rank = problem.fixed_rank ? problem.most_rank : linear.rank;
  const double cells = 1.0 * data.shape.rows * data.shape.columns;
  const double noise_variance = bulk_variance(linear.noise);
  const double energy =
      dot(linear.row_sums.means, linear.column_sums.means) + cells * noise_variance;
  // The size of a factor's items, were all alike. A prior that wide is the point estimates' ridge.
  const double even =
      std::pow(energy / (cells * std::max<Index>(rank + problem.known.columns(), 1)), 0.25);
  // A caller's prior sets the size of its side, and the other side makes up for it.
  const double size = problem.column_prior ? size_under(*problem.column_prior)
                      : problem.row_prior  ? square(even) / size_under(*problem.row_prior)
                                           : even;

  Random random(seed, 2000 + attempt);
  const Surrogate surrogate{settled_rows(problem, linear), linear.columns.mean, energy};
  const Index budget = surrogate_budget(problem, linear, rank + problem.known.columns());
  const auto revived = [&](State state) {
    for (int sweep = 0; sweep <= kReseedingSweeps; ++sweep) {
      for (Index k = 0; k < state.rank; ++k) {
        if (!(state.column_sums.means(k, k) > 1e-6 * square(size)))
          seed_at_random(state.columns.mean, k, size, random);
      }
      state = take_step(problem, state).next;
    }
    return settled(problem, state, budget, monitor);
  };
  const auto shaped = [&](bool at_random) {
    State state =
        state_from(problem, Matrix(1, rank + problem.known.columns()),
                   first_columns(problem, linear, rank, size, at_random, random), noise_variance);
    state.rank = rank;
    state.nonnegative = true;
    state.ridge = 1 / square(problem.column_prior ? square(even) / size : size);
    state.weighting = Weighting::uniform;
    state.surrogate = surrogate;
    return revived(state);
  };
  // The Gaussian factors show how well the data can be fitted. Far short of that, try again.
  const auto variance_of = [](const State& state) {
    return square(state.noise.components[0].deviation);
  };
  State state = shaped(attempt > 0);
  for (int retry = 0; retry < kMostRetries && rank > 0 &&
                      variance_of(state) > 1.5 * noise_variance + 1e-5 * energy / cells;
       ++retry) {
    const bool afresh = retry % 2 == 1 || state.rank < 2;
    const State other =
        afresh ? shaped(true) : revived(without(problem, state, most_redundant(state)));
    const double ratio = variance_of(other) / variance_of(state);
    if (ratio < 1) state = other;
    // Twice the same: that is what non-negativity costs.
    if (afresh && std::abs(ratio - 1) < 0.02) break;
  }

  const bool robust = recipe.family != NoiseFamily::gaussian;
  const auto ridge = state.ridge;
  if (inference == Inference::variational || robust) state.ridge.reset();
  if (!state.point() && data.complete()) state = settled(problem, state, budget / 4, monitor);
  state.surrogate.reset();
  state.weighting = robust ? Weighting::cellwise : constant_weighting(data);
  state.scales = linear.scales;
  // These rows are new, and begin without scales.
  state.scales.row_prior.reset();
  state.scales.row_sums = {};
  if (!robust) return problem.scaling.rows || state.cellwise() ? bounded(problem, state) : state;

  // Non-negative factors may fit less well than Gaussian ones, so let the noise adapt first.
  state.noise = linear.noise;
  state.annealing.variance = std::max(linear.annealing.variance, 1e-3);
  state.annealing.rate = linear.annealing.rate;
  state.noise_only_steps = 1;
  state.bounded = false;
  state = bounded(problem, state);
  if (inference == Inference::variational) return state;

  // A narrow component would collapse onto the cells that point estimates can fit exactly.
  state = settled(problem, state, kMostLinearIterations, monitor);
  state.ridge = ridge;
  state.noise_frozen = true;
  state.annealing.variance = 0.0;
  return take_step(problem, state).next;
}

}  // namespace bayesmf::detail
