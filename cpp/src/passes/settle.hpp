// Rows under fixed columns and noise: the row step, repeated until each row has settled.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

// The reply has no sums. The request's `shared_gram` must be set.
Answer<SweepSums> answer(const RowBlock& block, const Settle& request);

}  // namespace bayesmf::detail
