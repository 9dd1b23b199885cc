// Making the blend's deviations honest, by its errors on held-out cells (as in conformal
// prediction).
#pragma once

#include "impute/blend.hpp"

namespace bayesmf::detail::imputer {

Calibration calibrate(const std::vector<HeldOutCell>& cells, const Blend& blend,
                      const Columns& columns);

// The unit of a cell's error, from the blend's variance there. Both are in working units.
double error_unit(const Calibration& calibration, const Columns& columns, Index column,
                  double variance);

// The error, in those units, that this share of errors lies below.
double error_quantile(const Calibration& calibration, double share);

}  // namespace bayesmf::detail::imputer
