// A prior as the solver needs it, with the form of the posterior and the effort to spend on it.
// An item is one row's vector of scores, or one column's vector of loadings.
#pragma once

#include "support/public_fields.hpp"

namespace bayesmf::detail {

// A prior on a weighted sum of an item's coordinates, about 1. See factors/fractions.cpp.
struct Brightness {
  Matrix sizes;  // 1 x coordinates
  double deviation = 1.0;
};
BAYESMF_RECORD(Brightness, s.sizes, s.deviation)

// A non-negative item is solved one coordinate at a time. Those sweeps end when one gains less than
// `least_gain` nats, or less than `least_share` of what the first gained.
struct Effort {
  Index most_sweeps = 1;
  double least_gain = 0.0;
  double least_share = 0.0;
  double rounding = 0.0;  // the relative error of a Gram matrix
};
BAYESMF_RECORD(Effort, s.most_sweeps, s.least_gain, s.least_share, s.rounding)

struct ItemPrior {
  bool nonnegative = false;  // a truncated Gaussian, or else a Gaussian
  // Of the posterior: none for a point estimate, and diagonal for a non-negative item. A Gaussian
  // item with a diagonal covariance is updated as in descent.hpp.
  Covariance form = Covariance::full;
  bool descends = false;
  Matrix mean, precision;    // one row for all items, or one for each
  std::vector<Index> fixed;  // coordinates that keep the values they have
  Effort effort;

  std::optional<Brightness> brightness = {};  // of non-negative items

  bool point() const { return form == Covariance::none; }
  bool is_fixed(Index k) const { return std::find(fixed.begin(), fixed.end(), k) != fixed.end(); }
  // Whether items with one Gram matrix have one covariance.
  bool shares_covariance() const { return !nonnegative; }
};
BAYESMF_RECORD(ItemPrior, s.nonnegative, s.form, s.descends, s.mean, s.precision, s.fixed, s.effort,
               s.brightness)

}  // namespace bayesmf::detail
