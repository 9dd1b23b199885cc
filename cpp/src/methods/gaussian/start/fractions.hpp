// Where a fit of fractions begins.
#pragma once

#include "methods/gaussian/method.hpp"

namespace bayesmf::detail {

// A state with an ELBO, whose components are the vertices of the tightest simplex that holds the
// rows.
State fractions_start(const Problem& problem, const NoiseRecipe& recipe, Inference inference,
                      std::uint32_t seed, Index attempt, Monitor& monitor);

}  // namespace bayesmf::detail
