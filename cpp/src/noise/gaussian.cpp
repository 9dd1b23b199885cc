// A zero-mean Gaussian whose precision has a Gamma posterior.
#include <cmath>

#include "noise/component.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {

void update_gaussian(Component& c, const Gamma& prior) {
  const Gamma precision{prior.shape + c.sums.count / 2, prior.rate + c.sums.square / 2};
  c.constant = (precision.mean_log() - kLogTwoPi) / 2;
  c.quadratic = precision.mean() / 2;
  c.divergence = precision.divergence_from(prior);
  c.deviation = 1 / std::sqrt(precision.mean());
}

}  // namespace bayesmf::detail
