// Changing the rank of a fit to counts. Both changes leave point estimates, to be refitted.
#pragma once

#include "fit/counts/state.hpp"

namespace bayesmf::detail {

// The known components and `learned` random ones.
CountState first_state(const CountProblem& problem, Index learned, std::uint64_t seed);

// With random components added, up to this rank.
CountState grown(const CountProblem& problem, const CountState& state, Index rank,
                 std::uint64_t seed);

// Without the learned component that the others can best stand in for, which take over its counts.
CountState shrunk(const CountProblem& problem, const CountState& state, const Matrix& row_gram);

}  // namespace bayesmf::detail
