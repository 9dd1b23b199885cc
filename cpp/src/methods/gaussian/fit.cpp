#include "methods/gaussian/fit.hpp"

#include <algorithm>
#include <cmath>

#include "bayesmf/fit.hpp"
#include "fit/driver.hpp"
#include "methods/gaussian/calibration.hpp"
#include "methods/gaussian/levels.hpp"
#include "methods/gaussian/select/comparison.hpp"
#include "methods/gaussian/select/noise_selection.hpp"
#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/start/fractions.hpp"
#include "methods/gaussian/start/gaussian.hpp"
#include "methods/gaussian/start/nonnegative.hpp"
#include "methods/gaussian/start/structured.hpp"
#include "methods/gaussian/trim.hpp"
#include "methods/gaussian/video.hpp"
#include "model/checks.hpp"
#include "model/missing_curve.hpp"
#include "model/rotation.hpp"
#include "result/ambiguity.hpp"
#include "result/connectivity.hpp"
#include "result/summary.hpp"
#include "result/unusual_rows.hpp"
#include "support/linalg.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {

namespace {

using Starter = std::function<State(const Problem&, const NoiseRecipe&, Index attempt)>;

// Hands the offsets of Problem::shares_level back to the covariates.
void fold_offsets(const Problem& problem, State& state) {
  std::vector<Index> others = all_of(state.order()), covariates;
  others.erase(others.begin() + state.rank);
  for (Index c = 1; c <= state.coordinates.n_covariates(); ++c)
    covariates.push_back(state.rank + c);
  const FactorSums sums = mapped(state.row_sums, selection(state.order(), covariates));
  const Matrix shares = solve_positive(sums.means, transposed(sums.first));
  const Matrix row_map = selection(state.order(), others);
  Matrix column_map = row_map.clone();
  std::copy_n(shares.data(), shares.size(), column_map.row(state.rank) + state.rank);
  remap(state, row_map, column_map, problem.threads);
  if (!state.inclusion.empty()) state.inclusion = product(state.inclusion, row_map);
  state.coordinates.center = Center::none;
}

// Known components are never quite right. Their misfit is alike in all rows, and so does not
// average out over the columns as noise does. Without learned ones it shows as a direction that
// stands out of the residual, and the scores are taken to have as much of it.
double misfit_of_known(const Problem& problem, const State& state) {
  Random random(0, 6);
  const std::vector<double> heights = probe(problem, state, 4, random).heights;
  return heights.empty() ? 1.0 : std::max(heights[0], 1.0);
}

Fitted result_of(const Problem& problem, const GaussianRun& run, const NoiseSelection& selection,
                 const Dropout& dropout) {
  State state = with_uncharged_scores(problem, run.best.state);
  if (state.coordinates.n_known() > 0 && state.rank == 0)
    state.likelihood.variance_scale *= misfit_of_known(problem, state);
  if (problem.shares_level) fold_offsets(problem, state);
  center_fully(state, problem.threads);
  doubt_censored_levels(problem, dropout, state);

  auto [posterior, scores] = summarize(state, problem.fixed_rank ? problem.most_rank : state.rank,
                                       problem.threads, problem.is_robust_pca);
  posterior.likelihood->error_quantiles =
      error_quantiles(leave_one_out(problem, state, posterior.variance_scale));
  posterior.noise.candidates = selection.candidates;
  posterior.converged = run.converged;
  // To the caller, the cells under a curve of missing values are still missing.
  posterior.data = dropout.curve.thresholds.empty() ? problem.data.summary : dropout.summary;
  find_groups(*problem.executor, problem.data, posterior);
  constexpr double kMeasuredRows = 20000;
  MeasureRows measure = measure_from(state);
  measure.share = kMeasuredRows / state.n_rows;
  posterior.row_quantiles = row_quantiles(problem.executor->run(measure).cells);
  const double jacobian = problem.data.log_jacobian();
  for (const double bound : run.best_bounds) posterior.lower_bounds.push_back(bound + jacobian);

  const Answer<Factor> stored =
      problem.executor->run(Store{scores, problem.scaling.rows, posterior.components.groups});
  posterior.noise.sample_scales =
      problem.scaling.rows ? transposed(stored.noise_scales) : Matrix(1, state.n_rows, 1.0);
  if (state.symmetry() == Symmetry::scaling && !state.row_prior->form.point) {
    constexpr Index kSampledRows = 2000;
    Random random(0, 5);
    const Fetch sample{{stored.rows},
                       stratified(state.n_rows, std::min(state.n_rows, kSampledRows), random)};
    posterior.rotation_variances = rotation_variances(problem.executor->run(sample).mean,
                                                      posterior.components.mean, posterior.n_known);
  }
  return {posterior, stored.rows};
}

// `finish` completes the problem once its units are known.
Fitted fit_problem(Problem problem, const Dropout& dropout, const BatchOptions& options,
                   const std::function<void(Problem&)>& finish, const Starter& start,
                   Monitor& monitor, const Checkpoints& checkpoints) {
  auto search = begin_search<GaussianMethod>(
      problem.data, checkpoints, [&] { return select_noise(problem, options, monitor); });
  const NoiseModel& noise = search.choice.model;
  if (noise.scaling.columns != problem.scaling.columns)
    problem.set_data(with_units(*problem.executor, problem.data, noise.scaling.columns));
  problem.scaling = noise.scaling;
  problem.expected_rank = search.choice.rank;
  if (finish) finish(problem);
  const GaussianRun run = best_run(
      GaussianMethod{problem}, [&](Index attempt) { return start(problem, noise.recipe, attempt); },
      search, options, monitor, checkpoints);
  return result_of(problem, run, search.choice, dropout);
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

std::pair<Problem, Dropout> batch_problem(Executor& executor, const BatchOptions& options,
                                          Center center,
                                          const std::vector<Index>& trimmed_rows = {}) {
  Problem problem;
  problem.likelihood.censoring.trimmed_rows = trimmed_rows;
  const Dropout dropout = censor(executor, options, problem.likelihood.censoring);
  problem.executor = &executor;
  problem.threads = available_threads(options.threads);
  problem.tol = options.tol;
  problem.factor_prior = {options.a1, options.b1};
  problem.likelihood.prior = {{options.a0, options.b0}, options.alpha};
  problem.scaling = {options.scale == Scale::features || options.scale == Scale::both,
                     options.scale == Scale::samples || options.scale == Scale::both};
  problem.likelihood.screening.on = screens(options.screen, options.noise);
  problem.coordinates.center = center;
  problem.coordinates.known = transposed(options.known_components);
  problem.set_data(profile_of(executor, problem.scaling.columns, problem.threads));
  problem.all_cells = problem.data.observed;

  const Shape& shape = problem.data.shape;
  const Matrix& counts = problem.data.n_observed;
  const auto is_thin = [&](double count) { return count > 0 && count < 0.6 * shape.rows; };
  problem.is_well_linked =
      20 * std::count_if(counts.data(), counts.row(1), is_thin) <= shape.columns;
  problem.is_rough = problem.all_cells >= kSmallMatrix && problem.negligible_gain(1) > 0;
  problem.fixed_rank = options.n_components.has_value();
  problem.most_rank = problem.fixed_rank
                          ? *options.n_components - options.known_components.rows()
                          : std::min({options.max_components.value_or(kDefaultMostRank), shape.rows,
                                      shape.columns});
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

Fitted fit_rows(Executor& executor, RobustOptions options, const std::vector<Index>& trimmed_rows,
                Monitor& monitor, const Checkpoints& checkpoints) {
  // A sample of the cells would not show that a small view has a unit or a noise of its own.
  if (!options.views.empty() && options.scale == Scale::automatic) options.scale = Scale::features;
  auto [problem, dropout] = batch_problem(executor, options, options.center, trimmed_rows);
  check_covariates(problem.data, problem.coordinates);
  problem.likelihood.grid = options.outlier_grid;
  problem.learns_mean = !has_own_level(problem.data, problem.coordinates);
  problem.is_robust_pca = options.trim > 0;
  problem.needed_for_mixture =
      options.views.empty() ? needed_for_mixture(problem.all_cells) : kDecisiveForViews;
  problem.shares_level = !problem.learns_mean && options.center == Center::none;
  problem.set_data(problem.data);
  const Starter start = [&](const Problem& problem, const NoiseRecipe& recipe, Index attempt) {
    const State first = linear_start(problem, recipe, options.seed, attempt, monitor);
    return structured_start(problem, options, first, monitor);
  };
  return fit_problem(problem, dropout, options, {}, start, monitor, checkpoints);
}

}  // namespace

Fitted fit_batch(Executor& executor, const RobustOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints) {
  const Recycling recycling;
  const bool may_stream = !checkpoints.save && options.views.empty() && !options.sparse;
  if (const auto video = may_stream ? video_fit(executor, options, callbacks) : std::nullopt)
    return *video;
  Monitor monitor(callbacks);
  if (options.trim == 0) return fit_rows(executor, options, {}, monitor, checkpoints);
  return trimmed_fit(
      executor, options, [&](const RobustOptions& own, const std::vector<Index>& rows, bool last) {
        return fit_rows(executor, own, rows, monitor, last ? checkpoints : Checkpoints());
      });
}

Fitted fit_batch(Executor& executor, const NmfOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints) {
  const Recycling recycling;
  auto [problem, dropout] = batch_problem(executor, options, Center::none);
  // Non-negative factors cannot descend, so a mixture slows them many times, at any size.
  problem.needed_for_mixture = kDecisive;
  require(problem.coordinates.n_covariates() == 0,
          "Non-negative factors cannot have covariates. Use RobustMF.");
  const auto finish = [&](Problem& chosen) {
    const Profile& data = chosen.data;
    chosen.row_prior = given_prior(options.score_prior, Matrix(1, 1, data.score_unit));
    chosen.column_prior =
        given_prior(options.component_prior, scaled(data.units, 1 / data.score_unit));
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
