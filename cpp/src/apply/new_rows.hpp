// Rows that a fitted model is asked about, with their side data.
#pragma once

#include "bayesmf/posterior.hpp"
#include "data/observations.hpp"

namespace bayesmf::detail {

// Checked against the model, and censored as its training rows were.
Observations new_rows(const Posterior& model, const MatrixView& X, const SideData& sides);
// The same for rows whose scores are known, and which therefore need no covariates.
Observations new_rows(const Posterior& model, const Factor& scores, const MatrixView& X,
                      const SideData& sides);

// What multiplies the model's noise at a cell. Without a deviation of its own, a cell gets its
// column's typical one.
double noise_scale(const Posterior& model, const Factor& scores, const Observations& cells,
                   Index row, Index column);

}  // namespace bayesmf::detail
