#include "methods/gaussian/start/nonnegative.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/density.hpp"
#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/start/gaussian.hpp"
#include "methods/gaussian/start/surrogate.hpp"
#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr ItemForm kNonnegative{true};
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
  set_priors(problem, {}, 1e-12, state);
  Sweep sweep = sweep_from(problem, state);
  sweep.collect_columns = false;
  const Answer<SweepSums> found = problem.executor->run(sweep);
  state.rows = found.rows;
  state.row_sums = found.row_sums;
  rotate(state, problem.threads);
  const double left = energy - dot(state.row_sums.means, state.column_sums.means);
  state.likelihood.learn(data.observed, std::max(left, 1e-6 * energy));
  return state;
}

State linear_fit(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                 Index attempt, Monitor& monitor) {
  const bool plain = problem.fixed_rank && recipe.family == NoiseFamily::gaussian &&
                     problem.data.complete() && !problem.scaling.columns && !problem.scaling.rows &&
                     problem.coordinates.known.empty();
  if (!plain || problem.likelihood.screening.on) {
    const State fit = converged_linear_fit(problem, recipe, seed, attempt, monitor);
    // Without wild cells the SVD is the better start, as its axes are those that NNDSVD expects.
    if (!plain || sum(fit.likelihood.screening.n_left_out) > 0) return fit;
  }
  Random random(seed, 1000 + attempt);
  return leading_subspace(problem, random);
}

// The root mean square of the items that a prior expects.
double size_under(const Given& prior) {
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
  const Index known = problem.coordinates.n_known();
  Matrix columns(problem.data.shape.columns, rank + known);
  for (Index j = 0; j < columns.rows(); ++j)
    std::copy_n(linear.columns.mean.row(j) + linear.rank, known, columns.row(j) + rank);
  const bool guided = problem.column_prior && problem.column_prior->mean.columns() == rank &&
                      problem.column_prior->mean.rows() == columns.rows();
  for (Index k = 0; k < rank; ++k) {
    double guidance = 0.0, lean = 0.0;
    for (Index j = 0; j < columns.rows() && guided; ++j)
      guidance += columns(j, k) =
          problem.column_prior->mean(j, k) * linear.likelihood.scales.weight(j);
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
  const double for_cell = linear.likelihood.uniform() ? 1.0 : 2.0 + rank / 2.0;
  const double ratio =
      stored * for_cell / ((data.shape.rows + data.shape.columns) * 4.0 * (rank + 1));
  const double trifling = 3e7 / ((data.shape.rows + data.shape.columns + 200) * square(rank + 4.0));
  return static_cast<Index>(std::clamp(std::max(30 * ratio, trifling), 20.0, 500.0));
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
  const State start = linear_start(loose, recipe, seed, attempt, monitor);
  return converged(loose, start, kMostLinearIterations, seed, monitor);
}

State nonnegative_start(const Problem& problem, const NoiseRecipe& recipe, Inference inference,
                        std::uint32_t seed, Index attempt, Monitor& monitor) {
  const Profile& data = problem.data;
  const State linear = linear_fit(problem, recipe, seed, attempt, monitor);
  const Index rank = problem.fixed_rank ? problem.most_rank : linear.rank;
  const double cells = 1.0 * data.shape.rows * data.shape.columns;
  const double noise_variance = linear.likelihood.bulk_variance();
  const double energy =
      dot(linear.row_sums.means, linear.column_sums.means) + cells * noise_variance;
  // The size of a factor's items, were all alike. A prior that wide is the point estimates' ridge.
  const double even =
      std::pow(energy / (cells * std::max<Index>(rank + problem.coordinates.n_known(), 1)), 0.25);
  // A caller's prior sets the size of its side, and the other side makes up for it.
  const double size = problem.column_prior ? size_under(*problem.column_prior)
                      : problem.row_prior  ? square(even) / size_under(*problem.row_prior)
                                           : even;

  Random random(seed, 2000 + attempt);
  const Surrogate surrogate(problem, linear, energy);
  const Problem& cheap = surrogate.problem;
  const Index order = rank + problem.coordinates.n_known();
  const Index budget = surrogate_budget(problem, linear, order);
  const double ridge = 1 / square(problem.column_prior ? square(even) / size : size);
  const auto revived = [&](State state) {
    for (int sweep = 0; sweep <= kReseedingSweeps; ++sweep) {
      for (Index k = 0; k < state.rank; ++k) {
        if (!(state.column_sums.means(k, k) > 1e-6 * square(size)))
          seed_at_random(state.columns.mean, k, size, random);
      }
      state = take_step(cheap, state).next;
    }
    return converged(cheap, state, budget, 0, monitor);
  };
  const auto shaped = [&](bool at_random) {
    const Matrix columns = first_columns(problem, linear, rank, size, at_random, random);
    State state = state_from(cheap, Matrix(1, order), columns, noise_variance);
    set_priors(problem, kNonnegative, ridge, state);
    return revived(state);
  };
  // The Gaussian factors show how well the data can be fitted. Far short of that, try again.
  const auto variance_of = [](const State& state) {
    return square(state.likelihood.noise.components[0].deviation);
  };
  State state = shaped(attempt > 0);
  for (int retry = 0; retry < kMostRetries && rank > 0 &&
                      variance_of(state) > 1.5 * noise_variance + 1e-5 * energy / cells;
       ++retry) {
    const bool afresh = retry % 2 == 1 || state.rank < 2;
    const State other =
        afresh ? shaped(true) : revived(without(cheap, state, most_redundant(state)));
    const double ratio = variance_of(other) / variance_of(state);
    if (ratio < 1) state = other;
    // Twice the same: that is what non-negativity costs.
    if (afresh && std::abs(ratio - 1) < 0.02) break;
  }

  const bool robust = recipe.family != NoiseFamily::gaussian;
  if (inference == Inference::variational || robust) {
    set_priors(problem, kNonnegative, std::nullopt, state);
    if (data.complete()) state = converged(cheap, state, budget / 4, 0, monitor);
  }
  Likelihood& likelihood = state.likelihood;
  likelihood.weighting = robust ? Weighting::cellwise : data.gaussian_weighting();
  likelihood.scales = linear.likelihood.scales;
  // These rows are new, and begin without scales.
  likelihood.scales.row_prior.reset();
  likelihood.scales.row_sums = {};
  likelihood.screening.on = linear.likelihood.screening.on;
  if (robust) likelihood.noise = linear.likelihood.noise;
  screen(problem, state);
  if (!robust)
    return problem.scaling.rows || likelihood.cellwise() ? with_bound(problem, state) : state;

  // Non-negative factors may fit less well than Gaussian ones, so let the noise adapt first.
  likelihood.annealing = linear.likelihood.annealing;
  likelihood.annealing.variance = std::max(likelihood.annealing.variance, 1e-3);
  adapt_noise(problem, state);
  state.forget_bound();
  state = with_bound(problem, state);
  if (inference == Inference::variational) return state;

  // A narrow component would collapse onto the cells that point estimates can fit exactly.
  state = converged(problem, state, kMostLinearIterations, 0, monitor);
  set_priors(problem, kNonnegative, ridge, state);
  likelihood.learns = false;
  likelihood.annealing.variance = 0.0;
  return take_step(problem, state).next;
}

}  // namespace bayesmf::detail
