// What makes the error bars honest, where the mean-field variances are not.
#pragma once

#include <vector>

#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// The factor for every variance of the low-rank part, given a cellwise pass's sums at this state.
double variance_scale(const Problem& problem, const State& state, const CellSums& cells);

// The error with which a cell would have been predicted, had it been left out of the fit. Both
// numbers are in units of the cell's own noise scale.
struct LeftOut {
  Index row = 0, column = 0;
  double error = 0.0;
  double deviation = 0.0;  // that the model would have expected of it
  bool rough = false;      // the cell alone decides its fit, which cannot be undone to any accuracy
};

// One pass, over a few thousand evenly spread cells.
std::vector<LeftOut> leave_one_out(const Problem& problem, const State& state,
                                   double variance_scale);

// Quantiles, at even steps from 0 to 1, of the errors over their deviations. Empty if they are few.
Matrix error_quantiles(const std::vector<LeftOut>& cells);

}  // namespace bayesmf::detail
