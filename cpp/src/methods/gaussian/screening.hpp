// The screen for wild cells, as a fit uses it.
#pragma once

#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// 1 x columns: the deviations that a screen would go by, in the data's units.
Matrix screen_deviations(const Likelihood& likelihood);

// Each does nothing if the screen is off.

// Gives the rows a new list of left-out cells.
void screen(const Problem& problem, State& state);

// The same before any noise is known, with each column's spread in its place.
void screen_first(const Problem& problem, State& state);

// After new factors have been added: lets the left-out cells pull them, and screens again.
void offer_left_out_cells(const Problem& problem, State& state);

// The most of a side's sum of squares of factor k that one of these items holds.
double largest_share(const Matrix& means, const FactorSums& sums, Index k);

}  // namespace bayesmf::detail
