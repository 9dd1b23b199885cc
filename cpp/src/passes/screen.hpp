// The screen for wild cells, over a block of measurements. row_screen.hpp has the method. Censored
// cells are neither judged nor used, and non-negative scores are taken to be Gaussian.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

struct Screened : ScreenSums {
  Matrix left_out;         // the list for RowState
  Matrix prior_precision;  // a row for each row, or empty if no score is beyond its prior
};

// `means` has the rows' fixed coordinates. Where all rows share one Gram matrix, a row that has
// wild cells gets the means that it has without them.
Screened screen_rows(const RowBlock& block, const ScreenCells& request, Matrix& means);

Answer<ScreenSums> answer(const RowBlock& block, const ScreenCells& request);

// The ELBO's term for the cells that are left out: each has the density that the noise has at its
// limit. The columns' `weights`, unless empty, are part of the deviation's unit.
double left_out_bound(const Matrix& n_left_out, double deviation, const Matrix& weights = {});

}  // namespace bayesmf::detail
