// Automatic relevance determination: each coordinate has a Gaussian prior, or a half normal one,
// whose precision has a Gamma prior. A factor that the data do not need gets a large precision, and
// dies. Both sides share a factor's precision, unless the other side's prior fixes its size.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

// About twice the nats that a factor's learned precision costs. Without it the rank is right in 22
// of 30 planted problems, and with it in 26.
inline constexpr double kPrecisionCost = 10.0;

struct Ard : PriorKind<Ard> {
  explicit Ard(ItemForm items = {}, Gamma of_precisions = {}) : hyperprior(of_precisions) {
    form = items;
  }

  ItemPrior of_items(const State& state, Side side) const override;
  double bound(const State& state, Side side) const override;
  std::vector<double> relevance(const State& state, bool rank_is_given) const override;
  double balance(const State& state, double size) const override;
  Symmetry symmetry() const override {
    return form.nonnegative ? Symmetry::scaling : Symmetry::rotation;
  }

  // The posterior of a coordinate's precision.
  Gamma precision(const State& state, Side side, Index k) const;
  // What a precision with this posterior adds to the ELBO.
  double log_evidence(Gamma q) const;

  Gamma hyperprior;
};
BAYESMF_DERIVED_RECORD(Ard, Prior, s.hyperprior)

}  // namespace bayesmf::detail
