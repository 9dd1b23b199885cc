// The screen and the row step on a stream's rows.
#pragma once

#include <functional>

#include "online/running_model.hpp"

namespace bayesmf::detail {

// `state` gives the components, the noise and the scores' prior.
Scored score_rows(State state, const MatrixView& rows, bool single_precision, int threads,
                  const std::function<void()>& poll);

}  // namespace bayesmf::detail
