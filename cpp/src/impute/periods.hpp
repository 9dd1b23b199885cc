// Finding the cycles of a time series.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// None, or the length in rows of the clearest cycle, and perhaps of a longer one that is made of
// it, as a week is of days. `series` is standardized.
std::vector<Index> periods_of(const Matrix& series);

}  // namespace bayesmf::detail::imputer
