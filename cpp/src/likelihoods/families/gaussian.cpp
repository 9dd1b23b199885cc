// A zero-mean Gaussian whose precision has a Gamma posterior, alone or in a mixture.
#include <cmath>

#include "likelihoods/families.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {

void update_gaussian(Component& c, const Gamma& prior) {
  const Gamma precision{prior.shape + c.sums.count / 2, prior.rate + c.sums.square / 2};
  c.constant = (precision.mean_log() - kLogTwoPi) / 2;
  c.quadratic = precision.mean() / 2;
  c.divergence = precision.divergence_from(prior);
  c.deviation = 1 / std::sqrt(precision.mean());
}

Family gaussian_family() {
  const auto candidates = [](const NoiseClues&) { return std::vector<NoiseRecipe>{{}}; };
  return {"gaussian", candidates, [](const NoiseRecipe&, Index) { return Component{}; }};
}

Family gaussian_mixture_family() {
  const auto candidates = [](const NoiseClues& clues) {
    return std::vector<NoiseRecipe>{{{}, {}, false, clues.size}};
  };
  return {"gaussian_mixture", candidates, gaussian_family().component};
}

}  // namespace bayesmf::detail
