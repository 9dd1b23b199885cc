// The start of a fit with views or sparse loadings.
#pragma once

#include "fit/monitor.hpp"
#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// Lets an ordinary start settle, and gives it the prior that the options ask for. Without views or
// sparse loadings, it returns the start as it is.
State structured_start(Problem problem, const RobustOptions& options, State state,
                       Monitor& monitor);

// The charge in ViewScores is no belief about the scores, and would make their intervals far too
// narrow. This takes it off a finished fit. Any other state stays as it is.
State with_uncharged_scores(const Problem& problem, State state);

}  // namespace bayesmf::detail
