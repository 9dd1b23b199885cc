// A sample of the matrix in this process's memory, with a tenth of its cells set aside.
#pragma once

#include <vector>

#include "fit/state.hpp"

namespace bayesmf::detail {

struct Holdout {
  OwnedMatrix training;
  Matrix cells;  // the list of those set aside
};

// It always trains on the matrix's largest cell, so that a single wild one is seen.
Holdout hold_out(const Problem& problem, std::uint32_t seed);

// The residuals of the cells set aside, in the working units of `sample`, a problem over `training`.
std::vector<double> held_out_residuals(const Problem& sample, const State& state, const Matrix& cells);

}  // namespace bayesmf::detail
