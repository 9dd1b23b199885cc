// Whether the pattern of observed cells ties the whole matrix together.
#pragma once

#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// True if the observed cells form several groups that share fewer than `rank` rows and columns, as
// two studies of different features do. Each group's factors can then be turned on their own, so
// the cells between the groups are not determined, and the posterior's variances do not show it.
bool is_disconnected(const Problem& problem, Index rank);

}  // namespace bayesmf::detail
