// Fitting mixtures of Student t distributions to rows with missing values, by EM. Cells are in a
// view.
#pragma once

#include "impute/cells.hpp"
#include "support/random.hpp"

namespace bayesmf::detail::imputer {

// One component with no correlations, from which EM can begin.
LocalMixture independent_columns(const Cells& cells);

// How many iterations the global model needs on these cells.
Index global_iterations(const Cells& cells);

// One iteration for the global model. Its prior shrinks the correlations.
LocalMixture improved_global(const LocalMixture& global, const Cells& cells);

// The cells with each missing value at its mean under the global model, and their variances.
Forecast completed(const LocalMixture& global, const Cells& cells);

// EM moves a column only by the share of rows that have it. So this fits each column that is seldom
// observed by a regression on those before it, in the rows that have it. The columns must be in
// order of their numbers of cells.
LocalMixture with_rare_columns_refitted(const LocalMixture& global, const Cells& cells);

// A mixture from a few steps of k-means on completed rows. Here and below, a component that has
// fewer than `least_rows` is dropped.
LocalMixture clustered(const Forecast& completed, Index components, const LocalMixture& global,
                       double least_rows, Random random);

// One iteration for a mixture. Its prior shrinks each covariance toward those of the other
// components, and toward the global one.
LocalMixture improved_local(const LocalMixture& mixture, const Cells& cells,
                            const LocalMixture& global, double least_rows);

}  // namespace bayesmf::detail::imputer
