// From the cells as the caller gave them to the cells as a pass reads them.
#pragma once

#include "data/observations.hpp"
#include "support/public_fields.hpp"

namespace bayesmf::detail {

// The rules that censor cells which the caller has not marked: detection limits, and a curve that
// gives the chance that a small value is missing.
struct Censoring {
  DetectionLimits limits;
  MissingCurve curve;
  Matrix typical_deviations = {};  // 1 x columns: for a NaN under the curve that has none

  std::vector<Index> trimmed_rows = {};  // in increasing order: rows that count as missing

  bool any() const {
    return !limits.low.empty() || !limits.high.empty() || !curve.thresholds.empty();
  }
};
BAYESMF_RECORD(Censoring, s.limits, s.curve, s.typical_deviations, s.trimmed_rows)

// A cell whose deviation is infinite becomes missing. One at or beyond a limit is censored at that
// limit, and under a curve a NaN is censored at its threshold. Throws std::invalid_argument for bad
// side data, counting rows from `first_row`.
Observations prepared(const Observations& X, const Censoring& censoring, Index first_row = 0);

}  // namespace bayesmf::detail
