// A sample of the matrix in this process's memory, with some of its cells set aside.
#pragma once

#include <vector>

#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

inline constexpr Index kHeldOutOneIn = 8;

struct Holdout {
  Observations training;
  Matrix cells;  // the list of those set aside
  Matrix known;  // the known components at its columns
};

// A submatrix of about `size` observed cells, as square as there is room for, once for each of
// `folds` different eighths. It is the same for every seed, so that no seed decides the model. It
// always trains on the matrix's largest cell, so that a single wild one is seen, and on the
// censored ones, which have no error to judge by.
std::vector<Holdout> hold_out(const Problem& problem, double size, Index folds);

}  // namespace bayesmf::detail
