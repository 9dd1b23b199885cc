// Freeing the rows and columns of a small matrix that have settled on a wrong peak.
#pragma once

#include <optional>

#include "model/state.hpp"

namespace bayesmf::detail {

// A column can only be restarted with all rows at hand, so this brings the matrix into one place,
// and does nothing for a large one. Its lines are long, and seldom go astray. Nothing if none
// moved.
std::optional<State> rescued(const Problem& problem, const State& state, std::uint32_t seed);

}  // namespace bayesmf::detail
