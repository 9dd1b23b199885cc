// The noise scales of columns and rows.
//
// A column's weight multiplies its cells and its loadings alike, so to the rest of the engine it is
// only a change of the column's unit. A row's weight multiplies its residuals alone, and is kept
// with the row's posterior.
#pragma once

#include <optional>

#include "likelihoods/scale_prior.hpp"
#include "model/profile.hpp"

namespace bayesmf::detail {

// Which sides have scales.
struct Scaling {
  bool columns = false;
  bool rows = false;
};
BAYESMF_RECORD(Scaling, s.columns, s.rows)

struct Scales {
  Matrix weights;  // 1 x columns, or empty for ones
  ScalePrior column_prior;
  std::optional<ScalePrior> row_prior;  // for the next pass; unset if rows have no scales
  ScaleSums column_sums, row_sums;
  // The least so far of the median column's noise, in its own unit. Zero without scales.
  double typical_noise = 0.0;
  Matrix floors;  // 1 x columns, or empty: a variance that is added to that of each residual

  double weight(Index column) const { return weights.empty() ? 1.0 : weights[column]; }
  // The geometric mean of the rows' scales.
  double typical_row_scale() const {
    return row_sums.items > 0 ? std::exp(-row_sums.logs / (2 * row_sums.items)) : 1.0;
  }
  double bound() const { return column_sums.bound + row_sums.bound; }
};
BAYESMF_RECORD(Scales, s.weights, s.column_prior, s.row_prior, s.column_sums, s.row_sums,
               s.typical_noise, s.floors)

// `scales` with weights of 1 on the sides that `scaling` adds to it.
Scales with_sides(Scales scales, const Scaling& scaling, const ColumnUnits& columns,
                  double noise_variance);

// Gives each column its best weight, and returns the factors by which the weights changed.
Matrix reweigh_columns(Scales& scales, const std::vector<ScaleObjective>& objectives,
                       const Matrix& n_observed);

// Brings the columns' sums up to date with these numbers of cells.
void recount_columns(Scales& scales, const Matrix& n_observed);

// Takes in the sums of the rows' new weights.
void absorb_rows(Scales& scales, const ScaleSums& sums);

// Sets the floors for the present weights. They fall with the noise, which can only raise the ELBO.
void lower_floors(Scales& scales, const ColumnUnits& columns, double noise_variance);

}  // namespace bayesmf::detail
