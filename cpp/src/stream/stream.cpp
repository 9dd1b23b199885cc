// Each batch gets the screen and the row step, and its sums update the columns. Batch fits of the
// first rows find the factors, and rows that fit badly add to them later. A video has its own
// steps.
#include "bayesmf/stream.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>

#include "model/checks.hpp"
#include "online/background.hpp"
#include "online/changes.hpp"
#include "online/foreground.hpp"
#include "result/stored.hpp"
#include "result/summary.hpp"
#include "stream/cone.hpp"
#include "stream/refit.hpp"
#include "stream/scoring.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kRowsAtOnce = 1000;
constexpr Index kShortestWarmUp = 20;
// New factors are sought in so many held rows: with the most, or else whenever they have doubled.
constexpr Index kFewestSuspects = 8, kMostSuspects = 64;

// Where rows fade, the number over which the weight of one falls by a factor e. With four for each
// column, the loadings add at most an eighth to the squared error that the scores have anyway.
// With 500, fewer spikes were found in real sensors.
double rows_remembered(Index columns) { return std::max(1000.0, 4.0 * columns); }

bool is_video(const StreamSettings& settings) {
  return separates_foreground(settings.outlier_grid, *settings.noise, *settings.scale,
                              settings.screen);
}

// At most `most` of these, evenly spread.
std::vector<Index> some_of(const std::vector<Index>& all, Index most, Random random) {
  const auto size = static_cast<Index>(all.size());
  std::vector<Index> some = stratified(size, std::clamp<Index>(most, 0, size), random);
  for (Index& place : some) place = all[place];
  return some;
}

std::vector<Index> all_but(const std::vector<Index>& sorted, Range range) {
  std::vector<Index> rest;
  for (Index i = range.begin; i < range.end; ++i) {
    if (!std::binary_search(sorted.begin(), sorted.end(), i)) rest.push_back(i);
  }
  return rest;
}

class Stream {
 public:
  Stream(StreamMemory memory, const StreamSettings& options, const Shape& shape,
         const Callbacks& callbacks)
      : m_(std::move(memory)),
        options_(options),
        shape_(shape),
        call_{options, shape.single_precision, callbacks.poll},
        warm_up_(std::max({options.warm_up, options.n_components.value_or(0), kShortestWarmUp})) {
    m_.nonnegative = options.nonnegative;
    m_.screens = screens(options.screen, *options.noise);
    m_.grid = options.outlier_grid;
    if (m_.rows_seen == 0) m_.units = Matrix(1, shape.columns, 1.0);
  }

  void absorb(const MatrixView& batch) {
    if (is_video(options_)) return absorb_frames(batch);
    fade(options_.forgetting);
    // Rows of zeros have told nothing, not even a unit.
    if (m_.rows_seen > 0 && sum(m_.total.energy) == 0) release_held(1), m_.warm_rows = 0;
    // Of a large batch the warm-up takes its rows from all over.
    std::vector<Index> early;
    for (Index i = 0; i < shape_.rows && is_young(); ++i) {
      if (count_observed(batch, i) > 0) early.push_back(i);
    }
    require(m_.rows_seen > 0 || !early.empty(),
            "Every cell of X is missing, so there is nothing to fit.");
    early = some_of(early, warm_up_ - m_.warm_rows, random());
    if (!early.empty()) warm_up(select_rows(batch, early).view);
    for (Index first = 0; first < shape_.rows; first += kRowsAtOnce) {
      const Range range{first, std::min(shape_.rows, first + kRowsAtOnce)};
      const std::vector<Index> rest = all_but(early, range);
      if (rest.empty()) continue;
      if (options_.fades) fade(std::exp(-1.0 * rest.size() / rows_remembered(shape_.columns)));
      absorb_rows(early.empty() ? slice(batch, range) : select_rows(batch, rest).view);
    }
    m_.rows_seen += shape_.rows;
  }

  StreamPosterior result() && {
    State now = state_of(m_, options_);
    // The factors are orthogonal, so this loses little, and spares rank^2 numbers for each pixel.
    if (m_.has_foreground()) now.columns = with_variances_only(now.columns);
    const Index rank = options_.n_components.value_or(now.rank);
    StreamPosterior posterior{summarize(now, rank, options_.threads).posterior, nullptr};
    for (Index j = 0; j < m_.origins.size(); ++j)
      posterior.components.mean(j, rank) += m_.origins[j];
    posterior.lower_bounds = {bound_};
    posterior.converged = m_.converged;
    posterior.row_quantiles = m_.row_quantiles;
    posterior.likelihood->error_quantiles = m_.error_quantiles;
    posterior.memory = std::make_shared<StreamMemory>(std::move(m_));
    return posterior;
  }

 private:
  Random random() const { return Random(options_.seed, m_.rows_seen); }
  bool is_young() const { return m_.warm_rows < warm_up_; }
  // For a new pattern to last. The spare factors of a given non-negative rank would drift
  // meanwhile.
  bool waits() const { return !m_.nonnegative || !options_.n_components; }
  Scored score(const MatrixView& rows) const { return score_rows(m_, rows, call_); }

  // For rows that the model has not seen.
  Scored score_anew(const MatrixView& rows) {
    const Scored scored = score(rows);
    return widen_cone(m_, rows, scored, options_) ? score(rows) : scored;
  }

  void fade(double keep) {
    if (keep != 1 && m_.rows_seen > 0) forget(m_, keep, options_);
  }

  // At its start, and at a new scene, a video holds its frames, and starts again from their median
  // whenever they have grown by a fifth. In between, and afterwards, a few are learned at a time.
  void absorb_frames(const MatrixView& batch) {
    fade(options_.forgetting);
    for (Index first = 0, count = 0; first < shape_.rows; first += count, m_.rows_seen += count) {
      if (call_.poll) call_.poll();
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

  // The rows are all held, and fitted afresh whenever they have grown by a quarter. If more than a
  // few were lost by a save, their sums must stay, and so the model can only grow.
  void warm_up(const MatrixView& rows) {
    const Index count = shape_of(rows).rows, lost = m_.warm_rows - m_.held.size();
    std::optional<Scored> scored;
    if (m_.total.rows > 0) {
      scored = score_anew(rows);
      // Do not wait for the next fit, as the stream may be saved before it.
      if (static_cast<Index>(badly_fitted(*scored).size()) >= kFewestSuspects)
        m_.suspects_needed = 1;
      add_rows(m_, *scored, options_);
      add_to_held(scored->evidence);
    }
    for (Index i = 0; i < count; ++i) m_.held.rows.push_back(kept_row(rows, i));
    m_.warm_rows += count, m_.suspects += count;
    const bool afresh = lost < kShortestWarmUp && m_.held.size() >= 2 * lost;
    const bool due = (m_.suspects >= m_.suspects_needed || !is_young()) &&
                     (afresh || m_.held.size() >= kFewestSuspects);
    if (due && afresh) {
      refit(m_, call_);
      m_.warm_rows = m_.held.size();
    } else if (!due || !add_factors(m_, call_)) {
      learn(*scored);
    }
    bound_ += scored ? scored->bound : score(rows).bound;
    if (due) m_.suspects = 0, m_.suspects_needed = 1 + m_.warm_rows / 4;
    if (!is_young()) release_held(kFewestSuspects);
  }

  void absorb_rows(const MatrixView& rows) {
    const Index count = shape_of(rows).rows;
    Scored scored = score_anew(rows);
    const std::vector<Index> strange = strange_rows(scored),
                             suspects = some_of(badly_fitted(scored),
                                                kMostSuspects - m_.held.size(), random());
    if (!strange.empty()) sum_only(rows, all_but(strange, {0, count}), scored);
    if (!suspects.empty()) {
      const bool all = static_cast<Index>(suspects.size()) == count;
      Scored own = all ? scored : score(select_rows(rows, suspects).view);
      std::vector<Index> sound;
      std::set_difference(suspects.begin(), suspects.end(), strange.begin(), strange.end(),
                          std::back_inserter(sound));
      if (!strange.empty()) sum_only(rows, sound, own);
      add_to_held(own.evidence);
      for (const Index i : suspects) m_.held.rows.push_back(kept_row(rows, i));
      m_.suspects += static_cast<Index>(suspects.size());
      if (grows(own)) {
        bound_ += own.bound;
        if (!all) absorb_rows(select_rows(rows, all_but(suspects, {0, count})).view);
        return;
      }
    }
    add_rows(m_, scored, options_);
    learn(scored);
    bound_ += scored.bound;
  }

  // Rows with over a third of their cells wild, which stay out of the sums unless a factor is found
  // for them. There are none once such rows have lasted, as the model must then follow them.
  std::vector<Index> strange_rows(const Scored& scored) const {
    std::vector<double> wild(scored.cells.size());
    for (const WildCell& cell : scored.wild) ++wild[cell.row];
    std::vector<Index> rows;
    for (std::size_t i = 0; i < wild.size(); ++i) {
      if (3 * wild[i] > scored.cells[i]) rows.push_back(static_cast<Index>(i));
    }
    const bool lasted = static_cast<Index>(rows.size()) > kMostSuspects ||
                        (!m_.recent.empty() && 3 * sum(m_.recent.slice(0, 1)) > m_.columns());
    return waits() && !lasted ? rows : std::vector<Index>();
  }

  // Leaves in `scored` the sums of only these of the rows.
  void sum_only(const MatrixView& rows, const std::vector<Index>& kept, Scored& scored) const {
    Scored part;
    if (!kept.empty()) part = score(select_rows(rows, kept).view);
    scored.evidence =
        kept.empty() ? combined(0, scored.evidence, 0, scored.evidence) : part.evidence;
    scored.noise_sums = part.noise_sums;
  }

  // Seeks new factors if that is due. With any, the held rows are learned, `newest` among them.
  bool grows(const Scored& newest) {
    if (m_.suspects < m_.suspects_needed || m_.held.size() < kFewestSuspects) return false;
    // What shows only in a run of half the rows is a burst, and no factor.
    if (waits() && m_.suspects < kMostSuspects) return false;
    const Index burst = waits() ? std::max<Index>(m_.held.size() - kMostSuspects / 2, 0) : 0;
    StreamMemory grown = m_;
    add_rows(grown, newest, options_);
    const bool found = add_factors(grown, call_, burst);
    if (found) m_ = std::move(grown), m_.watchful = true;
    m_.suspects_needed = std::min(2 * m_.suspects, kMostSuspects);
    // Some rows fit badly under any factors. After a search in vain, wait longer.
    if (!m_.watchful || m_.suspects >= kMostSuspects)
      release_held(m_.watchful ? kFewestSuspects : kMostSuspects);
    return found;
  }

  // Updates the columns, once these rows have been added to the sums.
  void learn(const Scored& scored) {
    bool changed = (m_.screens || m_.mixture) && follow_wild_columns(m_, scored, options_);
    // While every row is held, the next fit would undo this.
    const bool holds_all = is_young() && m_.held.size() == m_.warm_rows;
    const bool published = options_.update == StreamUpdate::posterior;
    changed |= !changed && !holds_all && !published && renew_stale_columns(m_, scored, options_);
    // The wider noise of a changed column may hide a factor.
    if (changed && !holds_all) release_held(kMostSuspects), m_.watchful = true;
    update_columns(m_, options_, call_.rounding(), !is_young() && !options_.n_components,
                   published ? &scored.evidence : nullptr);
  }

  // Rows whose error is half as large again as is usual, beyond chance. Without any non-negative
  // factors the noise may have swallowed the signal, so then every row may show one.
  std::vector<Index> badly_fitted(const Scored& scored) const {
    const double usual = m_.usual_error * m_.noise_variance();
    std::vector<Index> rows;
    for (std::size_t i = 0; i < scored.errors.size(); ++i) {
      const double expected = 1.5 * scored.cells[i] + 4 * std::sqrt(2 * scored.cells[i]);
      if (scored.cells[i] > 0 &&
          (m_.watchful || m_.order() == 0 || scored.errors[i] > expected * usual))
        rows.push_back(static_cast<Index>(i));
    }
    return rows;
  }

  void add_to_held(const Evidence& more) {
    m_.of_held = m_.of_held ? combined(1, *m_.of_held, 1, more) : more;
  }

  void release_held(Index suspects_needed) {
    m_.held = {};
    m_.of_held.reset();
    m_.suspects = 0, m_.suspects_needed = suspects_needed, m_.watchful = false;
  }

  StreamMemory m_;
  const StreamSettings& options_;
  const Shape shape_;
  const StreamCall call_;
  const Index warm_up_;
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
    // A million cells keep the warm-up's fits short.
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

void check(const StreamMemory& m) {
  check(static_cast<const RunningModel&>(m));
  require(m.frames.columns() == (m.frames.rows() == 0 ? 0 : m.columns()) && m.rows_seen >= 0 &&
              m.warm_rows >= 0 && (m.row_quantiles.empty() || m.row_quantiles.size() == 3),
          "The stream's arrays do not fit together.");
  check(m.held, m.columns());
}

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
