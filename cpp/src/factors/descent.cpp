#include "factors/descent.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/simd.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

// Leaves out zeros, which are the variances of fixed coordinates.
double sum_of_logs(const Matrix& values) {
  constexpr Index kLanes = simd::kLanes<double>, kRun = 4 * kLanes;
  constexpr double kLeast = 1e-75;  // so that a product of four cannot vanish
  simd::Pack<double> packs{};
  Index i = 0;
  for (; i + kRun <= values.size(); i += kRun) {
    auto product = simd::splat(1.0);
    for (Index at = i; at < i + kRun; at += kLanes) {
      const auto pack = simd::load(values.data() + at);
      product *= pack > 0.0 ? simd::max(pack, simd::splat(kLeast)) : simd::splat(1.0);
    }
    packs += simd::log<double>(product);
  }
  double total = simd::sum<double>(packs);
  for (; i < values.size(); ++i) total += std::log(values[i] > 0 ? values[i] : 1.0);
  return total;
}

}  // namespace

BAYESMF_KERNEL(LineSearch, choose_direction,
               (const ItemPrior& prior, const GradientSums& sums, Factor& factor, Index item,
                double* direction),
               (prior, sums, factor, item, direction)) {
  const Index order = factor.mean.columns();
  const double *mean = factor.mean.row(item), *center = prior.mean.data(),
               *precisions = row_or_shared(prior.precision, item);
  const double scale = square(sums.weight), *spreads = sums.squares + order;
  const auto stiffness = [&](Index k) { return precisions[k] + scale * spreads[k]; };
  const auto precision = [&](Index k) { return stiffness(k) + scale * sums.squares[k]; };
  for (Index k = 0; k < order; ++k) {
    direction[k] =
        (sums.weight * sums.scores[k] + precisions[k] * center[k] - stiffness(k) * mean[k]) /
        precision(k);
  }
  if (!prior.point()) {
    double* variance = factor.covariance.row(item);
    for (Index k = 0; k < order; ++k) variance[k] = 1 / precision(k);
    for (const Index k : prior.fixed) variance[k] = 0.0;
  }
  for (const Index k : prior.fixed) direction[k] = 0.0;
  LineSearch line;
  for (Index k = 0; k < order; ++k) {
    line.slope += precision(k) * square(direction[k]);
    line.stiffness += stiffness(k) * square(direction[k]);
  }
  return line;
}

BAYESMF_KERNEL(FactorSums, diagonal_sums,
               (const ItemPrior& prior, const Factor& factor, int threads),
               (prior, factor, threads)) {
  FactorSums sums = sums_of(factor, threads);
  const double items = 1.0 * factor.mean.rows();
  for (Index k = 0; k < factor.mean.columns(); ++k) {
    if (prior.is_fixed(k)) continue;
    const double center = prior.mean[k];
    sums.penalty +=
        prior.precision[k] * (sums.second(k) + center * (items * center - 2 * sums.first[k])) / 2;
    if (!prior.point()) sums.entropy += items * (kLogTwoPi + 1) / 2;
  }
  sums.entropy += sum_of_logs(factor.covariance) / 2;
  return sums;
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
