// A whole fit to counts, over any executor.
#pragma once

#include "fit/monitor.hpp"
#include "methods/gamma/problem.hpp"

namespace bayesmf::detail {

// This does not check the options.
Fitted fit_batch(Executor& executor, const CountOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints = {});

}  // namespace bayesmf::detail
