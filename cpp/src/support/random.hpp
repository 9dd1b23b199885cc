// Random numbers that are the same on every platform, which <random>'s distributions are not.
#pragma once

#include <cstdint>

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

}  // namespace bayesmf::detail
