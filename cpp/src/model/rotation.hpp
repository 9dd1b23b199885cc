// Changes of coordinates, which the rows apply at their next visit.
#pragma once

#include <functional>

#include <vector>

#include "model/state.hpp"

namespace bayesmf::detail {

// Adds to the rows' pending map, and changes nothing else.
void map_rows(State& state, const Matrix& map);

// Every row u becomes u row_map, and every column v becomes v column_map.
void remap(State& state, const Matrix& row_map, const Matrix& column_map, int threads);

// Leaves every u . v as it is, and raises the bound. Gaussian factors are centred (if there are
// offsets), made orthogonal, ordered by size and balanced; non-negative ones are only balanced.
// A prior with axes of its own gets those.
void rotate(State& state, int threads);

// Gives the offsets all of the factors' means, and the covariates all that they can explain, as
// users expect, whatever the priors want.
void center_fully(State& state, int threads);

// The axes in which the scores' prior is diagonal are those of the centred scores, in which a
// constant factor has very unequal scores and loadings. This turns them to the axes of an uncentred
// SVD, which users get. That SVD has these weights, if there are any.
void to_singular_axes(State& state, const Matrix& column_weights, int threads);

// Keeps these free coordinates, in this order, and the offsets. -1 adds a coordinate of zeros.
void keep_factors(State& state, std::vector<Index> kept, int threads);
void keep_first_factors(State& state, Index count, int threads);
// Drops the factors for which `goes` holds. Returns whether there were any.
bool drop_factors(State& state, const std::function<bool(Index)>& goes, int threads);

}  // namespace bayesmf::detail
