// ALAMF's noise: an inverse scale y with a J+ posterior, and one latent scale z, shared by the
// component's cells, with an InverseGamma(1, 1/2) prior and a GIG posterior.
#include <algorithm>
#include <cmath>

#include "bayesmf/special.hpp"
#include "likelihoods/families.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {
namespace {

// A root of f near `from`, where f is positive below the root and negative above it. Brackets it by
// doubling steps, then closes in by the Illinois method.
template <class Function>
double downward_crossing(const Function& f, double from) {
  double a = from, fa = f(a), b = a, fb = fa;
  for (double step = std::copysign(0.02, fa); fa * fb > 0; step *= 2) {
    if (std::abs(step) > 32) return b;
    a = b, fa = fb;
    b = a + step, fb = f(b);
  }
  for (int i = 0; i < 40 && fb != 0 && std::abs(b - a) > 1e-9; ++i) {
    const double next = b - fb * (b - a) / (fb - fa), value = f(next);
    if (value * fb < 0) {
      a = b, fa = fb;
    } else {
      fa /= 2;
    }
    const bool settled = std::abs(next - b) < 1e-10;
    b = next, fb = value;
    if (settled) break;
  }
  return b;
}

}  // namespace

void update_alamf(Component& component, const Gamma& prior) {
  const SufficientStatistics& t = component.sums;
  const double c = component.asymmetry * (1 - component.asymmetry), d = 0.5 - component.asymmetry;
  const double order = t.count / 2 - 1, b = 1 + t.count * d * d / c;
  const auto scale_given = [&](double log_z) {
    return InverseScale(prior, t.count, d * t.mean, c * std::exp(log_z) * t.square / 2);
  };
  const auto latent_given = [&](const InverseScale& y) {
    return gig_moments(order, c * y.second_moment * t.square, b);
  };
  // The data fix little but y^2 z, and alternating q(y) and q(z) converges very slowly, so find
  // their fixed point directly. The first guess matches the residuals' mean, where that has tau's
  // sign.
  const double matching = square(d * d) * t.square * t.count / (c * square(d * t.mean) + 1e-300);
  const double guess = d == 0 ? 1.0 : std::clamp(d * t.mean > 0 ? matching : b, 1e-3, 1 + b);
  const InverseScale y = scale_given(downward_crossing(
      [&](double log_z) { return std::log(latent_given(scale_given(log_z)).mean) - log_z; },
      std::log(guess)));
  const GigMoments z = latent_given(y);

  component.constant =
      (std::log(c) - kLogTwoPi + z.mean_log) / 2 + y.mean_log - d * d * z.mean_inverse / (2 * c);
  component.linear = d * y.mean;
  component.quadratic = c * y.second_moment * z.mean / 2;
  const double latent_divergence = (order + 1) * z.mean_log - component.quadratic * t.square -
                                   (b - 1) * z.mean_inverse / 2 - z.log_normalizer + std::log(2.0);
  component.divergence = y.divergence + latent_divergence;
  component.mean = component.linear / (2 * component.quadratic);
  component.deviation = 1 / std::sqrt(2 * component.quadratic);
}

Family alamf_family() {
  // The latent scale compensates for tau, so all that matters is whether tau is above or below 0.5.
  const auto candidates = [](const NoiseClues& clues) {
    std::vector<NoiseRecipe> recipes;
    if (clues.named) recipes.push_back({{}, clues.asymmetry.value_or(0.5), false, clues.size});
    if (clues.named ? !clues.asymmetry && std::abs(clues.skew) > 1.5 : clues.skewed())
      recipes.push_back(
          {{}, clues.asymmetry.value_or(clues.skew > 0 ? 0.3 : 0.7), false, clues.size});
    return recipes;
  };
  const auto component = [](const NoiseRecipe& recipe, Index) {
    Component c;
    c.kind = NoiseKind::alamf;
    c.asymmetry = *recipe.asymmetry;
    return c;
  };
  return {"alamf", candidates, component};
}

}  // namespace bayesmf::detail
