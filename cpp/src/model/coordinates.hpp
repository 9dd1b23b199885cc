// The coordinates of scores and loadings. The first `rank` are free on both sides. Each of the rest
// is fixed on one side. In order, those are for the features' offsets (the score is 1), the
// samples' offsets (the loading is fixed), the covariates, and the known components.
#pragma once

#include "model/profile.hpp"

namespace bayesmf::detail {

enum class Side { rows, columns };
inline Side opposite(Side side) { return side == Side::rows ? Side::columns : Side::rows; }

// Covariates and known components are scaled to a root mean square of 1, so that their own units
// do not matter. Beside offsets the covariates are centred first, so that their origin does not.
struct Coordinates {
  Center center = Center::none;
  Matrix covariate_gains;   // 1 x covariates: from the data's units to working ones
  Matrix covariate_means;   // 1 x covariates, in working units: left to the offsets, or zeros
  Matrix known;             // columns x known components, in the data's units
  Matrix known_sizes;       // 1 x known components: in working units, before their own scaling
  double score_unit = 1.0;  // of a free coordinate, in the data's units
  double sample_offset_unit = 1.0;

  Index n_offsets() const { return static_cast<Index>(center); }
  Index n_covariates() const { return covariate_gains.size(); }
  Index n_known() const { return known.columns(); }
  Index n_supplied() const { return n_covariates() + n_known(); }
  Index n_fixed() const { return n_offsets() + n_supplied(); }

  std::vector<Index> fixed_on(Side side, Index rank) const;
  // The known components, and then the learned ones.
  std::vector<Index> components(Index rank) const;
  // The map that puts them first, in that order.
  Matrix components_first(Index rank) const;
  // 1 x coordinates: a working unit of each score, in the data's units.
  Matrix score_units(Index rank) const;
};
BAYESMF_RECORD(Coordinates, s.center, s.covariate_gains, s.covariate_means, s.known, s.known_sizes,
               s.score_unit, s.sample_offset_unit)

Coordinates coordinates_of(const Profile& data, Center center, const Matrix& known);

// Throws std::invalid_argument if one covariate follows from the others and the offsets.
void check_covariates(const Profile& data, const Coordinates& coordinates);

// Whether offsets, or covariates that add up to a constant, give each column a level.
bool has_own_level(const Profile& data, const Coordinates& coordinates);

}  // namespace bayesmf::detail
