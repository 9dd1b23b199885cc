// The levels of columns whose cells are mostly censored.
#pragma once

#include "methods/gaussian/problem.hpp"
#include "model/missing_curve.hpp"

namespace bayesmf::detail {

// The fit weighs a censored cell as it does an exact one, though it tells less, so this widens such
// columns' posteriors. A column that has lost all its cells to the curve gets its level here.
void doubt_censored_levels(const Problem& problem, const Dropout& dropout, State& state);

}  // namespace bayesmf::detail
