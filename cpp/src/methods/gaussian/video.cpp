#include "methods/gaussian/video.hpp"

#include <algorithm>

#include "online/background.hpp"
#include "online/foreground.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// The frames are fitted in memory, so of a long video only a sample of this many cells is.
constexpr Index kMostCells = 1 << 25, kFewestFrames = 100;

Matrix read_frames(Executor& executor, Range range) {
  std::vector<Index> rows = all_of(range.size());
  for (Index& row : rows) row += range.begin;
  Shape shape = executor.shape();
  shape.rows = range.size();
  return dense_frames(
      matrix_of(executor.run(Gather{rows, all_of(shape.columns)}).cells, shape).view);
}

// The chosen frames without their foreground. `stream` ends as the model that found it.
Matrix cleaned_frames(Executor& executor, const std::vector<Index>& chosen,
                      const RobustOptions& options, RunningModel& stream) {
  const Shape shape = executor.shape();
  StreamOptions own;
  static_cast<CommonOptions&>(own) = options;
  own.threads = available_threads(options.threads);
  own.max_components.reset();
  Matrix cleaned = Matrix::uninitialized(static_cast<Index>(chosen.size()), shape.columns);
  for (Index first = 0, end = 0, next = 0; first < shape.rows; first = end) {
    end = std::min(shape.rows, first + (first == 0 ? first_frames(shape.columns) : kFramesAtOnce));
    Matrix frames = read_frames(executor, {first, end});
    if (first == 0) {
      begin_background(stream, frames, *options.outlier_grid, own);
    } else {
      learn_background(stream, frames, true, own);
    }
    for (; next < cleaned.rows() && chosen[next] < end; ++next)
      std::copy_n(frames.row(chosen[next] - first), shape.columns, cleaned.row(next));
  }
  return cleaned;
}

}  // namespace

std::optional<Fitted> video_fit(Executor& executor, const RobustOptions& options,
                                const Callbacks& callbacks) {
  if (!separates_foreground(options.outlier_grid, options.noise, options.scale, options.screen) ||
      !options.known_components.empty() || options.missingness != Missingness::random ||
      options.trim > 0)
    return std::nullopt;
  const int threads = available_threads(options.threads);
  executor.censor({options.detection_limits, {}});
  const Profile data = profile_of(executor, true, threads);
  if (data.has_sides() || !data.covariates.first.empty()) return std::nullopt;

  const Shape& shape = data.shape;
  Random random(options.seed, 0);
  const Index most =
      std::max({kMostCells / shape.columns, kFewestFrames, options.n_components.value_or(0)});
  RunningModel stream;
  const Matrix cleaned = cleaned_frames(
      executor, stratified(shape.rows, std::min(shape.rows, most), random), options, stream);

  RobustOptions plain = options;
  plain.outlier_grid.reset();
  plain.noise = NoiseFamily::gaussian;
  plain.scale = Scale::features;
  plain.screen = Screen::on;
  LocalExecutor local(view_of(cleaned), threads, callbacks.poll);
  // A real scene has weak factors without end. More are fitted only if these few leave a noise
  // above the slack, and so would blur the mask.
  const double slack = stream.slack[0] * stream.units[0];
  const bool open_rank = !options.n_components && !options.max_components;
  if (open_rank) plain.max_components = kBackgroundRank;
  Posterior model = fit_batch(local, plain, callbacks).posterior;
  if (open_rank && model.n_components == kBackgroundRank &&
      model.noise.components[0].deviation > slack) {
    plain.max_components.reset();
    model = fit_batch(local, plain, callbacks).posterior;
  }
  model.data = data.summary;
  model.noise.sample_scales = Matrix(1, shape.rows, 1.0);
  model.likelihood->outlier_grid = options.outlier_grid;
  model.likelihood->tie_slack = scaled(inverses(model.likelihood->feature_units), slack);

  RowSource scores;
  for (Index first = 0, size = first_frames(shape.columns); first < shape.rows; first += size) {
    const Matrix frames = read_frames(executor, {first, std::min(shape.rows, first + size)});
    add(scores.start, background_scores(model, view_of(frames), threads));
  }
  return Fitted{model, executor.run(Store{scores, false, model.components.groups}).rows};
}

}  // namespace bayesmf::detail
