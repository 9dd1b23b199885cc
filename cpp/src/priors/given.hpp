// A prior that is not learned: one that the caller set, or that of a stored model's scores. It is
// in the data's units, so it does not follow a column's weight, and it fixes each factor's size.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

struct Given : PriorKind<Given> {
  explicit Given(ItemForm items = {}, Matrix means = {}, Matrix precisions = {})
      : mean(std::move(means)), precision(std::move(precisions)) {
    form = items;
  }

  ItemPrior of_items(const State& state, Side side) const override;
  bool fixes_order() const override { return std::max(mean.columns(), precision.columns()) > 1; }

  // In working units: one row for all items or one for each, and one column or one a coordinate.
  Matrix mean, precision;
};
BAYESMF_DERIVED_RECORD(Given, Prior, s.mean, s.precision)

// The caller's prior, where item i has the unit units[i] (or units[0] for all). Nothing if it is to
// be learned.
std::optional<Given> given_prior(const TruncatedPrior& prior, const Matrix& units);

}  // namespace bayesmf::detail
