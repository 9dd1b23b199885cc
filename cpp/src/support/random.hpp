// Random numbers that are the same on every platform, which <random>'s distributions are not.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

// SplitMix64. A stream is keyed by a seed and a purpose (or a row), so that it does not depend on
// what was drawn elsewhere, nor on how rows are split into blocks.
class Random {
 public:
  Random(std::uint64_t seed, std::uint64_t key) : state_(mix(mix(seed + kStep) + key)) {}

  double uniform() { return static_cast<double>(mix(state_ += kStep) >> 11) * 0x1p-53; }
  Index below(Index n) { return static_cast<Index>(uniform() * static_cast<double>(n)); }

 private:
  static constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;
  static std::uint64_t mix(std::uint64_t z) {
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
    z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
    return z ^ (z >> 31);
  }
  std::uint64_t state_;
};

// `count` of the numbers below n, in increasing order, one from each of `count` equal strata.
inline std::vector<Index> stratified(Index n, Index count, Random& random) {
  const auto edge = [&](Index c) { return static_cast<Index>(1.0 * n * c / count); };
  std::vector<Index> chosen(count);
  for (Index c = 0; c < count; ++c) chosen[c] = edge(c) + random.below(edge(c + 1) - edge(c));
  return chosen;
}

// Puts `wanted` among the sorted `chosen`, instead of a neighbour, and returns its place.
inline Index include(std::vector<Index>& chosen, Index wanted) {
  const auto place =
      std::min(std::lower_bound(chosen.begin(), chosen.end(), wanted), chosen.end() - 1);
  *place = wanted;
  return place - chosen.begin();
}

}  // namespace bayesmf::detail
