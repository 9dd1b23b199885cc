// Each batch gets the screen and the row step, and its sums update the columns. A refit on the kept
// rows finds the factors at first, and again when many rows fit badly. A video needs no refits.
#include "bayesmf/stream.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/checks.hpp"
#include "online/background.hpp"
#include "online/foreground.hpp"
#include "result/stored.hpp"
#include "result/summary.hpp"
#include "stream/refit.hpp"
#include "stream/scoring.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kRowsAtOnce = 1000;
constexpr Index kFewestSuspects = 8, kFewestKept = 20;

// Where rows fade, the number over which the weight of one falls by a factor e. With four for each
// column, the loadings add at most an eighth to the squared error that the scores have anyway.
// With 500, fewer spikes were found in real sensors.
double rows_remembered(Index columns) { return std::max(1000.0, 4.0 * columns); }

bool is_video(const StreamSettings& settings) {
  return separates_foreground(settings.outlier_grid, *settings.noise, *settings.scale,
                              settings.screen);
}

double total_of(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0);
}

Index first_observed_row(const MatrixView& X) {
  for (Index i = 0; i < shape_of(X).rows; ++i) {
    bool observed = false;
    for_each_observed(X, i, [&](Index, double) { observed = true; });
    if (observed) return i;
  }
  return 0;
}

class Stream {
 public:
  Stream(StreamMemory memory, const StreamSettings& options, const Shape& shape,
         const Callbacks& callbacks)
      : m_(std::move(memory)),
        options_(options),
        shape_(shape),
        // Floats cannot hold the sums of columns whose level is far above their noise.
        floats_(shape.single_precision && options.nonnegative),
        poll_(callbacks.poll),
        capacity_(std::max({options.warm_up, options.n_components.value_or(0), kFewestKept})) {
    m_.nonnegative = options.nonnegative;
    m_.screens = screens(options.screen, *options.noise);
    m_.grid = options.outlier_grid;
    if (m_.rows_seen == 0) m_.units = Matrix(1, shape.columns, 1.0);
  }

  void absorb(const MatrixView& batch) {
    if (is_video(options_)) return absorb_frames(batch);
    if (m_.rows_seen > 0 && m_.sample.size() == 0) {  // it was saved without its kept rows
      m_.stand_ins = stand_ins_for(m_, capacity_);
      m_.stand_in_noise = typical_noise(state().likelihood);
    }
    fade(options_.forgetting);
    // A stream is young, and holds every row, until its sample is full. So it is young again after
    // a save without its rows. Of a large batch it takes them from all over.
    const Index young = std::clamp<Index>(capacity_ - m_.sample.size(), 0, shape_.rows);
    Random random(options_.seed, m_.rows_seen);
    std::vector<Index> early = stratified(shape_.rows, young, random);
    if (m_.rows_seen == 0) include(early, first_observed_row(batch));
    if (young > 0) absorb_rows(select_rows(batch, early).view, true);
    for (Index first = 0; first < shape_.rows && young < shape_.rows; first += kRowsAtOnce) {
      const Range range{first, std::min(shape_.rows, first + kRowsAtOnce)};
      std::vector<Index> rest;
      for (Index i = range.begin; i < range.end; ++i) {
        if (!std::binary_search(early.begin(), early.end(), i)) rest.push_back(i);
      }
      if (!rest.empty())
        absorb_rows(young > 0 ? select_rows(batch, rest).view : slice(batch, range), false);
    }
  }

  StreamPosterior result() && {
    State now = state();
    // The factors are orthogonal, so this loses little, and spares rank^2 numbers for each pixel.
    if (m_.has_foreground()) now.columns = with_variances_only(now.columns);
    const Index rank = options_.n_components.value_or(now.rank);
    StreamPosterior posterior{summarize(now, rank, options_.threads).posterior, nullptr};
    posterior.lower_bounds = {bound_};
    posterior.converged = m_.converged;
    posterior.row_quantiles = m_.row_quantiles;
    posterior.likelihood->error_quantiles = m_.error_quantiles;
    posterior.memory = std::make_shared<StreamMemory>(std::move(m_));
    return posterior;
  }

 private:
  State state() const { return state_of(m_, options_); }

  Scored score(const MatrixView& rows) const {
    return score_rows(state(), rows, floats_, options_.threads, poll_);
  }

  void update(bool prunes, const Evidence* batch = nullptr) {
    update_columns(m_, options_, rounding_of(floats_), prunes && !options_.n_components, batch);
  }

  void fade(double keep) {
    if (keep == 1 || m_.rows_seen == 0) return;
    forget(m_, keep, options_);
    if (m_.nonnegative) m_.stand_ins = scaled(m_.stand_ins, std::sqrt(keep));
  }

  // At its start, and at a new scene, a video holds its frames, and starts again from their median
  // whenever they have grown by a fifth. In between, and afterwards, a few are learned at a time.
  void absorb_frames(const MatrixView& batch) {
    fade(options_.forgetting);
    for (Index first = 0, count = 0; first < shape_.rows; first += count, m_.rows_seen += count) {
      if (poll_) poll_();
      const bool young = m_.rows_seen == 0 || !m_.frames.empty();
      count = young ? std::max<Index>(options_.warm_up - m_.frames.rows(), 1) : kFramesAtOnce;
      count = std::min(count, shape_.rows - first);
      const MatrixView rows = slice(batch, {first, first + count});
      Matrix frames = dense_frames(rows);
      if (young) m_.frames = stacked(m_.frames, frames);
      if (young && m_.frames.rows() >= std::min(m_.suspects_needed, options_.warm_up)) {
        frames = m_.frames;
        bound_ +=
            begin_background(m_, frames, *options_.outlier_grid, options_) * count / frames.rows();
      } else {
        bound_ += learn_background(m_, frames, options_.fades, options_);
        if (!m_.recent.empty()) continue;
        m_.frames = dense_frames(rows);  // it has begun a new scene
      }
      m_.suspects_needed = frames.rows() + frames.rows() / 5;
      if (m_.frames.rows() >= options_.warm_up) m_.frames = {};
    }
  }

  void absorb_rows(const MatrixView& rows, bool young) {
    const Index count = shape_of(rows).rows;
    if (options_.fades && !young) fade(std::exp(-count / rows_remembered(shape_.columns)));
    std::vector<Index> suspects = all_of(count);
    std::optional<Scored> scored;
    if (m_.rows_seen > 0) {
      scored = score(rows);
      std::vector<Index> bad = badly_fitted(*scored);
      // Do not wait for the next refit of the warm-up, as the stream may be saved before it.
      if (young && static_cast<Index>(bad.size()) >= kFewestSuspects) m_.suspects_needed = 1;
      if (!young) suspects = std::move(bad);
    }
    keep_sample(rows);
    m_.suspects += static_cast<Index>(suspects.size());
    // Among too few real rows, a refit would take the stand-ins for noise.
    const bool enough_rows = m_.sample.size() >= std::min(kFewestKept, (m_.rows_seen + 1) / 2);
    const bool due =
        !suspects.empty() && enough_rows &&
        (m_.suspects >= m_.suspects_needed || (young && m_.sample.size() == capacity_));
    if (scored) {
      if (m_.held.size() >= capacity_) release_held();
      if (!suspects.empty()) {
        const bool all = static_cast<Index>(suspects.size()) == count;
        const Evidence more =
            all ? scored->evidence : score(select_rows(rows, suspects).view).evidence;
        m_.of_held = m_.of_held ? combined(1, *m_.of_held, 1, more) : more;
      }
      add_rows(m_, *scored, options_);
    }
    for (const Index i : suspects) m_.held.rows.push_back(kept_row(rows, i));
    if (due) {
      refit(young);
    } else {
      if (m_.screens || m_.mixture) follow_changes(m_, *scored);
      update(!young, options_.update == StreamUpdate::posterior ? &scored->evidence : nullptr);
    }
    bound_ += scored ? scored->bound : score(rows).bound;
  }

  // Rows whose error is half as large again as is usual, beyond chance. Without any non-negative
  // factors the noise may have swallowed the signal, so then any row that is not all zeros.
  std::vector<Index> badly_fitted(const Scored& scored) const {
    const bool blank = m_.order() == 0 || sum(m_.total.energy) == 0;
    const double usual = m_.usual_error * m_.noise_variance();
    std::vector<Index> rows;
    for (std::size_t i = 0; i < scored.errors.size(); ++i) {
      const double expected = 1.5 * scored.cells[i] + 4 * std::sqrt(2 * scored.cells[i]);
      if ((blank && scored.energies[i] > 0) ||
          (scored.errors[i] > expected * usual && scored.cells[i] > 0))
        rows.push_back(static_cast<Index>(i));
    }
    return rows;
  }

  // Reservoir sampling, among the rows that have not been forgotten.
  void keep_sample(const MatrixView& rows) {
    for (Index i = 0; i < shape_of(rows).rows; ++i, ++m_.rows_seen) {
      if (m_.sample.size() < capacity_) {
        m_.sample.rows.push_back(kept_row(rows, i));
        continue;
      }
      const Index remembered = std::max<Index>(capacity_, std::llround(m_.total.rows) + i + 1);
      const Index place = Random(options_.seed + 1, m_.rows_seen).below(remembered);
      if (place < capacity_) m_.sample.rows[place] = kept_row(rows, i);
    }
  }

  void release_held() {
    m_.held = {};
    m_.of_held.reset();
  }

  void refit(bool young) {
    const std::optional<Posterior> fitted =
        fit_kept_rows(m_, young, shape_.single_precision, options_, poll_);
    require(fitted || m_.total.rows > 0, "Every cell of X is missing, so there is nothing to fit.");
    if (!fitted) return update(false);
    const double held_rows = m_.of_held ? m_.of_held->rows : 0.0;
    // Rows from before a save cannot be scored again. If they were fitted with too few factors,
    // which shows as more noise, their sums would bias the components: drop them once outnumbered.
    if (young && !m_.stand_ins.empty() && 2 * held_rows >= m_.total.rows &&
        square(m_.stand_in_noise / typical_noise(held_likelihood(*fitted))) > 1.5) {
      m_.stand_ins = {};
      return refit(young);
    }
    const OwnedMatrix held = matrix_of(m_.held, shape_.columns, shape_.single_precision);
    // Errors are compared in the data's units, as the working ones change.
    const auto misfit = [&](const Scored& scored) {
      return std::sqrt(std::max(total_of(scored.errors), 0.0) / m_.noise_variance()) *
             typical_noise(state().likelihood);
    };
    const double misfit_before = young ? 0.0 : misfit(score(held.view));
    const RunningModel before = m_;
    std::optional<Evidence> past;
    if (!young || !m_.stand_ins.empty()) {
      past = m_.of_held ? combined(1, m_.total, -1, *m_.of_held) : m_.total;
      // Rows of zeros say nothing of any factor.
      if (sum(past->energy) <= 1e-12 * sum(m_.total.energy)) past.reset();
    }

    const double rows = 1.0 * fitted->scores.mean.rows();
    const double cells =
        std::max(sum(m_.total.cells), rows * shape_.columns - fitted->data.n_missing);
    adopt(m_, *fitted, cells, options_);
    m_.converged = fitted->converged;
    m_.row_quantiles = fitted->row_quantiles;
    if (m_.stand_ins.empty()) m_.error_quantiles = fitted->likelihood->error_quantiles;
    // The refit's own scores and noise set the priors under which the held rows are scored.
    const Scored scored = score(held.view);
    const bool helped = young || square(misfit(scored) / misfit_before) < 0.7;
    if (young) m_.usual_error = usual_error(scored);
    const double weight = young && held_rows > 0 ? held_rows / m_.held.size() : 1.0;
    m_.of_held = combined(weight, scored.evidence, 0, scored.evidence);
    m_.total = past ? combined(1, translated(*past, before, m_), 1, *m_.of_held) : *m_.of_held;
    m_.squared_error *= std::max(sum(m_.total.cells), 1.0) / cells;
    update(false);
    // Only the shares of wild cells are free of the old units.
    if (!young && !before.recent.empty())
      m_.recent = stacked(before.recent.slice(0, 1), Matrix(2, shape_.columns));

    m_.suspects = 0;
    if (young && m_.sample.size() < capacity_) {
      m_.suspects_needed = 1 + m_.rows_seen / 10;
      return;
    }
    // Some rows fit badly under any factors. After a refit that did not help, wait much longer.
    m_.suspects_needed = helped ? kFewestSuspects : 8 * m_.suspects_needed;
    release_held();
  }

  // Outliers make it more than 1.
  double usual_error(const Scored& scored) const {
    std::vector<double> errors;
    for (std::size_t i = 0; i < scored.errors.size(); ++i) {
      if (scored.cells[i] > 0) errors.push_back(scored.errors[i] / scored.cells[i]);
    }
    return std::max(median(errors) / m_.noise_variance(), 1.0);
  }

  StreamMemory m_;
  const StreamSettings& options_;
  const Shape shape_;
  const bool floats_;
  const std::function<void()> poll_;
  const Index capacity_;
  double bound_ = 0.0;
};

// Fills in what was left open, and refuses what cannot work or cannot change.
void complete(StreamSettings& settings, const StreamPosterior& model, const Shape& shape) {
  check(settings, shape);
  const bool published = settings.update == StreamUpdate::posterior;
  if (!settings.noise) settings.noise = published ? NoiseFamily::gaussian : NoiseFamily::automatic;
  if (!settings.scale) settings.scale = published ? Scale::global : Scale::automatic;
  settings.threads = available_threads(settings.threads);
  if (settings.warm_up_by_size) {
    // A million cells keep the refits short.
    settings.warm_up = is_video(settings) ? first_frames(shape.columns)
                                          : std::clamp<Index>(1'000'000 / shape.columns, 50, 1000);
  }
  const std::optional<OutlierGrid>& grid = settings.outlier_grid;
  require(!grid || !grid->whole_matrix,
          "outlier_grid is 'matrix', but a stream has no end. Give the shape of each row's image.");
  if (const auto& memory = model.memory) {
    require(memory->columns() == shape.columns, "X has ", shape.columns,
            " features, but the stream has ", memory->columns(), ".");
    require(settings.n_components.value_or(model.n_components) == model.n_components,
            "n_components is ", settings.n_components.value_or(0), ", but the stream has ",
            model.n_components, ". Start a new stream to change it.");
    require(memory->nonnegative == settings.nonnegative &&
                memory->has_foreground() == is_video(settings) && !memory->grid == !grid,
            "The stream began with another kind of factors, outlier_grid or noise. Start a new "
            "stream to change them.");
  }
  RobustOptions of_grid;
  of_grid.outlier_grid = grid;
  of_grid.noise = *settings.noise;
  check(of_grid, shape);
}

}  // namespace

StreamPosterior learn_batch(const StreamPosterior& model, const MatrixView& batch,
                            StreamSettings settings, const Callbacks& callbacks) {
  check(batch);
  const Shape shape = shape_of(batch);
  complete(settings, model, shape);
  LocalExecutor executor(batch, settings.threads, callbacks.poll);
  DataSummary summary = profile_in_units(executor, Matrix(1, shape.columns, 1.0)).summary;

  Stream stream(model.memory ? *model.memory : StreamMemory{}, settings, shape, callbacks);
  stream.absorb(batch);
  StreamPosterior result = std::move(stream).result();
  if (!std::isfinite(sum(result.components.mean) + result.memory->noise_variance())) {
    throw std::runtime_error("The stream turned non-finite after row " +
                             std::to_string(model.data.n_samples) +
                             ". Look for extreme cells in this batch, which was not learned.");
  }
  summary.n_samples += model.data.n_samples;
  summary.n_missing += model.data.n_missing;
  result.data = summary;
  return result;
}

}  // namespace bayesmf::detail

namespace bayesmf {

StreamPosterior partial_fit(const StreamPosterior& model, const MatrixView& batch,
                            const StreamOptions& options, const Callbacks& callbacks) {
  detail::StreamSettings settings;
  static_cast<StreamOptions&>(settings) = options;
  return learn_batch(model, batch, settings, callbacks);
}

StreamPosterior robust_partial_fit(const StreamPosterior& model, const MatrixView& batch,
                                   const RobustStreamOptions& options, const Callbacks& callbacks) {
  detail::StreamSettings settings;
  static_cast<CommonOptions&>(settings) = options;
  settings.nonnegative = false;
  settings.noise = options.noise;
  settings.scale = options.scale;
  settings.outlier_grid = options.outlier_grid;
  settings.forgetting = options.forgetting.value_or(1.0);
  settings.fades = !options.forgetting;
  settings.warm_up = options.warm_up.value_or(1);
  settings.warm_up_by_size = !options.warm_up;
  return learn_batch(model, batch, settings, callbacks);
}

}  // namespace bayesmf
