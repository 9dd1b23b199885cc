// The passes of a fit to counts.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

CountTotals answer(const RowBlock& block, const SurveyCounts& request);
Answer<CountSums> answer(const RowBlock& block, const SweepCounts& request);
Answer<CountSums> answer(const RowBlock& block, const InspectCounts& request);

// Throws std::invalid_argument if a survey found a negative cell.
void require_no_negative(const CountTotals& survey);

struct SolvedCounts {
  Factor scores;  // with calibrated variances
  Index empty_rows = 0;
  Index observed = 0;
  double bound = 0.0;  // under the model's dispersion, less the saturated log likelihood
};

// Iterates each row on its own until it settles.
SolvedCounts solve_counts(const RowBlock& block, const Matrix& columns, const CountModel& model);

}  // namespace bayesmf::detail
