#include "noise/density.hpp"

#include <algorithm>
#include <cmath>

#include "support/numbers.hpp"

namespace bayesmf::detail {
namespace {

double mean_square(const NoiseComponent& c) { return square(c.mean) + square(c.deviation); }

}  // namespace

std::vector<NoiseComponent> described(const Mixture& mixture, double unit) {
  double cells = 0.0;
  for (const Component& c : mixture.components) cells += c.tally.count;
  std::vector<NoiseComponent> result;
  for (const Component& c : mixture.components) {
    result.push_back({c.kind, c.tally.count / cells, c.mean, c.deviation, c.asymmetry, false});
  }
  std::sort(result.begin(), result.end(),
            [](const auto& a, const auto& b) { return mean_square(a) < mean_square(b); });
  // The bulk is the narrow half of the cells, and all that is less than three times as wide.
  double share = 0.0, limit = kInfinity;
  for (NoiseComponent& c : result) {
    c.outlier = mean_square(c) > limit;
    if (share < 0.5) limit = 9 * mean_square(c);
    share += c.weight;
    if (share < 0.5) limit = kInfinity;
    c.mean *= unit;
    c.deviation *= unit;
  }
  return result;
}

double bulk_variance(const std::vector<NoiseComponent>& components) {
  double weight = 0.0, total = 0.0;
  for (const NoiseComponent& c : components) {
    if (c.outlier) continue;
    weight += c.weight;
    total += c.weight * mean_square(c);
  }
  return total / weight;
}

double log_density(const NoiseComponent& c, double residual, double variance) {
  if (c.kind != NoiseKind::asymmetric_laplace) {
    const double spread = square(c.deviation) + variance;
    return std::log(c.weight) -
           (kLogTwoPi + std::log(spread) + square(residual - c.mean) / spread) / 2;
  }
  // Each side falls off over its own length, and the blur lengthens both.
  const double tau = c.asymmetry, length = c.deviation / std::hypot(tau, 1 - tau);
  const double right = std::sqrt(square((1 - tau) * length) + variance / 2);
  const double left = std::sqrt(square(tau * length) + variance / 2);
  return std::log(c.weight / (left + right)) - (residual > 0 ? residual / right : -residual / left);
}

}  // namespace bayesmf::detail
