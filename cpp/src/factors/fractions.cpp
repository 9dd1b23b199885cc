// An item u has the brightness b = sizes . u, whose prior is Student's t about 1. That is a
// Gaussian whose precision falls as b strays, so it adds a term of rank one to the item's
// equations. Components of mixtures are often much alike, and then updates of one coordinate at a
// time converge very slowly. So the mode is found exactly, and the truncated Gaussians' sweeps
// begin there.
#include "factors/fractions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

// The tails let a row be far brighter than any before it, and keep its fractions.
constexpr double kDegreesOfFreedom = 4.0;
constexpr double kDensityAtCentre = 0.375;  // of that t distribution
constexpr int kReweightings = 3;
constexpr Index kSweepsFromMode = 8;

double& lane_of(Lanes& pack, Index lane) { return reinterpret_cast<double*>(&pack)[lane]; }
double lane_of(const Lanes& pack, Index lane) {
  return reinterpret_cast<const double*>(&pack)[lane];
}

}  // namespace

FractionKernel::FractionKernel(const ItemPrior& prior, Index order)
    : prior_(prior),
      outer_(order),
      inner_(order),
      solver_(order),
      gram_(packed_size(order)),
      rhs_(order),
      mode_(order) {
  inner_.gram_weight = inner_.rhs_weight = simd::splat(1.0);
  // Every item gets the same number of sweeps from its mode, so that a row has the same scores in
  // `transform` as in the fit.
  prior_.effort.most_sweeps = prior.point() ? 0 : kSweepsFromMode;
  prior_.effort.least_gain = prior_.effort.least_share = 0.0;
  // So few sweeps depend on the order of the coordinates, and a stored model has another order than
  // its fit had. The prior's means give an order that is the same in both.
  std::iota(outer_.begin(), outer_.end(), 0);
  std::stable_sort(outer_.begin(), outer_.end(),
                   [&](Index a, Index b) { return prior.mean[a] > prior.mean[b]; });
  Matrix& sizes = prior_.brightness->sizes = Matrix(1, order);
  for (Index k = 0; k < order; ++k) sizes[k] = prior.brightness->sizes[outer_[k]];
}

double FractionKernel::find_mode(Index lane) {
  const Index n = inner_.order;
  const Brightness& brightness = *prior_.brightness;
  const double* sizes = brightness.sizes.data();
  double precision = 0.0;
  for (Index k = 0; k < n; ++k) mode_[k] = 1.0;
  for (int round = 0;; ++round) {
    for (Index k = 0, p = 0; k < n; ++k) {
      for (Index l = 0; l <= k; ++l, ++p)
        gram_[p] = lane_of(inner_.gram[p], lane) + precision * sizes[k] * sizes[l];
      const double own = lane_of(inner_.prior_precision[k], lane);
      gram_[p - 1] += own;
      rhs_[k] = lane_of(inner_.rhs[k], lane) + precision * sizes[k] +
                own * lane_of(inner_.prior_mean[k], lane);
    }
    solver_.solve(gram_.data(), rhs_.data(), mode_.data());
    if (round == kReweightings) break;
    double excess = -1.0;
    for (Index k = 0; k < n; ++k) excess += sizes[k] * mode_[k];
    precision = (kDegreesOfFreedom + 1) /
                (kDegreesOfFreedom * square(brightness.deviation) + square(excess));
  }
  for (Index k = 0; k < n; ++k) lane_of(inner_.mean[k], lane) = mode_[k];
  return precision;
}

void FractionKernel::solve(ItemPack& pack) {
  const Index n = pack.order;
  const Brightness& brightness = *prior_.brightness;
  for (Index k = 0; k < n; ++k) {
    const Index c = outer_[k];
    for (Index l = 0; l <= k; ++l)
      inner_.gram[packed(k, l)] = pack.gram_weight * pack.gram[packed(c, outer_[l])];
    inner_.rhs[k] = pack.rhs_weight * pack.rhs[c];
    inner_.prior_mean[k] = pack.prior_mean[c];
    inner_.prior_precision[k] = pack.prior_precision[c];
  }
  Lanes precision{};
  for (Index lane = 0; lane < kItemsInPack; ++lane) lane_of(precision, lane) = find_mode(lane);
  for (Index k = 0; k < n; ++k) {
    inner_.rhs[k] += precision * brightness.sizes[k];
    for (Index l = 0; l <= k; ++l)
      inner_.gram[packed(k, l)] += precision * (brightness.sizes[k] * brightness.sizes[l]);
  }
  solve_truncated_gaussian(prior_, inner_);

  Lanes excess = simd::splat(-1.0);
  for (Index k = 0; k < n; ++k) {
    const Index c = outer_[k];
    excess += brightness.sizes[k] * (pack.mean[c] = inner_.mean[k]);
    // The mean-field variance holds the other coordinates fixed, so a known sum makes it tiny. In
    // truth one can rise as another falls, so take the sum's precision out again.
    const Lanes own = pack.gram_weight * pack.gram[packed(c, c)] + pack.prior_precision[c];
    pack.covariance[c] =
        inner_.covariance[k] * (1.0 + precision * square(brightness.sizes[k]) / own);
  }
  // The brightness's log density goes with the entropy, since both are summed over the items.
  const Lanes distance = excess * excess / (kDegreesOfFreedom * square(brightness.deviation));
  pack.entropy = inner_.entropy + std::log(kDensityAtCentre / brightness.deviation) -
                 (kDegreesOfFreedom + 1) / 2 * simd::log<double>(1.0 + distance);
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
