// Changing the rank of a fit to counts. The results are point estimates, still to be fitted.
#pragma once

#include "methods/gamma/state.hpp"

namespace bayesmf::detail {

// The known components and `learned` random ones.
CountState first_state(const CountProblem& problem, Index learned, std::uint64_t seed);

// Without the learned component that the others can best stand in for, which take over its counts.
// That is only an estimate, so there is a `second_choice`: of the rest, the one with the fewest
// counts.
CountState shrunk(const CountProblem& problem, const CountState& state, const Inspection& found,
                  bool second_choice = false);

}  // namespace bayesmf::detail
