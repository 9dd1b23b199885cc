// The imputer's structs as records. The names under Imputer are part of the model file's format.
#pragma once

#include "bayesmf/imputer.hpp"
#include "support/public_fields.hpp"

namespace bayesmf {
namespace imputer_parts {

BAYESMF_RECORD(Columns, s.center, s.unit, s.floor, s.ceiling, s.two_valued, s.whole, s.deviation,
               s.lowest, s.highest, s.fence, s.log_sign, s.log_origin, s.log_center, s.log_unit)
BAYESMF_RECORD(LocalMixture, s.degrees_of_freedom, s.weights, s.means, s.covariances)
BAYESMF_RECORD(Ensemble, s.global, s.local)
BAYESMF_RECORD(ColumnGroup, s.columns, s.plain, s.logarithmic)
BAYESMF_RECORD(Donors, s.values, s.observed)
BAYESMF_RECORD(Calibration, s.column_factors, s.exponent, s.error_quantiles, s.error_deviation)

}  // namespace imputer_parts

BAYESMF_RECORD(ImputerOptions, s.threads, s.seed, s.detection_limits, s.missingness)
BAYESMF_RECORD(Imputer, s.n_observed, s.held_out_error, s.held_out_error_of_mean, s.weights,
               s.n_rows_learned, s.n_learned, s.columns, s.linear, s.groups, s.donors,
               s.calibration, s.detection_limits, s.missing_curve)

}  // namespace bayesmf
