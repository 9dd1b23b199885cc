// Mean squared differences between rows.
#pragma once

#include <utility>
#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail::imputer {

// Donors are compared this many at a time: four packs of the widest kind.
inline constexpr Index kTile = 64;

// Columns, each with a row's value there.
using ObservedCells = std::vector<std::pair<Index, float>>;

// The weighted mean square difference between a row and each donor of a tile. `values` and
// `weights` hold kTile numbers for each column.
void tile_distances(const ObservedCells& row, const float* values, const float* weights,
                    float* distances);

// The mean of the columns' variograms, up to this lag.
std::vector<double> variogram(const Matrix& series, Index longest);

}  // namespace bayesmf::detail::imputer
