// The imputer's structs as records. The names under Imputer are part of the model file's format.
#pragma once

#include "bayesmf/imputer.hpp"
#include "support/public_fields.hpp"

namespace bayesmf {
namespace imputer_parts {

BAYESMF_RECORD(Category, s.column, s.levels)
BAYESMF_RECORD(Columns, s.center, s.unit, s.floor, s.ceiling, s.two_valued, s.whole, s.deviation,
               s.spread, s.log_sign, s.log_origin, s.log_center, s.log_unit, s.log_limit)
BAYESMF_RECORD(LocalMixture, s.degrees_of_freedom, s.weights, s.means, s.covariances)
BAYESMF_RECORD(Ensemble, s.global, s.local)
BAYESMF_RECORD(Dynamics, s.coefficients, s.precision)
BAYESMF_RECORD(ColumnGroup, s.columns, s.plain, s.logarithmic, s.dynamics)
BAYESMF_RECORD(Donors, s.values, s.observed)
BAYESMF_RECORD(Calibration, s.column_factors, s.exponent, s.error_quantiles, s.error_deviation)
BAYESMF_RECORD(Blend, s.weights, s.time_odds, s.indicator_power, s.softmax_power, s.calibration,
               s.held_out_error)

}  // namespace imputer_parts

BAYESMF_RECORD(ImputerOptions, s.threads, s.seed, s.detection_limits, s.missingness, s.categorical,
               s.time_series, s.periods)
BAYESMF_DERIVED_RECORD(Imputer, imputer_parts::Blend, s.n_observed, s.held_out_error_of_mean,
                       s.categories, s.periods, s.n_rows_learned, s.n_learned, s.columns, s.linear,
                       s.groups, s.softmax, s.donors, s.blend_without_donors, s.detection_limits,
                       s.missing_curve)

}  // namespace bayesmf
