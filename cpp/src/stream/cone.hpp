// Non-negative components that were fitted to few rows span too narrow a cone: later rows would
// need a negative score. Updates cannot mend that, as the earlier rows' scores are fixed in the
// sums. But taking a share of one component off the others, and adding it to that component's
// scores, leaves every earlier row's fit as it is.
#pragma once

#include "stream/scoring.hpp"

namespace bayesmf::detail {

// Widens the cone to hold these rows, as far as the components stay non-negative. Returns whether
// the rows should be scored again.
bool widen_cone(RunningModel& model, const MatrixView& rows, const Scored& scored,
                const StreamSettings& options);

}  // namespace bayesmf::detail
