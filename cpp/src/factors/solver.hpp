// From each item's weighted Gram matrix and right-hand side to its posterior, for either factor and
// either family. Items are solved a pack at a time, one in each lane.
#pragma once

#include "factors/batch.hpp"
#include "factors/fractions.hpp"
#include "factors/systems.hpp"

namespace bayesmf::detail {

// Allocates only when constructed, so that threads can use it between barriers.
class Solver {
 public:
  Solver(const FactorFamily& family, Index order);

  // Replaces these items of `factor`, whose means are the starting point of an iterative family.
  // Item i has row i + prior_offset of a prior with a row for each item.
  void solve(const Systems& systems, Range items, Index prior_offset, Factor& factor);

  // Over every item solved so far.
  FactorSums sums() const;

 private:
  void load(const Systems& systems, Index from, Range items, Index prior_offset,
            const Factor& factor);
  void widen_prior();
  void store(Range items, Factor& factor) const;
  void store_fits(const Systems& systems, Index from, Index count) const;
  void accumulate(Index count);

  FactorFamily family_;
  Batch batch_;
  std::optional<FractionKernel> fractions_;
  Packs first_, means_, spread_;
  Lanes entropy_{}, penalty_{};
};

}  // namespace bayesmf::detail
