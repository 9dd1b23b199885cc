// The passes that look at the cells and change nothing.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

Statistics sum_columns(const RowBlock& block, const Pass& pass);

// Lists each cell by its row's and its column's place among the chosen ones, with its value and its
// side values.
Statistics gather(const RowBlock& block, const Pass& pass);

// Lists every `spacing`-th observed cell of each row, from a start keyed by the seed and the row.
Statistics sample_residuals(const RowBlock& block, const Pass& pass, const Factor& rows);

}  // namespace bayesmf::detail
