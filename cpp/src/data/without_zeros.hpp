// Sparse copies of dense matrices.
#pragma once

#include "data/rows.hpp"

namespace bayesmf::detail {

// A sparse copy of a dense matrix of which at least half is zeros, and otherwise X itself. The copy
// is no larger than the matrix, and spares each pass the search for the other cells.
OwnedMatrix without_zeros(const MatrixView& X);

}  // namespace bayesmf::detail
