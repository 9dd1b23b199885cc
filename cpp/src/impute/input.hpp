// From the caller's table to the imputer's rows, and refusals of what cannot work.
#pragma once

#include "data/censoring.hpp"
#include "impute/categories.hpp"

namespace bayesmf::detail::imputer {

// That X is dense and finite, and that its side data can be used. Returns the number of observed
// cells in each column.
std::vector<Index> check_table(const MatrixView& X, const SideData& sides);

// That the model's arrays fit together, so that using it reads nothing out of bounds.
void check(const Imputer& model);

// A censored cell becomes missing, with a bound. So does an unknown level, without one.
Cells cells_of(const Observations& X, const Imputer& model, const Layout& layout);

}  // namespace bayesmf::detail::imputer
