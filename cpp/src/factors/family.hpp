// How a factor's items are inferred, and under which prior.
#pragma once

#include "support/public_fields.hpp"

namespace bayesmf::detail {

struct FactorFamily {
  bool nonnegative = false;  // truncated Gaussian, else Gaussian
  bool point = false;        // the mode, with no covariance

  // One row for all items, or one for each.
  Matrix prior_mean;
  Matrix prior_precision;
  Index pinned = -1;      // a coordinate that is fixed at 1
  double rounding = 0.0;  // the relative error of a Gram matrix

  // Coordinate sweeps of a non-negative item end when one gains less than `least_gain` nats, or
  // less than `least_share` of what the first gained.
  Index most_sweeps = 1;
  double least_gain = 0.0;
  double least_share = 0.0;

  Covariance form() const {
    return point ? Covariance::none : nonnegative ? Covariance::diagonal : Covariance::full;
  }
};
BAYESMF_RECORD(FactorFamily, s.nonnegative, s.point, s.prior_mean, s.prior_precision, s.pinned,
               s.rounding, s.most_sweeps, s.least_gain, s.least_share)

}  // namespace bayesmf::detail
