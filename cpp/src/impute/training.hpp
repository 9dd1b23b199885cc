// Fitting the mixtures of every group and view, side by side on the threads.
#pragma once

#include "impute/jobs.hpp"
#include "impute/predictors.hpp"

namespace bayesmf::detail::imputer {

// Cells are in the data's units. Each of these needs the model's columns. `copies` is how often a
// row is listed, on average.

// Forms the groups of columns, and fits their global models.
void fit_globals(Imputer& model, const Cells& cells, std::uint32_t seed, const Workers& workers);

// Fits the global models again, and then the mixtures, from the start.
void fit_mixtures(Imputer& model, const Cells& cells, double copies, std::uint32_t seed,
                  const Workers& workers);

// Goes on from there, on more cells.
void refine_mixtures(Imputer& model, const Cells& cells, double copies, const Workers& workers);

}  // namespace bayesmf::detail::imputer
