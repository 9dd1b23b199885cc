#include "online/lighting.hpp"

#include <algorithm>
#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Medians along an axis of `length` cells that are `stride` apart, over up to a third of it either
// way. They keep straight edges and slopes, and remove what is under a third as long as the axis.
std::vector<double> running_medians(const std::vector<double>& values, Index length, Index stride) {
  constexpr Index kSamples = 8;  // on each side, which bounds the time
  std::vector<double> result(values.size()), near;
  for (Index j = 0; j < static_cast<Index>(values.size()); ++j) {
    const Index place = j / stride % length,
                reach = std::min({length / 3, place, length - 1 - place});
    near.clear();
    for (Index s = -kSamples; s <= kSamples; ++s) {
      const double value = values[j + s * reach / kSamples * stride];
      if (std::isfinite(value)) near.push_back(value);
    }
    result[j] = near.empty() ? kNaN : median(near);
  }
  return result;
}

}  // namespace

std::vector<double> added_light(const RunningModel& m, const double* background,
                                const double* residuals, const std::uint8_t* foreground) {
  const Index columns = m.columns(), width = m.grid->width;
  // Under this many cells, a shadow could pass for a light.
  const Index fewest = columns / 5;
  const Index wild = std::count(foreground, foreground + columns, 1);
  if (wild <= fewest) return {};

  // The share of the background's steps between neighbours that the frame takes the same way is 1
  // under a light, and a half on an object.
  double all = 0.0, same = 0.0;
  for (Index j = 1; j < columns; ++j) {
    const auto step = [&](const double* x) {
      return x[j] * m.units[j] - x[j - 1] * m.units[j - 1];
    };
    const double before = step(background), now = before + step(residuals);
    if (j % width == 0 || !foreground[j] || !foreground[j - 1] || std::isnan(now)) continue;
    all += std::abs(before), same += now / before > 0 ? std::abs(before) : 0.0;
  }
  if (same <= 0.75 * all) return {};

  // The gain is over the pixels' levels, since the factors may have taken up a part of it.
  const auto level = [&](Index j) { return m.components.mean(j, m.rank()); };
  std::vector<double> light(columns);
  for (Index j = 0; j < columns; ++j) light[j] = (background[j] + residuals[j]) / level(j) - 1;
  light = running_medians(running_medians(light, width, 1), m.grid->height, width);
  const double variance = m.noise_variance();
  Index lit = 0;  // cells that the gain explains within their noise and slack
  for (Index j = 0; j < columns; ++j) {
    const double change = light[j] * level(j);
    light[j] = std::isnan(change) ? 0.0 : level(j) + change - background[j];
    const double error = std::abs(residuals[j] - light[j]);
    lit += foreground[j] && square(error / 2) < variance + square(m.slack[j]);
    // A cell that is near the smooth light shows it more exactly.
    if (2 * error < std::min(std::abs(change), std::abs(level(j)))) light[j] = residuals[j];
  }
  return lit > std::max(fewest, wild / 2) ? light : std::vector<double>();
}

}  // namespace bayesmf::detail
