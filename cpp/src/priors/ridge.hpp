// Point estimates under a Gaussian prior of fixed width, which is flat for offsets.
#pragma once

#include "model/state.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {

struct Ridge : PriorKind<Ridge> {
  explicit Ridge(ItemForm items = {}, double of_factors = 1.0) : precision(of_factors) {
    form = items;
    form.point = true;
  }

  ItemPrior of_items(const State& state, Side side) const override {
    constexpr double kFlat = 1e-12;
    constexpr double kNearlyFlat = 1e-5;  // beside known components, which may be collinear
    const Index last_offset = state.rank + state.coordinates.n_offsets();
    ItemPrior prior = standard(state, side);
    for (Index k = 0; k < state.order(); ++k)
      prior.precision[k] = k < state.rank ? precision : k < last_offset ? kFlat : kNearlyFlat;
    if (form.learns_mean) prior.mean = scaled(state.sums(side).first, 1.0 / state.items(side));
    return prior;
  }

  double bound(const State& state, Side side) const override {
    const ItemPrior prior = of_items(state, side);
    const FactorSums& sums = state.sums(side);
    double total = log_normalizer(prior, state.items(side));
    for (Index k = 0; k < state.rank; ++k)
      total -= precision * (sums.second(k) - sums.first[k] * prior.mean[k]) / 2;
    return total;
  }

  Symmetry symmetry() const override {
    return form.nonnegative ? Symmetry::scaling : Symmetry::rotation;
  }

  double precision;
};
BAYESMF_DERIVED_RECORD(Ridge, Prior, s.precision)

}  // namespace bayesmf::detail
