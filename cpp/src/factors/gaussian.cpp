// Gaussian items: the covariance is (prior precision + Gram)^-1, through its Cholesky factor L.
#include "factors/item_pack.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

// Leaves L in pack.triangle, with the inverses of its diagonal. A fixed coordinate gets a zero
// there, which decouples it from the others.
void factorize(const ItemPrior& prior, ItemPack& pack) {
  Lanes* factor = pack.triangle.data();
  Lanes log_pivots{};
  for (Index i = 0; i < pack.order; ++i) {
    Lanes* row = factor + packed(i, 0);
    if (prior.is_fixed(i)) {
      std::fill_n(row, i + 1, Lanes{});
      continue;
    }
    for (Index j = 0; j < i; ++j) {
      const Lanes* above = factor + packed(j, 0);
      const Lanes cell = pack.gram_weight * pack.gram[packed(i, j)];
      row[j] = (cell - dot(row, above, j)) * above[j];
    }
    // In exact arithmetic no pivot is below the prior's precision.
    const Lanes diagonal = pack.gram_weight * pack.gram[packed(i, i)];
    const Lanes pivot = pack.prior_precision[i] +
                        simd::max(diagonal - dot(row, row, i), diagonal * prior.effort.rounding);
    row[i] = 1.0 / simd::sqrt<double>(pivot);
    log_pivots += simd::log<double>(pivot) - (kLogTwoPi + 1);
  }
  pack.entropy = log_pivots * -0.5;
}

// With M = L^-1 the covariance is M' M. Row j of pack.square is column j of M.
void invert(ItemPack& pack) {
  const Index n = pack.order;
  Lanes* inverse = pack.square.data();
  for (Index i = 0; i < n; ++i) {
    const Lanes* row = pack.triangle.data() + packed(i, 0);
    for (Index j = 0; j < i; ++j)
      inverse[j * n + i] = -row[i] * dot(row + j, inverse + j * n + j, i - j);
    inverse[i * n + i] = row[i];
  }
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j <= i; ++j) {
      pack.covariance[packed(i, j)] = dot(inverse + i * n + i, inverse + j * n + i, n - i);
    }
  }
}

}  // namespace

void solve_gaussian(const ItemPrior& prior, ItemPack& pack) {
  if (!pack.same_system) {
    factorize(prior, pack);
    if (!prior.point()) invert(pack);
  }
  Lanes *mean = pack.mean.data(), *held = pack.first_vector.data();
  for (const Index k : prior.fixed) held[k] = mean[k];
  for (Index i = 0; i < pack.order; ++i) {
    const Lanes* row = pack.triangle.data() + packed(i, 0);
    Lanes target = pack.rhs_weight * pack.rhs[i] + pack.prior_precision[i] * pack.prior_mean[i];
    for (const Index k : prior.fixed)
      target -= pack.gram_weight * pack.gram[packed(i, k)] * held[k];
    mean[i] = (target - dot(row, mean, i)) * row[i];
  }
  for (Index i = pack.order - 1; i >= 0; --i) {
    const Lanes* row = pack.triangle.data() + packed(i, 0);
    const Lanes solved = mean[i] *= row[i];
    for (Index j = 0; j < i; ++j) mean[j] -= row[j] * solved;
  }
  for (const Index k : prior.fixed) mean[k] = held[k];
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
