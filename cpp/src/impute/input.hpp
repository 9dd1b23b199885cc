// From the caller's table to the imputer's rows, and refusals of what cannot work.
#pragma once

#include "data/censoring.hpp"
#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// That X is dense and finite, and that its side data can be used. Returns the number of observed
// cells in each column.
std::vector<Index> check_table(const MatrixView& X, const SideData& sides);

// That the model's arrays fit together, so that using it reads nothing out of bounds.
void check(const Imputer& model);

// Each censored cell becomes a hole with a bound.
Cells cells_of(const Observations& X, const Censoring& censoring);
Cells rows_of(const Cells& cells, const std::vector<Index>& rows);
std::vector<Index> indices(Range range);

// How many rows a thread takes at a time: enough to reuse each mixture while it is in cache.
Index rows_at_once(Index columns);

}  // namespace bayesmf::detail::imputer
