// From the loop's last state to what the caller gets.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

struct Summary {
  Posterior posterior;  // without the scores, and without what only the fit knows
  RowSource scores;     // the state's rows, as the caller gets them
};

// Looks at no rows. Components of zeros bring the learned ones up to `rank`.
// The axes are those of an SVD of the columns over their noise scales, or else `in_data_units`.
Summary summarize(State state, Index rank, int threads, bool in_data_units = false);

}  // namespace bayesmf::detail
