// Many items' full covariances in new coordinates.
#pragma once

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

// map' S map for each row S of `from`. Both are packed.
Matrix mapped_covariances(const Matrix& from, const Matrix& map, int threads);

}  // namespace bayesmf::detail
