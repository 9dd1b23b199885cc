// What a fit to counts says of rows and cells. The public functions come here if `model.counts` is
// set, and have checked their arguments.
#pragma once

#include "bayesmf/fit.hpp"

namespace bayesmf::detail {

Scores count_scores(const Posterior& model, const MatrixView& X, int threads,
                    const Callbacks& callbacks);

RowBound count_bound(const Posterior& model, const MatrixView& X, int threads,
                     const Callbacks& callbacks);

// Whole numbers, with at most (1 - level) / 2 of a new count's probability beyond each.
Interval count_interval(const Posterior& model, const Factor& scores, double level, int threads);

// In the shape of X, or with `stored_only` as 1 x its observed cells, without implicit zeros.
Matrix count_outliers(const Posterior& model, const Factor& scores, const MatrixView& X,
                      bool stored_only, int threads);

}  // namespace bayesmf::detail
