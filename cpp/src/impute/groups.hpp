// Cutting a wide table into groups of related columns. A full covariance costs the square of its
// columns, so groups of a bounded size keep the whole linear. The linear fit spans them all.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// `values` are standardized. Within a group, the columns with the most cells come first.
std::vector<std::vector<Index>> related_columns(const Matrix& values, std::uint32_t seed);

}  // namespace bayesmf::detail::imputer
