// Whether the pattern of observed cells ties the whole matrix together.
#pragma once

#include "model/profile.hpp"

namespace bayesmf::detail {

// The observed cells may form several groups that share fewer than `rank` rows and columns, as two
// studies of different features do. Each group's factors can then be turned on their own, so the
// cells between the groups are not determined, and the posterior's variances do not show it. If
// so, this gives the model its columns' groups and marginals, from which such cells get theirs.
void find_groups(Executor& executor, const Profile& data, Posterior& model);

// The variance that this adds to the low-rank part of a cell with this mean.
inline double unconnected_variance(const Posterior& model, const Factor& scores, Index row,
                                   Index column, double mean) {
  const Matrix& groups = model.components.groups;
  if (groups.empty() || scores.groups.empty() || groups[column] * scores.groups[row] == 0 ||
      groups[column] == scores.groups[row])
    return 0.0;
  return model.marginals.variances[column] + square(mean - model.marginals.means[column]);
}

}  // namespace bayesmf::detail
