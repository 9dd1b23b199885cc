// The passes of a fit to counts.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

// The totals and the column sums, with the first negative cell. If the pass has a model, the
// saturated log likelihood is that of its weight_dispersion.
Statistics survey_counts(const RowBlock& block, const Pass& pass);

// Throws std::invalid_argument if a survey found a negative cell.
void require_no_negative(const Statistics& survey);

// A sweep updates each row once. An inspection leaves the means, gives them calibrated variances,
// and fetches the chosen rows. Without row posteriors, both begin from the prior.
Outcome pass_over_counts(const RowBlock& block, const Pass& pass);

struct SolvedCounts {
  Factor scores;  // with calibrated variances
  Index empty_rows = 0;
  Index observed = 0;
  double bound = 0.0;  // under the model's dispersion, less the saturated log likelihood
};

// Iterates each row on its own until it settles.
SolvedCounts solve_counts(const RowBlock& block, const Pass& pass);

}  // namespace bayesmf::detail
