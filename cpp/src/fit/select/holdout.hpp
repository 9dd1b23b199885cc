// A sample of the matrix in this process's memory, with a tenth of its cells set aside.
#pragma once

#include <vector>

#include "model/state.hpp"

namespace bayesmf::detail {

struct Holdout {
  Observations training;
  Matrix cells;  // the list of those set aside
};

// A submatrix of about `size` observed cells, as square as there is room for, once for each of
// `folds` different tenths. It is the same for every seed, so that no seed decides the model. It
// always trains on the matrix's largest cell, so that a single wild one is seen.
std::vector<Holdout> hold_out(const Problem& problem, double size, Index folds);

}  // namespace bayesmf::detail
