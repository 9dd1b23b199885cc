// Covariates and known components: the coordinates whose values on one side the caller gave. Each
// is scaled to a root mean square of 1, so that its own units do not matter.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

// Throws std::invalid_argument if one covariate follows from the others and the offsets.
void check_covariates(const Problem& problem);

// Whether offsets, or covariates that add up to a constant, give each column a level.
bool has_own_level(const Problem& problem);

// Writes the known components, in working units, into the last coordinates.
void place_known(const Problem& problem, Matrix& columns);

// Adds the covariates to the sums of rows that are otherwise all `row`.
void add_covariates(const Problem& problem, const Matrix& row, FactorSums& sums);

// 1 x coordinates: a working unit of each score, in the data's units.
Matrix score_units_of(const Problem& problem, const State& state);

// The known components, and then the learned ones.
std::vector<Index> component_coordinates(const Problem& problem, const State& state);

// The map that puts them first, in that order.
Matrix known_first(const Problem& problem, const State& state);

}  // namespace bayesmf::detail
