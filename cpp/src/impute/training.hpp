// Fitting the mixtures of every group and view, side by side on the threads.
#pragma once

#include "impute/jobs.hpp"
#include "impute/predictors.hpp"

namespace bayesmf::detail::imputer {

// The mean and the covariance of fewer distinct rows would give those rows away. Dropping such
// components costs no accuracy.
inline constexpr double kLeastRowsInComponent = 2.5;

// Cells are in the data's units. Each of these needs the model's columns. `copies` is how often a
// row is listed, on average.

// Forms the groups of columns, and fits their global models.
void fit_globals(Imputer& model, const Cells& cells, std::uint32_t seed, const Workers& workers);

// Fits the global models again, and then the mixtures, from the start.
void fit_mixtures(Imputer& model, const Cells& cells, double copies, std::uint32_t seed,
                  const Workers& workers);

// Goes on from there, on more cells.
void refine_mixtures(Imputer& model, const Cells& cells, double copies, const Workers& workers);

// Those that sit on single rows, which a model from a file of version 2 may have.
void drop_small_components(LocalMixture& mixture);

}  // namespace bayesmf::detail::imputer
