// Non-negative items that are a brightness times fractions.
#pragma once

#include "factors/item_pack.hpp"
#include "support/nonnegative_solver.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// The kernel of a prior that has a `brightness`. Allocates only when constructed.
class FractionKernel {
 public:
  FractionKernel(const ItemPrior& prior, Index order);
  void solve(ItemPack& pack);

 private:
  // Puts the mode of one lane's item in `inner_`, and returns the precision that the brightness's
  // prior has there.
  double find_mode(Index lane);

  ItemPrior prior_;
  std::vector<Index> outer_;  // for each coordinate of `inner_`, that of the caller's items
  ItemPack inner_;            // the same items, with the brightness's prior in their equations
  NonnegativeSolver solver_;
  std::vector<double> gram_, rhs_, mode_;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
