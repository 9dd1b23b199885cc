// The local step: cell weights, then row posteriors, then the block's statistics.
#pragma once

#include "passes/executor.hpp"
#include "passes/grid.hpp"

namespace bayesmf::detail {

// Runs a sweep, which updates `rows` in place, or a probe. `grid` may be null.
Statistics sweep(const RowBlock& block, const Pass& pass, Factor& rows, Grid* grid);

}  // namespace bayesmf::detail
