#include "online/background.hpp"

#include <algorithm>
#include <cmath>

#include "online/changes.hpp"
#include "online/foreground.hpp"
#include "online/lighting.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kMemory = 300;  // frames, over which the weight of one falls by a factor e

// Exposure, clouds and soft shadows change whole regions by more than their noise, but by less than
// objects do. So every pixel is allowed this share of the background's contrast, the deviation of
// its levels, as a further deviation. At 0.1, the masks' F-measure on those clips is 0.1 lower.
constexpr double kSlack = 0.15;

void set_slack(RunningModel& m) {
  // In the first column's unit, so that no square overflows.
  std::vector<double> levels(m.columns());
  for (Index j = 0; j < m.columns(); ++j)
    levels[j] = m.components.mean(j, m.rank()) * m.units[j] / m.units[0];
  const double middle = mean(levels);
  for (double& level : levels) level = square(level - middle);
  m.slack = scaled(inverses(m.units), kSlack * std::sqrt(mean(levels)) * m.units[0]);
}

// A model of rank 0: each pixel's median, and its spread together with the typical one.
RunningModel median_frame(const Matrix& frames, const OutlierGrid& grid) {
  const Index columns = frames.columns();
  std::vector<double> levels(columns, kNaN), spreads(columns), seen, values;
  for (Index j = 0; j < columns; ++j) {
    values.clear();
    for (Index i = 0; i < frames.rows(); ++i) {
      if (!std::isnan(frames(i, j))) values.push_back(frames(i, j));
    }
    if (values.empty()) continue;
    seen.push_back(levels[j] = median(values));
    for (double& value : values) value = std::abs(value - levels[j]);
    spreads[j] = kDeviationsInMedian * median(values);
  }
  require(!seen.empty(), "Every cell of X is missing, so there is nothing to fit.");
  const double middle = median(seen), range = quantile(seen, 0.99) - quantile(seen, 0.01);
  // Frames that are all alike get a noise from their range, or else from their level.
  double typical = std::max({median(values = spreads), 1e-2 * range, 1e-6 * std::abs(middle)});
  if (typical == 0) typical = 1.0;

  RunningModel m;
  m.nonnegative = false;
  m.screens = m.column_scales = true;
  m.grid = grid;
  m.score_unit = std::sqrt(typical);
  m.units = Matrix(1, columns);
  m.components = {Matrix(columns, 1), Matrix(1, 1), Covariance::full};
  for (Index j = 0; j < columns; ++j) {
    m.units[j] = std::hypot(spreads[j], typical);
    m.components.mean[j] = (std::isnan(levels[j]) ? middle : levels[j]) / m.units[j];
  }
  m.floors = inverses(m.units);
  for (Index j = 0; j < columns; ++j) m.floors[j] = square(1e-4 * typical * m.floors[j]);
  m.squared_error = m.total.rows = 1.0;
  m.total.cells = Matrix(1, columns);
  m.total.scores = FactorSums(1);
  set_slack(m);
  return m;
}

Index most_factors(const StreamOptions& options) {
  return options.n_components.value_or(options.max_components.value_or(kBackgroundRank));
}

void drop_weakest_factor(RunningModel& m) {
  std::vector<Index> kept = all_of(m.rank());
  kept.erase(std::min_element(kept.begin(), kept.end(), [&](Index a, Index b) {
    return m.total.scores.second(a) < m.total.scores.second(b);
  }));
  keep_factors(m, kept);
}

// Adds factors for the directions of the residuals that stand out of the noise, whose eigenvalues
// end at (sqrt(rows) + sqrt(columns))^2 times its variance. They must also stand out of the slack,
// which a codec's errors do not. Weaker directions wait for the stronger ones, as they may be
// objects that the noise is still too wide to expose.
void grow(RunningModel& m, const Matrix& residuals, Factor& scores, const StreamOptions& options) {
  const Index rows = residuals.rows(), rank = m.rank();
  const Index room = most_factors(options) - rank;
  if (room <= 0) return;
  const Decomposition found =
      symmetric_eigenvalues(product_transposed(residuals, residuals, options.threads));
  const double variance = std::max(m.noise_variance(), dot(m.slack, m.slack) / m.columns());
  const double edge = variance * square(std::sqrt(rows) + std::sqrt(m.columns()));
  Index more = 0;
  while (more < std::min(room, rows) &&
         found.values[more] > std::max(1.2 * edge, found.values[0] / 4))
    ++more;
  if (more == 0) return;

  std::vector<Index> places = all_of(rank + 1);
  places.insert(places.begin() + rank, more, -1);
  const Matrix map = selection(rank + 1, places);
  if (!m.total.rhs.empty()) m.total = mapped(m.total, map);
  m.components = mapped(m.components, map, options.threads);
  scores = mapped(scores, map, 1);
  const Matrix directions = columns_of(found.left, 0, more),
               loadings = inner_products(residuals, directions, options.threads);
  for (Index k = 0; k < more; ++k) {
    // Scores and loadings of one mean square, as their shared prior expects.
    const double size = std::pow(found.values[k] * rows / m.columns(), 0.25);
    for (Index i = 0; i < rows; ++i) {
      scores.mean(i, rank + k) = size * directions(i, k);
      scores.covariance(i, packed(rank + k, rank + k)) =
          m.noise_variance() * square(size) / found.values[k];
    }
    for (Index j = 0; j < m.columns(); ++j) m.components.mean(j, rank + k) = loadings(j, k) / size;
  }
}

// An object that was not found widens the noise of the pixels that it crosses, and so goes on
// hiding. This narrows any noise above the typical pixel's to what its median residual shows.
void expose_objects(RunningModel& m, const Matrix& frames, const StreamOptions& options) {
  const Matrix residuals =
      separate(state_of(m, options), view_of(frames), true, options.threads).residuals;
  std::vector<double> sizes(m.units.data(), m.units.data() + m.columns());
  const double typical = median(sizes), deviation = std::sqrt(m.noise_variance());
  m.units = m.units.clone(), m.floors = m.floors.clone();
  m.components.mean = m.components.mean.clone();
  for (Index j = 0; j < m.columns(); ++j) {
    if (m.units[j] < 1.5 * typical) continue;
    sizes.clear();
    for (Index i = 0; i < residuals.rows(); ++i) {
      if (!std::isnan(residuals(i, j))) sizes.push_back(std::abs(residuals(i, j)));
    }
    const double share =
        std::clamp(kDeviationsInMedian * median(sizes) / deviation, typical / m.units[j], 1.0);
    m.units[j] *= share, m.floors[j] /= square(share);
    for (Index k = 0; k < m.order(); ++k) m.components.mean(j, k) /= share;
  }
  set_slack(m);
}

// The row step, and any growth. `cleaned` gets the frames without their foreground.
Scored score_frames(RunningModel& m, const Matrix& frames, Matrix& cleaned,
                    const StreamOptions& options) {
  const Index rows = frames.rows(), columns = m.columns();
  Separated found = separate(state_of(m, options), view_of(frames), true, options.threads);
  Matrix values = product_transposed(found.scores.mean, m.components.mean, options.threads);
  // A light in the last frame is learned with it, and so becomes a factor.
  const Index last = (rows - 1) * columns;
  const std::vector<double> light =
      added_light(m, values.row(rows - 1), found.residuals.row(rows - 1), &found.foreground[last]);
  if (!light.empty() && m.rank() >= std::max<Index>(most_factors(options), 1)) {
    drop_weakest_factor(m);
    return score_frames(m, frames, cleaned, options);
  }
  Scored scored;
  Evidence& e = scored.evidence;
  e.energy = Matrix(1, columns), e.cells = Matrix(1, columns), scored.observed = Matrix(1, columns);
  double error = 0.0;
  for (Index i = 0, c = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j, ++c) {
      double& residual = found.residuals[c];
      const bool observed = residual == residual, wild = observed && found.foreground[c];
      if (wild) scored.wild.push_back({i, j, residual});
      if (wild || !observed) residual = c < last || light.empty() ? 0.0 : light[j];
      if (wild) cleaned[c] = (values[c] + residual) * m.units[j];
      scored.observed[j] += observed, e.cells[j] += observed && !wild;
      e.energy[j] += square(values[c] += residual);
      error += observed && !wild ? square(residual) : 0.0;
    }
  }
  const double variance = m.noise_variance();
  scored.bound = -(error / variance + square(kWildLimit) * scored.wild.size() +
                   sum(scored.observed) * (kLogTwoPi + std::log(variance))) /
                 2;
  for (Index j = 0; j < columns; ++j) scored.bound -= scored.observed[j] * std::log(m.units[j]);

  grow(m, found.residuals, found.scores, options);
  e.scores = sums_of(found.scores, 1);
  e.gram = pack_symmetric(e.scores.second());
  e.rhs = inner_products(values, found.scores.mean, options.threads);
  e.rows = static_cast<double>(rows);
  return scored;
}

}  // namespace

Index first_frames(Index columns) { return std::clamp<Index>((1 << 24) / columns, 10, 50); }

Matrix dense_frames(const MatrixView& X) {
  Matrix frames(shape_of(X).rows, shape_of(X).columns, kNaN);
  for (Index i = 0; i < frames.rows(); ++i)
    for_each_observed(X, i, [to = frames.row(i)](Index j, double x) { to[j] = x; });
  return frames;
}

double begin_background(RunningModel& m, Matrix& frames, const OutlierGrid& grid,
                        const StreamOptions& options) {
  m = median_frame(frames, grid);
  // The noise and the slack together, at a typical pixel, as a logarithm.
  const auto limit = [&] {
    double total = 0.0;
    for (Index j = 0; j < m.columns(); ++j)
      total += std::log(m.units[j] * std::hypot(1.0, m.slack[j]));
    return total / m.columns();
  };
  // Each pass takes more of the background out of the noise, which exposes fainter objects.
  constexpr int kMostPasses = 12;
  for (int pass = 1;; ++pass) {
    const double before = limit();
    if (pass > 1) expose_objects(m, frames, options);
    Matrix cleaned = frames.clone();
    const Scored scored = score_frames(m, frames, cleaned, options);
    m.total = scored.evidence;
    m.squared_error = std::max(sum(m.total.cells), 1.0);
    update_columns(m, options, rounding_of(false), true);
    set_slack(m);
    if (pass == 1 || (pass < kMostPasses && limit() < before - 0.05)) continue;
    frames = cleaned;
    return scored.bound;
  }
}

double learn_background(RunningModel& m, Matrix& frames, bool fades, const StreamOptions& options) {
  // Once a third of all recent cells were foreground, it is a new scene. That takes 20 to 30
  // frames after a cut, or after a light that the factors explain in part.
  if (!m.recent.empty() && 3 * sum(m.recent.slice(0, 1)) > m.columns())
    return begin_background(m, frames, OutlierGrid(*m.grid), options);
  if (fades) forget(m, std::exp(-frames.rows() / kMemory), options);
  const Scored scored = score_frames(m, frames, frames, options);
  add_rows(m, scored, options);
  update_columns(m, options, rounding_of(false), true);
  // A change of most of the picture is no object, but a light or a cut, and need not wait so long.
  follow_wild_columns(m, scored, options, 2 * scored.wild.size() > sum(scored.observed) ? 4 : 1);
  set_slack(m);
  return scored.bound;
}

}  // namespace bayesmf::detail
