// Where fits of Gaussian factors begin.
#pragma once

#include "fit/loop.hpp"
#include "model/state.hpp"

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

// Gives the state the scales that the problem asks for, and steps until it has an ELBO.
State bounded(const Problem& problem, State state);

// These give bounded states.
State with_noise(const Problem& problem, const RobustStart& start, const NoiseRecipe& recipe);
State gaussian_start(const Problem& problem, std::uint32_t seed, Index attempt);

State linear_start(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                   Index attempt, Monitor& monitor);

// A state with these columns, in which every row's mean is `row` and its covariates, under Gaussian
// noise. All its coordinates are free.
State state_from(const Problem& problem, const Matrix& row, const Matrix& columns,
                 double noise_variance);

}  // namespace bayesmf::detail
