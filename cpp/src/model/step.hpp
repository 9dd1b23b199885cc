// One iteration: the local step on the rows, then the global step on their statistics.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

struct Step {
  State next;
  // `next` with the old noise. Cellwise sums are taken before the factors move, so only this one is
  // sure not to lower the bound.
  State cautious;
  // In working units. Cellwise, that of the state that the step began from (NaN unless it was
  // bounded), since only the next pass can tell the cells' term. Otherwise that of `next`.
  double bound = kNaN;
  CellSums cells;
};

Step take_step(const Problem& problem, const State& state);

// Whether full covariances at this rank would cost much, and descent do nearly as well.
bool suits_descent(const Problem& problem, const State& state, Index rank);

// Gives the factors diagonal covariances from the next step on, or full ones.
void set_diagonal(State& state, bool diagonal);

// A sweep from this state.
Pass sweep_from(const Problem& problem, const State& state);

// The Gaussian noise's weighting for this data.
Weighting constant_weighting(const Profile& data);

// The sum over cells of E[e^2], in each column, from the columns' Gram sums and the `fits` that the
// solver gave for them.
Matrix squared_errors(const Matrix& energy, const Matrix& fits);

}  // namespace bayesmf::detail
