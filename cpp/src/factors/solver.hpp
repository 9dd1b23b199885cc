// From each item's weighted Gram matrix and right-hand side to its posterior, for rows and
// columns alike. Items are solved a pack at a time, one in each lane.
#pragma once

#include "factors/fractions.hpp"
#include "factors/item_pack.hpp"
#include "factors/systems.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// Allocates only when constructed, so that threads can use it between barriers.
class Solver {
 public:
  Solver(const ItemPrior& prior, Index order);
  Solver(Solver&&) = default;

  // Replaces these items of `factor`, whose means are where non-negative items start.
  // Item i has row i + prior_offset of a prior with a row for each item.
  void solve(const Systems& systems, Range items, Index prior_offset, Factor& factor);

  // Over every item solved so far.
  FactorSums sums() const;

 private:
  void load(const Systems& systems, Index from, Range items, Index prior_offset,
            const Factor& factor);
  void store(Range items, Factor& factor) const;
  void store_fits(const Systems& systems, Index from, Index count) const;
  void accumulate(Index count);
  Lanes penalty() const;

  ItemPrior prior_;
  ItemPack pack_;
  std::optional<FractionKernel> fractions_;
  Packs first_, means_, spread_;
  Lanes entropy_{}, penalty_{};
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
