#include "online/neighbours.hpp"

#include <cmath>

namespace bayesmf::detail {
namespace {

// The sums of five lines, from line(-2) to line(2).
template <class Line>
void add_lines(const Line& line, Index size, std::uint8_t* __restrict sums) {
  const std::uint8_t *a = line(-2), *b = line(-1), *c = line(0), *d = line(1), *e = line(2);
  for (Index x = 0; x < size; ++x) sums[x] = std::uint8_t(a[x] + b[x] + c[x] + d[x] + e[x]);
}

}  // namespace

Neighbours::Neighbours(Index height, Index width)
    : labels(height * width),
      height_(height),
      width_(width),
      votes_(labels.size()),
      line_(width + 2 * kReach) {}

void Neighbours::label(const float* evidence) {
  constexpr int kRounds = 3;
  std::uint8_t* to = labels.data();
  for (Index p = 0, pixels = height_ * width_; p < pixels; ++p) to[p] = evidence[p] > 1;
  count_votes();
  const double strength = learned_strength();
  for (Index n = 0; n <= kOthers; ++n)
    limits_[n] = float(std::exp(strength * (1 - 2.0 * n / kOthers) / kPower));
  for (int round = 0; round < kRounds; ++round) {
    if (round > 0) count_votes();
    // Without any vote, not even its own, a pixel stays unlabelled.
    for_each_nonzero(votes_, [&](Index p) { to[p] = evidence[p] > limits_[votes_[p] -= to[p]]; });
  }
}

double Neighbours::probability(Index pixel, float evidence) const {
  const float ratio = limits_[votes_[pixel]] / evidence;
  return 1 / (1 + ratio * ratio * std::sqrt(ratio));
}

// Each pixel's own label counts too. Beyond the image's edge, the pixels on it are repeated.
void Neighbours::count_votes() {
  const Index width = width_;
  std::uint8_t* sums = line_.data() + kReach;
  for (Index y = 0; y < height_; ++y) {
    const auto line = [&](Index dy) {
      return labels.data() + std::clamp<Index>(y + dy, 0, height_ - 1) * width;
    };
    add_lines(line, width, sums);
    std::fill_n(sums - kReach, kReach, sums[0]);
    std::fill_n(sums + width, kReach, sums[width - 1]);
    add_lines([&](Index dx) { return sums + dx; }, width, votes_.data() + y * width);
  }
}

// A logistic regression by Newton's method, which from 0 rises to its maximum without overshooting.
double Neighbours::learned_strength() const {
  constexpr double kPriorPrecision = 0.1;  // only keeps it finite in an image without labels
  std::array<std::array<Index, 2>, kOthers + 1> counts{};  // by the others' votes, and by label
  auto unvoted = static_cast<Index>(votes_.size());
  for_each_nonzero(votes_, [&](Index p) { ++counts[votes_[p] - labels[p]][labels[p]], --unvoted; });
  counts[0][0] += unvoted;
  double strength = 0.0;
  for (double step = 1.0; step > 0.01; strength += step) {
    double slope = -kPriorPrecision * strength, curvature = kPriorPrecision;
    for (Index n = 0; n <= kOthers; ++n) {
      const double lean = 2.0 * n / kOthers - 1, chance = 1 / (1 + std::exp(-strength * lean));
      const double pixels = 1.0 * counts[n][0] + counts[n][1];
      slope += lean * (counts[n][1] - pixels * chance);
      curvature += square(lean) * pixels * chance * (1 - chance);
    }
    step = std::max(slope / curvature, 0.0);
  }
  return strength;
}

}  // namespace bayesmf::detail
