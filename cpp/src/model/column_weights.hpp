// Learning the columns' noise scales. A column's weight, the inverse of its scale, also multiplies
// its loadings, so a change of it reaches the factors and their prior too.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

// From the sums of a cellwise pass, in which the columns have these numbers of cells.
void reweigh(State& state, const Matrix& n_observed, const SweepSums& found, int threads);

// From each column's sum of E[e^2] under Gaussian noise, which is brought into the new units.
void reweigh(State& state, const Matrix& n_observed, Matrix& errors, int threads);

}  // namespace bayesmf::detail
