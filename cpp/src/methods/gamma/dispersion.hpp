// How much more than Poisson counts the cells vary about a fit.
#pragma once

#include "methods/gamma/state.hpp"

namespace bayesmf::detail {

// The d in variance = m + d m^2: the one that the options give, or else the likeliest for the
// problem's sample. It is 0 unless the sample is clearly against that. The inspection is of a state
// whose cells were weighed by `weighed_by`.
double dispersion_of(const CountProblem& problem, const Inspection& inspection, double weighed_by);

}  // namespace bayesmf::detail
