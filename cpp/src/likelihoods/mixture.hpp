// The noise model: components under a stick-breaking prior.
#pragma once

#include <optional>
#include <tuple>
#include <vector>

#include "likelihoods/cell_model.hpp"
#include "likelihoods/component.hpp"

namespace bayesmf::detail {

// Which components a mixture begins with.
struct NoiseRecipe {
  NoiseFamily family = NoiseFamily::gaussian;
  std::optional<double> asymmetry;  // unset: learned, which only asymmetric_laplace can
  bool with_gaussians = false;      // beside asymmetric Laplace components
  Index size = 1;

  bool operator<(const NoiseRecipe& other) const {
    return std::tie(family, asymmetry, with_gaussians, size) <
           std::tie(other.family, other.asymmetry, other.with_gaussians, other.size);
  }
};
BAYESMF_RECORD(NoiseRecipe, s.family, s.asymmetry, s.with_gaussians, s.size)

struct NoisePrior {
  Gamma precision;
  double concentration = 1.0;
  // No component of a mixture is narrower than this, so that none can lock onto rounded values.
  double least_variance = 0.0;
};
BAYESMF_RECORD(NoisePrior, s.precision, s.concentration, s.least_variance)

struct Mixture {
  std::vector<Component> components;
  std::vector<double> log_weights;  // E[log theta]
  double divergence = 0.0;          // of all its posteriors from their priors

  NoiseFamily family = NoiseFamily::gaussian;

  Matrix terms() const;
};
BAYESMF_RECORD(Mixture, s.components, s.log_weights, s.divergence, s.family)

// Components with widths from well below `typical`, the size of most residuals, to above `overall`,
// their root mean square.
Mixture first_mixture(const NoiseRecipe& recipe, double cells, double typical, double overall,
                      const NoisePrior& prior);

// Each component from its own sums, and the weights under their stick-breaking prior.
void update_independently(Mixture& mixture, const NoisePrior& prior);

// The posterior given each component's sums, which are the rows of `statistics`.
Mixture updated(Mixture mixture, const Matrix& statistics, const NoisePrior& prior);
Mixture single_gaussian(double cells, double squared_error, const NoisePrior& prior);

// Without its empty components, and with the two most alike merged if they differ by less than
// `likeness` nats a cell. Nothing if that changes nothing.
std::optional<Mixture> simplified(const Mixture& mixture, double likeness, const NoisePrior& prior);

inline bool is_gaussian(const Mixture& mixture) {
  return mixture.components.size() == 1 && mixture.components[0].kind == NoiseKind::gaussian;
}

const Component& largest_component(const Mixture& mixture);

// The pseudo-Huber loss sqrt(m^2 + delta^2), given delta^2 as the floor under s.
Mixture huber_loss();
inline bool is_huber_loss(const Mixture& mixture) {
  return is_gaussian(mixture) && mixture.components[0].absolute > 0;
}

// The terms with `variance` added to that of every Gaussian component.
Matrix widened(const Matrix& terms, double variance);

}  // namespace bayesmf::detail
