// The answers that differ for a model of a video's background. See online/foreground.hpp.
#pragma once

#include "apply/answers.hpp"
#include "online/foreground.hpp"

namespace bayesmf::detail {

Scores frame_scores(const Posterior&, const Observations&, int, const Callbacks&, std::any*);
CellVerdicts frame_verdicts(const Posterior&, const Factor&, const Observations&, bool, int);

}  // namespace bayesmf::detail
