// A true asymmetric Laplace component, tau (1 - tau) y exp(y ((1/2 - tau) e - |e| / 2)). Each cell
// has its own latent scale, whose GIG posterior is integrated out.
#include <algorithm>
#include <cmath>

#include "likelihoods/families.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {

void update_asymmetric_laplace(Component& component, const Gamma& prior) {
  const SufficientStatistics& t = component.sums;
  if (component.learns_asymmetry) {
    const double below = std::sqrt(std::max(t.root - t.mean, 0.0));
    const double above = std::sqrt(std::max(t.root + t.mean, 0.0));
    component.asymmetry = std::clamp(below / (above + below), 0.01, 0.99);
  }
  const double tau = component.asymmetry, c = tau * (1 - tau), d = 0.5 - tau;

  // q(y) rests on the tangent to sqrt(E[y^2]). Begin it at the mode, which solves
  // 2 b0 y^2 + loss y = count, since the fixed point is slow to reach when tau is near 0 or 1.
  const double loss = t.root / 2 - d * t.mean, count = t.count + 2 * prior.shape;
  const double mode = 2 * count / (loss + std::sqrt(loss * loss + 8 * prior.rate * count));
  InverseScale y(prior, t.count, d * t.mean, t.root / (4 * mode));
  for (int i = 0; i < 2; ++i) {
    y = InverseScale(prior, t.count, d * t.mean, t.root / (4 * std::sqrt(y.second_moment)));
  }

  component.constant = std::log(c) + y.mean_log;
  component.linear = d * y.mean;
  component.absolute = std::sqrt(y.second_moment) / 2;
  component.divergence = y.divergence;
  component.mean = 2 * d / (c * y.mean);
  component.deviation = std::sqrt(square(tau) + square(1 - tau)) / (c * y.mean);
}

Family asymmetric_laplace_family() {
  // Each component has heavy tails of its own, so two are enough, or two about a Gaussian.
  const auto candidates = [](const NoiseClues& clues) {
    std::vector<NoiseRecipe> recipes;
    if (!clues.named && !clues.skewed()) return recipes;
    recipes.push_back({{}, clues.asymmetry, false, std::min<Index>(clues.size, 2)});
    if (clues.size > 1)
      recipes.push_back({{}, clues.asymmetry, true, std::min<Index>(clues.size, 3)});
    return recipes;
  };
  const auto component = [](const NoiseRecipe& recipe, Index k) {
    Component c;
    if (recipe.with_gaussians && (recipe.size - k) % 2 == 0) return c;
    c.kind = NoiseKind::asymmetric_laplace;
    c.asymmetry = recipe.asymmetry.value_or(0.5);
    c.learns_asymmetry = !recipe.asymmetry;
    return c;
  };
  return {"asymmetric_laplace", candidates, component};
}

}  // namespace bayesmf::detail
