// Finding the cells that the rest of their row contradicts, so that they can be treated as holes.
#pragma once

#include "impute/conditional.hpp"

namespace bayesmf::detail::imputer {

// The wild cells of rows in a view, as indices into `values`, under a group's global model.
std::vector<Index> wild_cells(const LocalMixture& global, const PreparedMixture& prepared,
                              const Matrix& values);

// Makes holes of the cells that are far out in their columns, so that the model that is to judge
// them has not been bent by them.
void hide_suspects(Matrix& values);

}  // namespace bayesmf::detail::imputer
