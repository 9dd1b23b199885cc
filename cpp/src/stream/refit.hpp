// A batch fit of the rows that a stream keeps, and the way from its old factors to the new ones.
#pragma once

#include "stream/memory.hpp"

namespace bayesmf::detail {

// The noise is chosen while the stream is young, and kept afterwards. Nothing is returned if no
// cell is observed.
std::optional<Posterior> fit_kept_rows(const StreamMemory& memory, bool young,
                                       bool single_precision, const StreamSettings& settings,
                                       const std::function<void()>& poll);

// The evidence of earlier rows under the model `before`, in the units and factors of `now`.
Evidence translated(const Evidence& past, const RunningModel& before, const RunningModel& now);

// The deviation of the noise's bulk in a typical column, in the data's units.
double typical_noise(const Likelihood& likelihood);

}  // namespace bayesmf::detail
