// How a factor's items are inferred, and under which prior.
#pragma once

#include "support/public_fields.hpp"

namespace bayesmf::detail {

// A prior on a weighted sum of an item's coordinates, about 1. See factors/fractions.cpp.
struct Brightness {
  Matrix sizes;  // 1 x coordinates
  double deviation = 1.0;
};
BAYESMF_RECORD(Brightness, s.sizes, s.deviation)

struct FactorFamily {
  bool nonnegative = false;  // truncated Gaussian, else Gaussian
  bool point = false;        // the mode, with no covariance

  // One row for all items, or one for each.
  Matrix prior_mean;
  Matrix prior_precision;
  std::vector<Index> fixed;  // coordinates that keep the values they have
  double rounding = 0.0;     // the relative error of a Gram matrix

  // Coordinate sweeps of a non-negative item end when one gains less than `least_gain` nats, or
  // less than `least_share` of what the first gained.
  Index most_sweeps = 1;
  double least_gain = 0.0;
  double least_share = 0.0;

  // An item whose squared Mahalanobis distance from the prior's mean exceeds this has its prior
  // widened until it does not, which gives the prior heavy tails. Zero for never.
  double reach = 0.0;

  bool diagonal = false;                      // Gaussian items as in descent.hpp, for a high rank
  std::optional<Brightness> brightness = {};  // of non-negative items

  bool is_fixed(Index k) const { return std::find(fixed.begin(), fixed.end(), k) != fixed.end(); }
  // Whether items with one Gram matrix have one covariance.
  bool shares_covariance() const { return !nonnegative; }
  Covariance form() const {
    return point                     ? Covariance::none
           : nonnegative || diagonal ? Covariance::diagonal
                                     : Covariance::full;
  }
};
BAYESMF_RECORD(FactorFamily, s.nonnegative, s.point, s.prior_mean, s.prior_precision, s.fixed,
               s.rounding, s.most_sweeps, s.least_gain, s.least_share, s.reach, s.diagonal,
               s.brightness)

}  // namespace bayesmf::detail
