#include "fit/batch.hpp"

#include <algorithm>
#include <cmath>

#include "bayesmf/fit.hpp"
#include "fit/select/noise_selection.hpp"
#include "fit/start/fractions.hpp"
#include "fit/start/gaussian.hpp"
#include "fit/start/nonnegative.hpp"
#include "model/checks.hpp"
#include "model/given.hpp"
#include "model/missing_curve.hpp"
#include "model/priors/prior.hpp"
#include "model/rotation.hpp"
#include "result/calibration.hpp"
#include "result/connectivity.hpp"
#include "result/levels.hpp"
#include "result/summary.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {

// The restarts, and the run that is under way.
struct Search {
  Matrix counts, checksum, energy;  // of the data
  NoiseSelection selection;
  Index attempt = 0;
  std::optional<Run> run, best;
};
BAYESMF_RECORD(Search, s.counts, s.checksum, s.energy, s.selection, s.attempt, s.run, s.best)

namespace {

constexpr Index kDefaultMostRank = 50;

using Starter = std::function<State(const Problem&, const NoiseRecipe&, Index attempt)>;

Search resumed(const Record& record, const Profile& data) {
  Search search = from_record<Search>(record);
  require_same_data(data, search.counts, search.checksum, search.energy);
  return search;
}

Run best_run(const Problem& problem, const BatchOptions& options, const Starter& start,
             Search& search, Monitor& monitor, const Checkpoints& checkpoints) {
  for (; search.attempt < options.n_init && !(search.best && monitor.stopped()); ++search.attempt) {
    if (!search.run)
      search.run = run_from(start(problem, search.selection.model.recipe, search.attempt),
                            options.seed + static_cast<std::uint32_t>(search.attempt));
    Run& run = *search.run;
    do {
      if (checkpoints.due && checkpoints.due()) checkpoints.save(to_record(search));
      advance(problem, run);
      monitor.report("fit", problem, run);
    } while (!run.converged && run.iterations() < options.max_iter && !monitor.stopped());

    if (!search.best || lead_over(problem, run.best, search.best->best) > 0) search.best = run;
    search.run.reset();
  }
  return *search.best;
}

// `problem` with the data in the units that suit this scaling.
Problem with_scaling(Problem problem, const Scaling& scaling, bool had_own_units) {
  problem.scaling = scaling;
  if (scaling.columns != had_own_units)
    problem.data = profile_of(*problem.executor, scaling.columns, problem.threads);
  problem.noise_prior.least_variance = problem.data.least_variance;
  return problem;
}

Fitted result_of(const Problem& problem, const Run& run, const NoiseSelection& selection,
                 const Dropout& dropout) {
  State state = run.best.state;
  center_fully(problem, state);
  doubt_censored_levels(problem, dropout, state);

  auto [posterior, score_map, scale_factor] =
      summarize(problem, state, selection.model.recipe.family, run.best.variance_scale);
  posterior.frozen.error_quantiles =
      error_quantiles(leave_one_out(problem, state, posterior.variance_scale));
  posterior.noise.candidates = selection.candidates;
  posterior.converged = run.converged;
  posterior.data.disconnected = is_disconnected(problem, run.best.state.rank);
  const double jacobian = problem.data.log_jacobian();
  for (const double bound : run.best_bounds) posterior.lower_bounds.push_back(bound + jacobian);

  map_rows(state, score_map);
  Pass pass;
  pass.task = Task::scales;
  pass.rows = settled_rows(problem, state, scale_factor);
  posterior.noise.sample_scales =
      problem.scaling.rows ? transposed(problem.executor->run(pass).statistics.fetched.noise_scales)
                           : Matrix(1, problem.data.shape.rows, 1.0);
  return {posterior, pass.rows};
}

// `finish` completes the problem once its units are known.
Fitted fit_problem(const Problem& given, const Dropout& dropout, const BatchOptions& options,
                   const std::function<void(Problem&)>& finish, const Starter& start,
                   Monitor& monitor, const Checkpoints& checkpoints) {
  const Profile& data = given.data;
  Search search = checkpoints.resume ? resumed(*checkpoints.resume, data)
                                     : Search{data.counts, data.checksum,
                                              data.energy, select_noise(given, options, monitor),
                                              0,           {},
                                              {}};
  Problem problem = with_scaling(given, search.selection.model.scaling, given.scaling.columns);
  problem.expected_rank = search.selection.rank;
  if (finish) finish(problem);
  Fitted fitted =
      result_of(problem, best_run(problem, options, start, search, monitor, checkpoints),
                search.selection, dropout);
  // To the caller, the cells under the curve are still missing.
  DataSummary& summary = fitted.posterior.data;
  if (!dropout.curve.thresholds.empty()) {
    const bool disconnected = summary.disconnected;
    summary = dropout.summary;
    summary.disconnected = disconnected;
  }
  return fitted;
}

// Tells the executor which cells are censored.
Dropout censor(Executor& executor, const BatchOptions& options, Censoring& censoring) {
  censoring.limits = options.detection_limits;
  executor.censor(censoring);
  if (options.missingness == Missingness::random) return {};
  const Profile data = profile_of(executor, true, available_threads(options.threads));
  Dropout dropout = learn_dropout(executor, data);
  dropout.summary = data.summary;
  censoring.curve = dropout.curve;
  censoring.typical_deviations = data.typical_deviations;
  executor.censor(censoring);
  return dropout;
}

std::pair<Problem, Dropout> batch_problem(Executor& executor, BatchOptions options) {
  Censoring censoring;
  const Dropout dropout = censor(executor, options, censoring);
  if (options.n_components) *options.n_components -= options.known_components.rows();
  const Scaling scaling{options.scale == Scale::features || options.scale == Scale::both,
                        options.scale == Scale::both};
  Problem problem = problem_of(
      &executor, profile_of(executor, scaling.columns, available_threads(options.threads)),
      options);
  problem.noise_prior.concentration = options.alpha;
  problem.scaling = scaling;
  problem.offsets_in_common_unit = options.scale != Scale::features;
  problem.known = transposed(options.known_components);
  problem.censoring = censoring;
  return {problem, dropout};
}

template <class Result, class Options>
Result fit_in_memory(const MatrixView& X, const SideData& sides, const Options& options,
                     const Callbacks& callbacks) {
  check(X);
  check(options, shape_of(X));
  LocalExecutor executor({X, sides}, available_threads(options.threads), callbacks.poll);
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
  problem.all_cells = data.observed;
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
  auto [problem, dropout] = batch_problem(executor, options);
  problem.center = options.center;
  check_covariates(problem);
  problem.grid = options.outlier_grid;
  problem.learns_mean = !has_own_level(problem);
  Monitor monitor(callbacks);
  const Starter start = [&](const Problem& problem, const NoiseRecipe& recipe, Index attempt) {
    return linear_start(problem, recipe, options.seed, attempt, monitor);
  };
  return fit_problem(problem, dropout, options, {}, start, monitor, checkpoints);
}

Fitted fit_batch(Executor& executor, const NmfOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints) {
  const auto [problem, dropout] = batch_problem(executor, options);
  require(problem.data.n_covariates() == 0,
          "Non-negative factors cannot have covariates. Use RobustMF.");
  const auto finish = [&](Problem& scaled) {
    set_priors(scaled, options.score_prior, options.component_prior);
  };
  Monitor monitor(callbacks);
  const Starter start = [&](const Problem& problem, const NoiseRecipe& recipe, Index attempt) {
    const auto begin = options.fractions ? fractions_start : nonnegative_start;
    return begin(problem, recipe, options.inference, options.seed, attempt, monitor);
  };
  return fit_problem(problem, dropout, options, finish, start, monitor, checkpoints);
}

}  // namespace bayesmf::detail

namespace bayesmf {

RobustPosterior fit(const MatrixView& X, const SideData& sides, const RobustOptions& options,
                    const Callbacks& callbacks) {
  return detail::fit_in_memory<RobustPosterior>(X, sides, options, callbacks);
}

NmfPosterior fit(const MatrixView& X, const SideData& sides, const NmfOptions& options,
                 const Callbacks& callbacks) {
  return detail::fit_in_memory<NmfPosterior>(X, sides, options, callbacks);
}

RobustPosterior fit(const MatrixView& X, const RobustOptions& options, const Callbacks& callbacks) {
  return fit(X, SideData{}, options, callbacks);
}

NmfPosterior fit(const MatrixView& X, const NmfOptions& options, const Callbacks& callbacks) {
  return fit(X, SideData{}, options, callbacks);
}

}  // namespace bayesmf
