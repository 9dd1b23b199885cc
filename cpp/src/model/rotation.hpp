// Changes of coordinates, which the rows apply at their next visit.
#pragma once

#include <vector>

#include "model/state.hpp"

namespace bayesmf::detail {

// Adds to the rows' pending map, and changes nothing else.
void map_rows(State& state, const Matrix& map);

// Every row u becomes u row_map, and every column v becomes v column_map.
void remap(const Problem& problem, State& state, const Matrix& row_map, const Matrix& column_map);

// Leaves every u . v as it is, and raises the bound. Gaussian factors are centred (if there are
// offsets), made orthogonal, ordered by size and balanced; non-negative ones are only balanced.
void rotate(const Problem& problem, State& state);

// Gives the offsets all of the factors' means, and the covariates all that they can explain, as
// users expect, whatever the priors want.
void center_fully(const Problem& problem, State& state);

// The axes in which the scores' prior is diagonal are those of the centred scores, and a constant
// factor is lopsided in them. Users get those of an SVD.
void to_singular_axes(const Problem& problem, State& state);

// Keeps these free coordinates, in this order, and the offsets. -1 adds a coordinate of zeros.
void keep_factors(const Problem& problem, State& state, std::vector<Index> kept);
void keep_first_factors(const Problem& problem, State& state, Index count);

// The row posteriors with the pending map applied, and their noise scales times a factor.
Handle settled_rows(const Problem& problem, const State& state, double scale_factor = 1.0);

}  // namespace bayesmf::detail
