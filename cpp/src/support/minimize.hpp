// The minimum of a smooth function of a few hundred numbers.
#pragma once

#include <functional>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

// Returns the value at a point, and sets the gradient there, which has the point's shape.
using Objective = std::function<double(const Matrix& point, Matrix& gradient)>;

struct Descent {
  Index most_steps = 0;
  double longest_step = 0.0;  // in any one coordinate
  double least_gain = 0.0;    // it ends when a few steps in a row gain less
};

// By L-BFGS with backtracking (Nocedal and Wright, Numerical Optimization, algorithm 7.4).
Matrix minimize(const Objective& objective, Matrix point, const Descent& limits);

}  // namespace bayesmf::detail
