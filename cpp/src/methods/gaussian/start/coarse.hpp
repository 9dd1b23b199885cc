// Coarse to fine. A sample of a long matrix's rows, or of a wide one's columns, is enough to learn
// the noise and the other side's factors. So the many early iterations run on that sample. The fit
// of the whole then takes few, and its own search finds factors that were too weak for the sample.
#pragma once

#include "fit/monitor.hpp"
#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// A state that has an ELBO, or nothing if a sample would save little.
std::optional<State> coarse_start(const Problem& problem, const NoiseRecipe& recipe,
                                  std::uint32_t seed, Index attempt, Monitor& monitor);

}  // namespace bayesmf::detail
