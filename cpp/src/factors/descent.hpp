// Gaussian items at a cost that is linear in the rank. Each covariance is diagonal, and each mean
// takes one step of preconditioned gradient ascent, whose length a second look at the cells gives.
#pragma once

#include "factors/factor.hpp"
#include "factors/item_prior.hpp"

namespace bayesmf::detail {

// An item's sums over its cells, in terms of the other side's posteriors v.
struct GradientSums {
  const double* scores;   // of (w m - h) E[v]
  const double* squares;  // of w E[v]^2, and after them those of w Var[v]
  double weight = 1.0;    // the item's own, which the sums lack
};

// The ELBO along a direction is slope t - (stiffness + the cells' curvature) t^2 / 2.
struct LineSearch {
  double slope = 0.0, stiffness = 0.0;

  // Any step short of twice the best raises the ELBO. Going beyond the best speeds up the
  // alternation of rows, columns and weights, as in successive over-relaxation.
  double step(double curvature) const {
    constexpr double kOverRelaxation = 1.4;
    return slope > 0 ? kOverRelaxation * slope / (stiffness + curvature) : 0.0;
  }
};

// Sets the item's variances, and the direction in which its mean should move.
LineSearch choose_direction(const ItemPrior& prior, const GradientSums& sums, Factor& factor,
                            Index item, double* direction);

// The sums of a factor with diagonal covariances, or none, under a prior that all items share.
FactorSums diagonal_sums(const ItemPrior& prior, const Factor& factor, int threads);

}  // namespace bayesmf::detail
