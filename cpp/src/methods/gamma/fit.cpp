#include "methods/gamma/fit.hpp"

#include <algorithm>
#include <cmath>

#include "data/without_zeros.hpp"
#include "fit/driver.hpp"
#include "methods/gamma/dispersion.hpp"
#include "methods/gamma/method.hpp"
#include "model/checks.hpp"
#include "passes/counts.hpp"
#include "result/connectivity.hpp"
#include "result/unusual_rows.hpp"
#include "support/linalg.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

struct NoChoice {};

// Up to 16 components take no longer than one in a wide register. A small matrix begins with 8, so
// that enough of its cells are left to show the noise.
Index first_width(const CountProblem& problem) {
  if (problem.options.n_components) return problem.most_width;
  return std::min<Index>(problem.data.observed > 32 * problem.lines() ? 16 : 8, problem.most_width);
}

// For the caller's eyes: the noise of a cell of the mean count.
Noise typical_noise(const CountProblem& problem, double dispersion) {
  const Shape& shape = problem.data.shape;
  const double mean = problem.model.mean_depth / shape.columns;
  NoiseComponent typical;
  typical.deviation = std::sqrt(mean + dispersion * square(mean));
  return {NoiseFamily::gaussian,
          {typical},
          Matrix(1, shape.columns, 1.0),
          {},
          Matrix(1, shape.rows, 1.0)};
}

// The known components, and then the others by their counts. An automatic rank leaves out any that
// the variational updates have emptied.
std::vector<Index> arranged(const CountProblem& problem, const Matrix& counts) {
  constexpr double kFewestCounts = 3;
  std::vector<Index> order = all_of(counts.size());
  std::stable_sort(order.begin() + problem.n_known(), order.end(),
                   [&](Index a, Index b) { return counts[a] > counts[b]; });
  const auto fewest = static_cast<std::size_t>(std::max<Index>(problem.n_known(), 1));
  while (!problem.options.n_components && order.size() > fewest &&
         counts[order.back()] < kFewestCounts)
    order.pop_back();
  return order;
}

Fitted result_of(const CountProblem& problem, const Run<GammaMethod>& run) {
  const CountState& state = run.best.state;
  const Dispersions noise = dispersions_of(problem, state, inspect(problem, state, state.weights),
                                           std::max(problem.data.nonzero, 1e6));
  const Inspection found = inspect(problem, state, noise, true);
  const double dispersion = noise.typical;

  // Learned components sum to 1, and known ones are as they were given.
  const Matrix counts = counts_of(state, found.score_totals);
  const std::vector<Index> order = arranged(problem, counts);
  const Index rank = static_cast<Index>(order.size()), known = problem.n_known(),
              columns = problem.data.shape.columns;
  const Matrix& given = problem.options.known_components;
  // E[x^2] = m + (1 + d) m^2, and the m^2 is what the fit explains. Components share it as they do
  // the counts.
  const double squares = sum(problem.data.energy);
  const double explained =
      squares > problem.total ? (1 - problem.total / squares) / (1 + dispersion) : 0.0;
  Posterior posterior;
  const Index levels = state.effects.rows();
  Matrix of_columns(state.rank(), rank), of_rows(state.rank() + levels, rank + levels);
  for (Index l = 0; l < levels; ++l) of_rows(state.rank() + l, rank + l) = 1;
  for (Index k = 0; k < rank; ++k) {
    of_columns(order[k], k) =
        k < known ? sum(given.slice(k, k + 1)) : found.score_totals[order[k]] / counts[order[k]];
    of_rows(order[k], k) = 1 / of_columns(order[k], k);
    posterior.explained_variance_ratio.push_back(explained * counts[order[k]] / sum(counts));
  }
  posterior.n_components = rank;
  posterior.n_known = known;
  posterior.components =
      with_coordinates(mapped(found.columns, of_columns, problem.threads), Matrix(columns, levels));
  for (Index k = 0; k < known; ++k) {
    for (Index j = 0; j < columns; ++j) posterior.components.mean(j, k) = given(k, j);
  }
  posterior.covariate_effects = state.effects;
  posterior.covariate_effect_deviations = effect_deviations(problem, state);

  CountModel& model = posterior.counts.emplace(fit_of(problem, state).model);
  model.dispersion = dispersion;
  model.dispersions = noise.columns;
  if (state.weights.typical == 0) {
    model.cellwise = model.cellwise.clone();
    for (Index j = 0; j < columns; ++j) {
      if (model.weight_dispersions[j] == 0) model.cellwise[j] = noise.cellwise[j];
    }
  }
  const MeasureCounts measure{
      {{state.columns.mean, state.effects, model}, {found.rows}, found.columns.covariance}};
  posterior.row_quantiles = row_quantiles(problem.executor->run(measure).cells);
  model.geometric = product(model.geometric, of_columns, problem.threads);
  model.prior_mean = product(model.prior_mean, top_left(of_rows, state.rank(), rank));
  model.prior_shape = product(model.prior_shape, selection(state.rank(), order));
  posterior.lower_bounds = run.best_bounds;
  posterior.converged = run.converged;
  posterior.data = problem.data.summary;
  posterior.nonnegative = true;
  posterior.noise = typical_noise(problem, dispersion);
  posterior.screens = problem.screens;
  find_groups(*problem.executor, problem.data, posterior);
  const Store store{{found.rows, of_rows}, false, posterior.components.groups};
  return {posterior, problem.executor->run(store).rows};
}

}  // namespace

Fitted fit_batch(Executor& executor, const CountOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints) {
  const Recycling recycling;
  const CountProblem problem = count_problem(executor, options);
  auto search = begin_search<GammaMethod>(problem.data, checkpoints, [] { return NoChoice(); });
  const auto start = [&](Index attempt) {
    return random_start(problem, first_width(problem),
                        options.seed + static_cast<std::uint32_t>(attempt));
  };
  // In the search, max_iter limits the steps at each rank.
  const std::vector<Stage<GammaMethod>> stages{
      {"start", {problem, true}, std::numeric_limits<Index>::max()},
      {"fit", {problem, false}, options.max_iter, [&](const CountState& points) {
         return first_posteriors(problem, points);
       }}};
  Monitor monitor(callbacks);
  return result_of(problem, best_run(stages, start, search, options, monitor, checkpoints));
}

}  // namespace bayesmf::detail

namespace bayesmf {

CountPosterior fit(const MatrixView& X, const SideData& sides, const CountOptions& options,
                   const Callbacks& callbacks) {
  using namespace detail;
  check(X);
  check(options, shape_of(X));
  require(!sides.deviations && !sides.censored, "Counts cannot have deviations or be censored.");
  const OwnedMatrix cells = without_zeros(X);
  LocalExecutor executor(prepared({cells.view, sides}, {}), available_threads(options.threads),
                         callbacks.poll);
  const Fitted fitted = fit_batch(executor, options, callbacks);
  CountPosterior result{fitted.posterior};
  result.scores = row_state(fitted.scores).factor;
  return result;
}

CountPosterior fit(const MatrixView& X, const CountOptions& options, const Callbacks& callbacks) {
  return fit(X, SideData{}, options, callbacks);
}

}  // namespace bayesmf
