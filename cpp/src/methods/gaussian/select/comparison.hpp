// The one rule by which noise models are compared. docs/noise.md gives the reasons.
#pragma once

#include "methods/gaussian/select/cross_validation.hpp"

namespace bayesmf::detail {

// Whether a's held-out errors, to this power, exceed b's by more than chance and a trifle.
bool errs_more(const Candidate& a, const Candidate& b, int power);

// -1 if the challenger's absolute or squared errors are larger, or else +1 if its squared errors
// are smaller, and 0 if they tie.
int compare_errors(const Candidate& challenger, const Candidate& incumbent);

// Each candidate in turn challenges the best so far. Gaussian ones go first.
const Candidate& winner_of(const std::vector<Candidate>& candidates);

}  // namespace bayesmf::detail
