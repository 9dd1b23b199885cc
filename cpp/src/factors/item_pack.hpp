// One pack of items, with an item in each lane: what the solver's kernels work on.
#pragma once

#include "factors/item_prior.hpp"
#include "kernels/simd.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

using Lanes = simd::Pack<double>;
using Packs = simd::PackVector<double>;
inline constexpr Index kItemsInPack = simd::kLanes<double>;

struct ItemPack {
  explicit ItemPack(Index n)
      : order(n),
        gram(packed_size(n)),
        rhs(n),
        prior_mean(n),
        prior_precision(n),
        mean(n),
        covariance(packed_size(n)),
        location(n),
        square(n * n),
        triangle(packed_size(n)),
        first_vector(n),
        second_vector(n),
        third_vector(n) {}
  ItemPack(ItemPack&&) = default;

  Index order;
  // The likelihood's precision is gram_weight * gram, and its linear term rhs_weight * rhs.
  Packs gram, rhs, prior_mean, prior_precision;
  Lanes gram_weight{}, rhs_weight{};
  // The Gram matrix, its weight and the prior are those of the pack before.
  bool same_system = false;

  Packs mean, covariance, location;
  Lanes entropy{};

  // A kernel's own, kept from one pack to the next.
  Packs square, triangle, first_vector, second_vector, third_vector;
};

void solve_gaussian(const ItemPrior& prior, ItemPack& pack);
void solve_truncated_gaussian(const ItemPrior& prior, ItemPack& pack);

// Four sums side by side, since one would wait on each multiply-add.
BAYESMF_INLINE Lanes dot(const Lanes* a, const Lanes* b, Index n) {
  Lanes s0{}, s1{}, s2{}, s3{};
  Index i = 0;
  for (; i + 4 <= n; i += 4) {
    s0 += a[i] * b[i];
    s1 += a[i + 1] * b[i + 1];
    s2 += a[i + 2] * b[i + 2];
    s3 += a[i + 3] * b[i + 3];
  }
  for (; i < n; ++i) s0 += a[i] * b[i];
  return (s0 + s1) + (s2 + s3);
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
