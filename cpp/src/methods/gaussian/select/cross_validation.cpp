#include "methods/gaussian/select/cross_validation.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/density.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Telling models apart takes less patience than a fit does.
constexpr Index kMostIterations = 60;
constexpr double kRoughTolerance = 1e-3;  // nats for each cell

// A small matrix is fitted several times, until so many of its cells have been held out.
constexpr double kHeldOutCells = 2400, kMostFolds = 4;

// In a column's units. Fits that are exact to within this tie, however much more exact one is.
constexpr double kFinestResolution = 0.01;

// Each column's standard deviation.
Matrix standard_deviations(const MatrixView& X) {
  const Shape shape = shape_of(X);
  std::vector<std::vector<double>> columns(shape.columns);
  for (Index i = 0; i < shape.rows; ++i)
    for_each_observed(X, i, [&](Index j, double x) { columns[j].push_back(x); });
  Matrix deviations(1, shape.columns);
  for (Index j = 0; j < shape.columns; ++j) {
    const double center = mean(columns[j]);
    double norm = 0.0;
    for (const double x : columns[j]) norm = std::hypot(norm, x - center);
    const double deviation = norm / std::sqrt(std::max<double>(columns[j].size(), 1));
    if (deviation > 1e-13 * std::abs(center)) deviations[j] = deviation;
  }
  return deviations;
}

}  // namespace

CrossValidation::CrossValidation(const Problem& problem, double cells, Monitor& monitor)
    : whole_(problem), monitor_(monitor) {
  const double held_out = std::min(cells, problem.data.observed) / kHeldOutOneIn;
  const auto folds = static_cast<Index>(std::min(std::ceil(kHeldOutCells / held_out), kMostFolds));
  for (const Holdout& holdout : hold_out(problem, cells, folds)) {
    LocalExecutor executor(holdout.training, problem.threads, monitor.callbacks().poll);
    folds_.push_back({holdout, executor, {}, {}});
  }
  deviations_ = standard_deviations(folds_[0].holdout.training.values);
}

Candidate CrossValidation::begin(const NoiseModel& model) {
  Candidate candidate;
  candidate.model = model;
  add_fold(candidate);
  return candidate;
}

void CrossValidation::finish(Candidate& candidate) {
  while (candidate.folds < folds_.size()) add_fold(candidate);
}

void CrossValidation::add_fold(Candidate& candidate) {
  Fold& fold = folds_[candidate.folds++];
  Setting& setting = setting_of(fold, candidate.model.scaling);
  GaussianRun run(start_of(setting, candidate.model.recipe), 0);
  converge(setting.problem, run, kMostIterations, "noise", monitor_);
  if (!candidate.problem) candidate.problem = &setting.problem, candidate.state = run.best.state;
  const Profile& data = setting.problem.data;
  candidate.bound +=
      ((run.best.bound + data.log_jacobian()) / data.observed - candidate.bound) / candidate.folds;
  const auto means = {&candidate.log_density, &candidate.mean_error};
  for (double* mean : means) *mean *= candidate.held_out;
  score(setting.problem, run, fold.holdout.cells, candidate);
  candidate.held_out += fold.holdout.cells.rows();
  for (double* mean : means) *mean /= std::max(candidate.held_out, 1.0);
}

CrossValidation::Setting& CrossValidation::setting_of(Fold& fold, const Scaling& scaling) const {
  std::optional<Setting>& setting = fold.settings[scaling.columns][scaling.rows];
  if (setting) return *setting;
  Problem sample = whole_;
  sample.executor = &fold.executor;
  sample.scaling = scaling;
  sample.coordinates.known = fold.holdout.known;
  if (!fold.data.survey) fold.data = profile_of(fold.executor, scaling.columns, sample.threads);
  sample.set_data(with_units(fold.executor, fold.data, scaling.columns));
  sample.most_rank =
      std::min({whole_.most_rank, sample.data.shape.rows, sample.data.shape.columns});
  sample.tol = std::max(whole_.tol, kRoughTolerance);
  sample.is_rough = true;
  sample.likelihood.grid.reset();
  return setting.emplace(Setting{sample, {}});
}

State CrossValidation::start_of(Setting& setting, const NoiseRecipe& recipe) const {
  const Problem& sample = setting.problem;
  if (!needs_robust_start(sample, recipe)) return gaussian_start(sample, 0, 0);
  if (!setting.start) setting.start = robust_start(sample, 0, 0, "noise", monitor_);
  return as_stated(sample, with_noise(sample, *setting.start, recipe), 0, monitor_);
}

void CrossValidation::score(const Problem& sample, const GaussianRun& run, const Matrix& cells,
                            Candidate& candidate) const {
  const State& state = run.best.state;
  const Handle handle = settled_rows(sample, state);
  const Factor& rows = row_state(handle).factor;
  const Matrix gains = state.likelihood.gains(), floors = state.likelihood.scales.floors;
  const std::vector<NoiseComponent> noise = described(state.likelihood.noise, 1.0);
  // Skewed noise leaves an offset between the fit and the cells. That is the noise's own if the fit
  // is left with less of a level than it. Otherwise it is an error, which users would see.
  const Shape& shape = sample.data.shape;
  const double level =
      dot(state.row_sums.first, state.column_sums.first) / (1.0 * shape.rows * shape.columns);
  const bool is_own = std::abs(level) < 0.7 * std::abs(noise_median(noise));
  const double location = is_own ? noise_median(noise) : 0.0;
  double average = 0.0;
  for (const NoiseComponent& c : noise) average += is_own * c.weight * c.mean;

  for (Index c = 0; c < cells.rows(); ++c) {
    const auto i = static_cast<Index>(cells(c, cell::row)),
               j = static_cast<Index>(cells(c, cell::column));
    const Moments fit = product_moments(rows, i, state.columns, j);
    const double x = cells(c, cell::value),
                 deviation = listed_side(cells, c, side_array::deviation);
    const double scale = scale_of(rows, i) *
                         (deviation > 0 ? deviation / sample.data.deviation_units[j] : 1.0),
                 unit = scale / gains[j];
    const double residual = std::clamp((x * gains[j] - fit.mean) / scale, -1e60, 1e60);
    const double error = unit * std::abs(residual - location);
    candidate.mean_error += error;
    // A constant column has no density either, and its errors count against its value.
    if (deviations_[j] == 0 && x == 0) continue;
    const double size = deviation > 0        ? deviation
                        : deviations_[j] > 0 ? deviations_[j]
                                             : std::abs(x);
    const bool wild = log_outlier_odds(noise, residual, fit.variance() / square(scale)) > 0;
    candidate.errors.push_back({std::hypot(error / size, kFinestResolution),
                                std::hypot(unit * (residual - average) / size, kFinestResolution),
                                wild});
    if (deviations_[j] == 0) continue;
    // A rounded or tied value stands for any in its step, so it is scored at a random one of them.
    const double step =
        gains[j] * std::max({whole_.data.resolution, kFinestResolution * sample.data.units[j],
                             std::sqrt(12.0) * sample.data.tie_slack[j] / sample.data.gains[j]});
    const double blur = state.likelihood.variance_scale * fit.variance() + square(step) / 12 +
                        (floors.empty() ? 0.0 : floors[j]);
    const double jitter = step * (Random(0, c).uniform() - 0.5);
    candidate.log_density +=
        log_predictive(noise, residual + jitter / scale, blur / square(scale)) - std::log(unit);
  }
}

}  // namespace bayesmf::detail
