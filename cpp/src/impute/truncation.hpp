// What a bound does to a Gaussian.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// Given the bound, the mean grows by variance * shift, and the variance falls by variance^2 *
// shrinkage. Anything that covaries with the value moves likewise, with its covariance.
struct Truncation {
  double log_probability;
  double shift;
  double shrinkage;
};

Truncation truncation(double mean, double variance, const Bound& bound);

}  // namespace bayesmf::detail::imputer
