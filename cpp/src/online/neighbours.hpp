// A Markov random field over the labels of an image, whose strength is learned from that image.
//
// A pixel's prior log odds run from -strength to strength, as none or all of the other pixels in
// the 5 x 5 window about it are labelled. The strength is the one under which the labels that the
// pixels get on their own best predict each other (Besag's pseudo-likelihood). It is about 6 for
// cars and people, and near 0 if half of the pixels are labelled at random.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <vector>

#include "support/numbers.hpp"

namespace bayesmf::detail {

class Neighbours {
 public:
  // Of a pixel with this evidence, the odds on its own are evidence^kPower.
  static constexpr double kPower = 2.5;

  Neighbours(Index height, Index width);

  void label(const float* evidence);
  // After that.
  double probability(Index pixel, float evidence) const;

  std::vector<std::uint8_t> labels;

 private:
  static constexpr Index kReach = 2, kOthers = (2 * kReach + 1) * (2 * kReach + 1) - 1;

  void count_votes();
  double learned_strength() const;

  const Index height_, width_;
  std::vector<std::uint8_t> votes_, line_;
  std::array<float, kOthers + 1> limits_;  // the evidence at even odds, for each number of votes
};

// Calls visit(place) for each byte that is not 0. Most are, and are passed over eight at a time.
template <class Visit>
void for_each_nonzero(const std::vector<std::uint8_t>& bytes, const Visit& visit) {
  const std::size_t size = bytes.size();
  for (std::size_t first = 0; first < size; first += sizeof(std::uint64_t)) {
    const std::size_t end = std::min(first + sizeof(std::uint64_t), size);
    std::uint64_t any = 1;
    if (end < size) std::memcpy(&any, &bytes[first], sizeof any);
    for (std::size_t place = first; any && place < end; ++place) {
      if (bytes[place]) visit(static_cast<Index>(place));
    }
  }
}

}  // namespace bayesmf::detail
