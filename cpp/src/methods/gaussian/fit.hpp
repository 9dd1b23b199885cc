// A whole fit of measurements, over any executor.
#pragma once

#include "fit/monitor.hpp"
#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// These do not check the options.
Fitted fit_batch(Executor& executor, const RobustOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints = {});
Fitted fit_batch(Executor& executor, const NmfOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints = {});

}  // namespace bayesmf::detail
