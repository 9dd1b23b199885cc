#include "fit/batch.hpp"

#include <algorithm>
#include <cmath>

#include "bayesmf/fit.hpp"
#include "fit/checks.hpp"
#include "fit/nonnegative_start.hpp"
#include "fit/priors.hpp"
#include "fit/race.hpp"
#include "fit/rotation.hpp"
#include "fit/start.hpp"
#include "fit/summary.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {

// The restarts, and the run that is under way.
struct Search {
  Matrix counts, checksum, energy;  // of the data
  Choice choice;
  Index attempt = 0;
  std::optional<Run> run, best;
};
BAYESMF_RECORD(Search, s.counts, s.checksum, s.energy, s.choice, s.attempt, s.run, s.best)

namespace {

constexpr Index kDefaultMostRank = 50;

using Starter = std::function<State(const NoiseRecipe&, Index attempt)>;

Search resumed(const Record& record, const Profile& data) {
  Search search = from_record<Search>(record);
  bool same = search.counts.size() == data.counts.size() &&
              search.checksum.size() == data.checksum.size() &&
              search.energy.size() == data.energy.size();
  for (Index j = 0; same && j < data.checksum.size(); ++j) {
    same = search.counts[j] == data.counts[j] &&
           std::abs(search.energy[j] - data.energy[j]) <= 1e-11 * data.energy[j] &&
           std::abs(search.checksum[j] - data.checksum[j]) <=
               1e-11 * std::sqrt(data.counts[j] * data.energy[j]);
  }
  require(same,
          "The checkpoint is of other data. Delete it, or name another file, to start afresh.");
  return search;
}

Run best_run(const Problem& problem, const BatchOptions& options, const Starter& start,
             Search& search, Monitor& monitor, const Checkpoints& checkpoints) {
  for (; search.attempt < options.n_init && !(search.best && monitor.stopped()); ++search.attempt) {
    if (!search.run)
      search.run = run_from(start(search.choice.recipe, search.attempt),
                            options.seed + static_cast<std::uint32_t>(search.attempt));
    Run& run = *search.run;
    do {
      if (checkpoints.due && checkpoints.due()) checkpoints.save(to_record(search));
      advance(problem, run);
      monitor.report("fit", problem, run);
    } while (!run.converged && run.iterations() < options.max_iter && !monitor.stopped());
    conclude(problem, run);
    if (!search.best || lead_over(problem, run, search.best->state, search.best->bound) > 0)
      search.best = run;
    search.run.reset();
  }
  return *search.best;
}

Fitted fit_problem(const Problem& problem, const BatchOptions& options, const Starter& start,
                   Monitor& monitor, const Checkpoints& checkpoints) {
  const Profile& data = problem.data;
  Search search = checkpoints.resume ? resumed(*checkpoints.resume, data)
                                     : Search{data.counts, data.checksum,
                                              data.energy, choose_noise(problem, options, monitor),
                                              0,           {},
                                              {}};
  const Run run = best_run(problem, options, start, search, monitor, checkpoints);

  // A move that has not been judged yet is not kept.
  State state = run.move != Move::none && run.fallback ? *run.fallback : run.state;
  center_fully(problem, state);
  if (problem.fixed_rank) keep_first_factors(problem, state, problem.most_rank);
  auto [posterior, score_map] = summarize(problem, state, search.choice.recipe.family);
  posterior.variance_scale = run.variance_scale;
  posterior.frozen.error_quantiles =
      error_quantiles(problem, state, run.variance_scale, options.seed);
  posterior.noise.candidates = search.choice.candidates;
  posterior.converged = run.converged;
  const double jacobian = data.log_jacobian();
  for (const double bound : run.best_bounds) posterior.lower_bounds.push_back(bound + jacobian);
  map_rows(state, score_map);
  return {posterior, settled_rows(problem, state)};
}

Problem batch_problem(Executor& executor, const BatchOptions& options) {
  Problem problem = problem_of(
      &executor,
      profile_of(executor, options.scale, options.seed, available_threads(options.threads)),
      options);
  problem.noise_prior.concentration = options.alpha;
  problem.weighs_features = options.scale == Scale::features;
  return problem;
}

template <class Result, class Options>
Result fit_in_memory(const MatrixView& X, const Options& options, const Callbacks& callbacks) {
  check(X);
  check(options, shape_of(X));
  LocalExecutor executor(X, available_threads(options.threads), callbacks.poll);
  const Fitted fitted = fit_batch(executor, options, callbacks);
  Result result{fitted.posterior};
  result.scores = row_state(fitted.scores).factor;
  return result;
}

}  // namespace

Problem problem_of(Executor* executor, Profile data, const CommonOptions& options) {
  Problem problem;
  problem.executor = executor;
  problem.threads = available_threads(options.threads);
  problem.fixed_rank = options.n_components.has_value();
  problem.most_rank = options.n_components.value_or(std::min(
      {options.max_components.value_or(kDefaultMostRank), data.shape.rows, data.shape.columns}));
  problem.tol = options.tol;
  problem.factor_prior = {options.a1, options.b1};
  problem.noise_prior = {{options.a0, options.b0}, 1.0, data.least_variance};
  problem.data = std::move(data);
  return problem;
}

void set_priors(Problem& problem, const TruncatedPrior& of_scores,
                const TruncatedPrior& of_components) {
  const Profile& data = problem.data;
  problem.row_prior = fixed_prior(of_scores, Matrix(1, 1, data.score_unit));
  problem.column_prior = fixed_prior(of_components, scaled(data.units, 1 / data.score_unit));
}

Fitted fit_batch(Executor& executor, const RobustOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints) {
  Problem problem = batch_problem(executor, options);
  problem.center = options.center;
  problem.grid = options.outlier_grid;
  Monitor monitor(callbacks);
  const Starter start = [&](const NoiseRecipe& recipe, Index attempt) {
    return linear_start(problem, recipe, options.seed, attempt);
  };
  return fit_problem(problem, options, start, monitor, checkpoints);
}

Fitted fit_batch(Executor& executor, const NmfOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints) {
  Problem problem = batch_problem(executor, options);
  set_priors(problem, options.score_prior, options.component_prior);
  Monitor monitor(callbacks);
  const Starter start = [&](const NoiseRecipe& recipe, Index attempt) {
    return nonnegative_start(problem, recipe, options.inference, options.seed, attempt, monitor);
  };
  return fit_problem(problem, options, start, monitor, checkpoints);
}

}  // namespace bayesmf::detail

namespace bayesmf {

RobustPosterior fit(const MatrixView& X, const RobustOptions& options, const Callbacks& callbacks) {
  return detail::fit_in_memory<RobustPosterior>(X, options, callbacks);
}

NmfPosterior fit(const MatrixView& X, const NmfOptions& options, const Callbacks& callbacks) {
  return detail::fit_in_memory<NmfPosterior>(X, options, callbacks);
}

}  // namespace bayesmf
