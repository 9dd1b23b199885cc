#include "apply/new_rows.hpp"

#include <cmath>

#include "data/censoring.hpp"
#include "factors/factor.hpp"
#include "model/checks.hpp"

namespace bayesmf::detail {
namespace {

Observations checked_cells(const Posterior& model, const MatrixView& X, const SideData& sides) {
  check(model, X);
  const Frozen& frozen = model.frozen;
  require(sides.deviations || frozen.deviation_units.empty(),
          "The model was fitted with std, so it needs std for these rows too.");
  require(
      !sides.deviations || !frozen.deviation_units.empty(),
      "The model was fitted without std, so it cannot use it. Fit it with std, or leave it out.");
  return prepared({X, sides},
                  {frozen.detection_limits, frozen.missing_curve, frozen.typical_deviations});
}

}  // namespace

Observations new_rows(const Posterior& model, const MatrixView& X, const SideData& sides) {
  require(sides.covariates.columns() == model.covariate_effects.rows(),
          "The model was fitted with ", model.covariate_effects.rows(),
          " covariates, but these rows have ", sides.covariates.columns(), ". Give the same ones.");
  return checked_cells(model, X, sides);
}

Observations new_rows(const Posterior& model, const Factor& scores, const MatrixView& X,
                      const SideData& sides) {
  require(shape_of(X).rows == scores.mean.rows(), "X has ", shape_of(X).rows,
          " rows, but there are scores for ", scores.mean.rows(), ".");
  return checked_cells(model, X, sides);
}

double noise_scale(const Posterior& model, const Factor& scores, const Observations& cells,
                   Index row, Index column) {
  const double scale = model.noise.feature_scales[column] * scale_of(scores, row);
  if (model.frozen.typical_deviations.empty()) return scale;
  const double own = cells.side(side_array::deviation, row, column);
  return scale * (own > 0 && std::isfinite(own) ? own : model.frozen.typical_deviations[column]);
}

}  // namespace bayesmf::detail
