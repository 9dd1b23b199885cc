// A fit that foreign rows do not shape, by concentration steps (Rousseeuw and Van Driessen 1999).
#pragma once

#include "fit/monitor.hpp"

namespace bayesmf::detail {

// A fit in which these rows count as missing. All but the last only serve to choose them.
using FitWithout =
    std::function<Fitted(const RobustOptions& options, const std::vector<Index>& rows, bool last)>;

// The rows that were trimmed get their scores as new rows do.
Fitted trimmed_fit(Executor& executor, const RobustOptions& options, const FitWithout& fit_without);

}  // namespace bayesmf::detail
