// Robust spreads and ties, from a few dozen sampled values of each column.
#pragma once

#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

using ColumnSamples = std::vector<std::vector<double>>;

inline constexpr std::size_t kFewestForSpread = 8;  // values

// The typical distance of those values that differ from the centre, so that a matrix that is mostly
// zeros takes its scale from the other cells. Zero if none differ by more than rounding.
double spread_about(const std::vector<double>& values, double center);

// The chance that two of the values are equal.
double tie_chance(std::vector<double> values);

// At most a few thousand of the values, evenly spread, each less its column's centre.
std::vector<double> thinned(const ColumnSamples& columns, const Matrix& centers);

// Returns the spacing of the values if most of them repeat, and otherwise zero.
double resolution_of(std::vector<double> values);

// Spreads from a few values differ by chance. This shrinks their logarithms toward the common one,
// by the share of their variance that chance explains, but by no more than chance could.
void shrink(std::vector<double>& spreads, const ColumnSamples& columns, double common);

}  // namespace bayesmf::detail
