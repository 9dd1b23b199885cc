// How much more than Poisson counts the cells vary about a fit.
#pragma once

#include "methods/gamma/state.hpp"

namespace bayesmf::detail {

// The same dispersion for every column.
Dispersions common_dispersion(const CountProblem& problem, double dispersion);

// These dispersions with another for one column, unless the options give them.
Dispersions with_noisy_column(const CountProblem& problem, const Dispersions& found, Index column,
                              double dispersion);

// The one that the options give, or else each column's own, learned from about so many cells. The
// inspection is of this state, under its own weights.
Dispersions dispersions_of(const CountProblem& problem, const CountState& state,
                           const Inspection& found, double cells);

// The dispersions that can be taken for noise while components may still be lacking. `typical` is
// the typical one of a fit that is trusted.
Dispersions without_misfit(const CountProblem& problem, const Dispersions& found, double typical);

// The dispersions by which a random start weighs its cells.
Dispersions first_weights(const CountProblem& problem);

// The dispersions by which a fit should weigh its cells, after it has weighed them by `before`.
Dispersions weights_for(const CountProblem& problem, const Dispersions& found,
                        const Dispersions& before);

}  // namespace bayesmf::detail
