// Choosing the noise: candidates race on a sample, held-out cells veto, and the bound decides.
#pragma once

#include <vector>

#include "fit/loop.hpp"

namespace bayesmf::detail {

struct Choice {
  NoiseRecipe recipe;
  std::vector<NoiseCandidate> candidates;  // empty if the options left only one
};
BAYESMF_RECORD(Choice, s.recipe, s.candidates)

Choice choose_noise(const Problem& problem, const BatchOptions& options, Monitor& monitor);

}  // namespace bayesmf::detail
