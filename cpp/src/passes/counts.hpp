// The passes of a fit to counts.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

CountTotals answer(const RowBlock& block, const SurveyCounts& request);
Answer<CountSums> answer(const RowBlock& block, const SweepCounts& request);
Answer<CountSums> answer(const RowBlock& block, const InspectCounts& request);
DispersionCurves answer(const RowBlock& block, const ProfileDispersions& request);
Answer<ScreenSums> answer(const RowBlock& block, const ScreenCounts& request);
Listed answer(const RowBlock& block, const MeasureCounts& request);

// The rows of a block that have the same level of every covariate.
struct RowGroup {
  std::vector<Index> levels, rows;

  // 1 x columns: what its levels multiply the means by.
  Matrix factors(const CountColumnsFit& fit) const;
};
// Throws std::invalid_argument unless the covariates are indicators.
std::vector<RowGroup> groups_of(const RowBlock& block);

// The factor with these numbers as further coordinates, which have no variance.
Factor with_coordinates(const Factor& factor, const Matrix& more);

// Throws std::invalid_argument if a survey found a negative cell.
void require_no_negative(const CountTotals& survey);

// Counts are wild beyond this normal quantile. Real ones have heavier tails than their model, and
// at the 4 of measurements, held-out counts of single cells were predicted less well.
inline constexpr double kWildCountLimit = 5;

struct SolvedCounts {
  Factor scores;  // with calibrated variances
  Index empty_rows = 0;
  // Rows x 1. The ELBOs are under the model's dispersions, and less the saturated likelihood. In
  // the screened one, a wild cell counts as if it lay at its limit.
  Matrix observed, bounds, screened_bounds;
};

// Iterates each row on its own until it settles. Wild cells are left out if `fit` has a limit.
SolvedCounts solve_counts(const RowBlock& block, const ScreenCounts& fit);

}  // namespace bayesmf::detail
