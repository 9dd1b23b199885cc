// Fitting the mixtures of every group and view, side by side on the threads.
#pragma once

#include "impute/cells.hpp"
#include "impute/jobs.hpp"

namespace bayesmf::detail::imputer {

// Cells are in the data's units. Each of these needs the model's columns.

void form_groups(Imputer& model, const Cells& cells, std::uint32_t seed);

// Fits the global models that screen rows for wild cells.
void fit_screens(Imputer& model, const Cells& cells, const Workers& workers);

// Fits all mixtures from the start, to screened cells.
void fit_mixtures(Imputer& model, const Cells& cells, std::uint32_t seed, const Workers& workers);

// Goes on from there, on more cells.
void refine_mixtures(Imputer& model, const Cells& cells, const Workers& workers);

}  // namespace bayesmf::detail::imputer
