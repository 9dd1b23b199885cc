// The one rule by which noise models are compared. docs/noise.md gives the reasons.
#pragma once

#include "methods/gaussian/select/cross_validation.hpp"

namespace bayesmf::detail {

// The evidence that a challenger needs, in nats for each cell. Heavy tails alone give a robust fit
// of most real matrices less than the first. Scales for rows gain up to 0.2 on faces, and still
// fill their cells worse. The last only makes the simpler model win a tie.
inline constexpr double kDecisive = 0.08, kDecisiveForRows = 0.25, kSlight = 0.004;
// Views share one mixture. One of zeros and ones gives it up to 0.15, and is then filled worse.
inline constexpr double kDecisiveForViews = 0.25;

// kDecisive, or less for a matrix of so many cells that rare outliers are no chance.
double needed_for_mixture(double cells);

// Whether a's held-out errors, absolute and squared together, exceed b's by more than a trifle
// and `chance` standard errors.
bool errs_more(const Candidate& a, const Candidate& b, double chance = 1.0);

// The logarithm of the ratio of their absolute errors.
double excess_error(const Candidate& a, const Candidate& b);

// `cells` are the observed ones of the whole matrix.
bool beats(const Candidate& challenger, const Candidate& incumbent, double needed, double cells);

}  // namespace bayesmf::detail
