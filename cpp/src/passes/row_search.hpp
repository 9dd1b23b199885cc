// Helping rows find the narrow peak of a noise mixture, with the columns and the noise held fixed.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

// Repeats a cellwise sweep under noise that is blurred by the variance `blur`, and then by
// less and less. Returns the rows.
Handle anneal(const RowBlock& block, Sweep sweep, double blur);

// Whether many cells are nearly exact while others are far off. A row's bound then has many local
// peaks, and a row that settles on a wrong one stays there.
bool has_local_peaks(const Matrix& terms, Index order);

// Restarts the rows that have too few nearly exact cells (the worst `most` of them) from many
// nearby points, and keeps for each the best. A row's fate depends on no other row, unless `most`
// binds. Returns whether any moved.
bool restart_stuck_rows(const RowBlock& block, Sweep sweep, Factor& rows, Index most,
                        std::uint32_t seed);

}  // namespace bayesmf::detail
