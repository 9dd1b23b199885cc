// Non-negative items, a coordinate at a time. With G the Gram matrix and p0, mu0 the prior,
//   precision_k = G_kk + p0_k,
//   location_k = (rhs_k - sum over l != k of G_kl E[u_l] + p0_k mu0_k) / precision_k,
// and E[u_k] is the truncated normal's mean, or max(0, location_k) for a point estimate.
#include "factors/item_pack.hpp"
#include "factors/standard_tail.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

void solve_truncated_gaussian(const ItemPrior& prior, ItemPack& pack) {
  const Index n = pack.order;
  const StandardTail& tail = StandardTail::instance();
  // Everything is in units of a coordinate's own deviation: t = location / deviation.
  Lanes* coupling = pack.square.data();
  Lanes* deviation = pack.first_vector.data();
  Lanes* root_precision = pack.second_vector.data();
  Lanes* target = pack.third_vector.data();
  Lanes* t = pack.location.data();
  Lanes* mean = pack.mean.data();
  for (Index k = 0; k < n; ++k) {
    if (!pack.same_system) {
      root_precision[k] =
          simd::sqrt<double>(pack.gram_weight * pack.gram[packed(k, k)] + pack.prior_precision[k]);
      deviation[k] = 1.0 / root_precision[k];
      const Lanes scale = pack.gram_weight * deviation[k];
      for (Index l = 0; l < n; ++l) coupling[k * n + l] = scale * pack.gram[packed(k, l)];
      coupling[k * n + k] = Lanes{};
    }
    target[k] = deviation[k] *
                (pack.rhs_weight * pack.rhs[k] + pack.prior_precision[k] * pack.prior_mean[k]);
  }

  const bool any_fixed = !prior.fixed.empty();
  // Each lane stops on its own, so that an item's result does not depend on its neighbours.
  Lanes active = simd::splat(1.0), enough{};
  for (Index sweep = 0; sweep < prior.effort.most_sweeps && simd::sum<double>(active) > 0;
       ++sweep) {
    Lanes gain{};
    for (Index k = 0; k < n; ++k) {
      if (any_fixed && prior.is_fixed(k)) continue;
      const Lanes moved = target[k] - dot(coupling + k * n, mean, n);
      const Lanes standard = prior.point() ? simd::max(moved, Lanes{}) : tail.mean(moved);
      const Lanes step = standard - mean[k] * root_precision[k];
      gain += 0.5 * step * step;
      t[k] = active > 0.0 ? moved : t[k];
      mean[k] = active > 0.0 ? standard * deviation[k] : mean[k];
    }
    if (sweep == 0)
      enough = simd::max(gain * prior.effort.least_share, simd::splat(prior.effort.least_gain));
    active = gain > enough ? active : Lanes{};
  }

  pack.entropy = Lanes{};
  for (Index k = 0; k < n; ++k) {
    if (any_fixed && prior.is_fixed(k)) {
      pack.covariance[k] = Lanes{};
      continue;
    }
    if (!prior.point()) {
      const StandardTail::Summary standard = tail.summary(t[k]);
      pack.covariance[k] = standard.variance * deviation[k] * deviation[k];
      pack.entropy += standard.entropy + simd::log<double>(deviation[k]);
    }
    pack.location[k] = t[k] * deviation[k];
  }
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
