// Where fits of non-negative factors begin.
#pragma once

#include "methods/gaussian/method.hpp"

namespace bayesmf::detail {

// First a fit with Gaussian factors finds the rank, the noise and a clean low-rank matrix. That
// then stands in for the data while the non-negative factors take shape, which takes many sweeps.
State nonnegative_start(const Problem& problem, const NoiseRecipe& recipe, Inference inference,
                        std::uint32_t seed, Index attempt, Monitor& monitor);

// Gaussian factors, near enough to their optimum to begin from.
State converged_linear_fit(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                           Index attempt, Monitor& monitor);

}  // namespace bayesmf::detail
