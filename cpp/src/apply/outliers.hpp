// The outlier search at a cost in proportion to a sparse matrix's stored cells.
#pragma once

#include "bayesmf/posterior.hpp"

namespace bayesmf::detail {

// `outlier_probability` at the cells that X stores and that are not NaN, in row-major order, as a
// 1 x n matrix. Under an outlier grid a cell depends on its neighbours, so that costs all cells.
Matrix stored_outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                                  const SideData& sides, int threads);

}  // namespace bayesmf::detail
