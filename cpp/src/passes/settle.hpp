// Rows under fixed columns and noise: the row step, repeated until each row has settled.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

// Makes the listed cells missing, in a copy of the block's values.
void leave_out(const Matrix& wild, RowBlock& block, CellModel& model);

// The request's `shared_gram` must be set.
Answer<SweepSums> answer(const RowBlock& block, const Settle& request);

}  // namespace bayesmf::detail
