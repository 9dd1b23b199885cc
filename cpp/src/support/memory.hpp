// Storage for arrays.
#pragma once

#include <cstddef>
#include <memory>

namespace bayesmf::detail {

// Uninitialised, and aligned to a cache line. Eigen splits its sums by address, so without a fixed
// alignment their bits would vary. Throws a std::bad_alloc whose message gives the size.
std::shared_ptr<void> allocate(std::size_t bytes);

}  // namespace bayesmf::detail
