// Changing the rank of a fit to counts. The results are point estimates, still to be fitted.
#pragma once

#include "fit/counts/state.hpp"

namespace bayesmf::detail {

// The known components and `learned` random ones.
CountState first_state(const CountProblem& problem, Index learned, std::uint64_t seed);

// Without the learned component that the others can best stand in for, which take over its counts.
// `passed_over` such components are spared first.
CountState shrunk(const CountProblem& problem, const CountState& state, const Matrix& row_gram,
                  Index passed_over = 0);

}  // namespace bayesmf::detail
