// From the loop's last state to what the caller gets.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

struct Summary {
  Posterior posterior;        // without the scores, and without what only the loop knows
  Matrix score_map;           // from the state's rows, after their pending map, to the scores
  double scale_factor = 1.0;  // and from their noise scales to the reported ones
};

// Looks at no rows.
Summary summarize(const Problem& problem, State state, NoiseFamily family,
                  double variance_scale = 1.0);

}  // namespace bayesmf::detail
