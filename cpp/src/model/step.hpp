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

// Gives the factors diagonal covariances from the next step on.
void begin_descent(State& state);

// A sweep from this state.
Pass sweep_from(const Problem& problem, const State& state);

// The Gaussian noise's weighting for this data.
Weighting constant_weighting(const Profile& data);

// The global step of batch fits and streams alike.
struct SolvedColumns {
  Factor columns;
  FactorSums sums;
  Matrix errors;     // 1 x columns, given `energy`: the sum over cells of E[e^2]
  Matrix locations;  // of non-negative items, before their truncation
};
// From the sums over rows of w E[u u'] (packed; one row if all columns share it) and of
// (w x - h) E[u], both lacking the factor `precision`. `energy` is empty, or the sums of x^2.
SolvedColumns solve_columns(const FactorFamily& family, const Matrix& start, const Matrix& gram,
                            const Matrix& rhs, double precision, const Matrix& energy, int threads);

}  // namespace bayesmf::detail
