// The two fits of the rows that a stream holds.
#pragma once

#include "stream/scoring.hpp"

namespace bayesmf::detail {

// Starts the model afresh from a batch fit of them, which also chooses the noise.
void refit(StreamMemory& memory, const StreamCall& call);

// Adds the factors that they have beyond the model's, and scores them again. If there are none, it
// returns false and changes nothing. It fits only a few of the rows, which bounds its time.
// The run of `burst` held rows that fits worst has no say in the search.
bool add_factors(StreamMemory& memory, const StreamCall& call, Index burst = 0);

}  // namespace bayesmf::detail
