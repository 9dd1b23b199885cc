// Choosing the family of the noise and the sides that have noise scales. See docs/noise.md.
#pragma once

#include <vector>

#include "methods/gaussian/select/cross_validation.hpp"

namespace bayesmf::detail {

struct NoiseSelection {
  NoiseModel model;
  Index rank = 0;                          // on the sample
  std::vector<NoiseCandidate> candidates;  // empty if the options left only one
};
BAYESMF_RECORD(NoiseSelection, s.model, s.rank, s.candidates)

NoiseSelection select_noise(const Problem& problem, BatchOptions options, Monitor& monitor);

}  // namespace bayesmf::detail
