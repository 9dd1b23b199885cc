// Gaussian items: the covariance is (prior precision + Gram)^-1, through its Cholesky factor L.
#include "factors/batch.hpp"

namespace bayesmf::detail {
namespace {

// Leaves L in batch.triangle, with the inverses of its diagonal. A fixed coordinate gets a zero
// there, which cuts it loose from the others.
void factorize(const FactorFamily& family, Batch& batch) {
  Lanes* factor = batch.triangle.data();
  Lanes log_pivots{};
  for (Index i = 0; i < batch.order; ++i) {
    Lanes* row = factor + packed(i, 0);
    if (family.is_fixed(i)) {
      std::fill_n(row, i + 1, Lanes{});
      continue;
    }
    for (Index j = 0; j < i; ++j) {
      const Lanes* above = factor + packed(j, 0);
      const Lanes cell = batch.gram_weight * batch.gram[packed(i, j)];
      row[j] = (cell - dot(row, above, j)) * above[j];
    }
    // In exact arithmetic no pivot is below the prior's precision.
    const Lanes diagonal = batch.gram_weight * batch.gram[packed(i, i)];
    const Lanes pivot = batch.prior_precision[i] +
                        simd::max(diagonal - dot(row, row, i), diagonal * family.rounding);
    row[i] = 1.0 / simd::sqrt<double>(pivot);
    log_pivots += simd::log<double>(pivot) - (kLogTwoPi + 1);
  }
  batch.entropy = log_pivots * -0.5;
}

// With M = L^-1 the covariance is M' M. Row j of batch.square is column j of M.
void invert(Batch& batch) {
  const Index n = batch.order;
  Lanes* inverse = batch.square.data();
  for (Index i = 0; i < n; ++i) {
    const Lanes* row = batch.triangle.data() + packed(i, 0);
    for (Index j = 0; j < i; ++j)
      inverse[j * n + i] = -row[i] * dot(row + j, inverse + j * n + j, i - j);
    inverse[i * n + i] = row[i];
  }
  for (Index i = 0; i < n; ++i) {
    for (Index j = 0; j <= i; ++j) {
      batch.covariance[packed(i, j)] = dot(inverse + i * n + i, inverse + j * n + i, n - i);
    }
  }
}

}  // namespace

void solve_gaussian(const FactorFamily& family, Batch& batch) {
  if (!batch.same_system) {
    factorize(family, batch);
    if (!family.point) invert(batch);
  }
  Lanes *mean = batch.mean.data(), *given = batch.first_vector.data();
  for (const Index k : family.fixed) given[k] = mean[k];
  for (Index i = 0; i < batch.order; ++i) {
    const Lanes* row = batch.triangle.data() + packed(i, 0);
    Lanes target = batch.rhs_weight * batch.rhs[i] + batch.prior_precision[i] * batch.prior_mean[i];
    for (const Index k : family.fixed)
      target -= batch.gram_weight * batch.gram[packed(i, k)] * given[k];
    mean[i] = (target - dot(row, mean, i)) * row[i];
  }
  for (Index i = batch.order - 1; i >= 0; --i) {
    const Lanes* row = batch.triangle.data() + packed(i, 0);
    const Lanes solved = mean[i] *= row[i];
    for (Index j = 0; j < i; ++j) mean[j] -= row[j] * solved;
  }
  for (const Index k : family.fixed) mean[k] = given[k];
}

}  // namespace bayesmf::detail
