// A sample of the matrix in this process's memory, with a tenth of its cells set aside.
#pragma once

#include <vector>

#include "fit/state.hpp"

namespace bayesmf::detail {

struct Holdout {
  OwnedMatrix training;
  Matrix cells;  // the list of those set aside
};

// About `size` cells, in as square a shape as there is room for. It always trains on the matrix's
// largest cell, so that a single wild one is seen.
Holdout hold_out(const Problem& problem, double size, std::uint32_t seed);

// Of a few thousand of the cells that were fitted.
std::vector<double> sampled_residuals(const Problem& problem, State state, std::uint32_t seed);

// The residuals of the cells set aside, in the working units of `sample`, a problem over
// `training`.
std::vector<double> held_out_residuals(const Problem& sample, const State& state,
                                       const Matrix& cells);

}  // namespace bayesmf::detail
