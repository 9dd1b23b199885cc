// Where fits of Gaussian factors begin.
#pragma once

#include "methods/gaussian/method.hpp"
#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// Point estimates under a Huber loss, which every robust noise model can go on from.
struct RobustStart {
  State state;
  double typical = 0.0;  // the size of most residuals
  double overall = 0.0;  // their root mean square
};

// With scales for rows even Gaussian noise needs it: an SVD would make a factor of each noisy row.
// So it does with side arrays, as the most precise cells would be all that a probe saw.
inline bool needs_robust_start(const Problem& problem, const NoiseRecipe& recipe) {
  return recipe.family != NoiseFamily::gaussian || problem.scaling.rows || problem.data.has_sides();
}

// `attempt` counts the restarts, each of which varies the recipe.
RobustStart robust_start(const Problem& problem, std::uint32_t seed, Index attempt,
                         const char* stage, Monitor& monitor);

// Gives both sides a ridge of this precision, or else automatic relevance determination. The
// caller's priors take the place of either for non-negative items.
void set_priors(const Problem& problem, ItemForm form, std::optional<double> ridge, State& state);

// Gives the state the scales that the problem asks for, and takes the step that gives it an ELBO.
State with_bound(const Problem& problem, State state);

// These give states that have an ELBO.
State with_noise(const Problem& problem, const RobustStart& start, const NoiseRecipe& recipe);
State gaussian_start(const Problem& problem, std::uint32_t seed, Index attempt);

// If known deviations span orders of magnitude, so do the scores, and a Gaussian prior charges much
// for them. The fit may then rather call its factors noise, at many times the stated deviations. So
// it also tries the noise as stated, and keeps that fit if the noise stays there once it is free.
State as_stated(const Problem& problem, State state, std::uint32_t seed, Monitor& monitor);

State linear_start(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                   Index attempt, Monitor& monitor);

// A state with these columns, in which every row's mean is `row` and its covariates, under Gaussian
// noise.
State state_from(const Problem& problem, Matrix row, const Matrix& columns, double noise_variance);

}  // namespace bayesmf::detail
