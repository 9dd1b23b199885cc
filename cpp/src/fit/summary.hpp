// From the loop's last state to what the caller gets.
#pragma once

#include "fit/state.hpp"

namespace bayesmf::detail {

struct Summary {
  Posterior posterior;  // without the scores, and without what only the loop knows
  Matrix score_map;     // from the state's rows, after their pending map, to the scores
};

// Looks at no rows.
Summary summarize(const Problem& problem, const State& state, NoiseFamily family);

// Quantiles, at even steps from 0 to 1, of the error with which a cell would have been predicted
// had it been left out, over its predicted deviation. One pass, over a sample of cells.
Matrix error_quantiles(const Problem& problem, const State& state, double variance_scale,
                       std::uint32_t seed);

}  // namespace bayesmf::detail
