#include "impute/truncation.hpp"

#include <algorithm>

#include "bayesmf/special.hpp"

namespace bayesmf::detail::imputer {

Truncation truncation(double mean, double variance, const Bound& bound) {
  constexpr double kCertain = 6.0;          // deviations inside a bound, from where it says nothing
  constexpr double kLeastVariance = 1e-12;  // in working units
  constexpr double kMostShrinkage = 0.999;  // so that a float's variance stays positive
  const double total = std::max(variance + square(bound.softness), kLeastVariance);
  const double deviation = std::sqrt(total),
               inside = std::max(bound.side * (mean - bound.limit) / deviation, -1e6);
  if (!(inside < kCertain)) return {0.0, 0.0, 0.0};
  const TruncatedNormalMoments moments = truncated_normal_moments(inside, 1.0);
  const double hazard = moments.mean - inside;  // the density over the probability
  const Truncation cut{-(square(inside) + kLogTwoPi) / 2 - std::log(hazard),
                       bound.side * hazard / deviation,
                       std::min(1 - moments.variance, kMostShrinkage) / total};
  if (bound.random_share == 0) return cut;
  const double by_bound = (1 - bound.random_share) * std::exp(cut.log_probability);
  const double probability = by_bound + bound.random_share, share = by_bound / probability;
  return {std::log(probability), share * cut.shift,
          share * (cut.shrinkage - (1 - share) * square(cut.shift))};
}

}  // namespace bayesmf::detail::imputer
