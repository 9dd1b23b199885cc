// One iteration: the row step, and then the columns and the noise from its sums.
#pragma once

#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

struct Step {
  State next;
  // `next` with the old noise. Cellwise sums are taken before the factors move, so only this one is
  // sure not to lower the ELBO.
  State cautious;
  // In working units. Cellwise, that of the state that the step began from (NaN if it had none),
  // since only the next pass can tell the cells' term. Otherwise that of `next`.
  double bound = kNaN;
  CellSums cells;
  double pulled_squares = 0.0;  // of the left-out cells: see passes/left_out.hpp
};

Step take_step(const Problem& problem, const State& state);

// The columns after a cellwise step that leaves the rows as they are.
Factor stepped_columns(const Problem& problem, State state, const Matrix& terms, double variance);

// Learns the noise from a cellwise pass that leaves the factors as they are.
void adapt_noise(const Problem& problem, State& state);

// Whether full covariances at this rank would cost much, and descent do nearly as well.
bool suits_descent(const Problem& problem, const State& state, Index rank);

// Gives the factors diagonal covariances from the next step on.
void begin_descent(State& state);

Sweep sweep_from(const Problem& problem, const State& state);

}  // namespace bayesmf::detail
