// From the loop's last state to what the caller gets.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

struct Summary {
  Posterior posterior;  // without the scores, and without what only the fit knows
  RowSource scores;     // the state's rows, as the caller gets them
};

// Looks at no rows. Components of zeros bring the learned ones up to `rank`.
Summary summarize(State state, Index rank, int threads);

}  // namespace bayesmf::detail
