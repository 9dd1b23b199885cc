// Errors for bad input.
#pragma once

#include <sstream>
#include <stdexcept>

namespace bayesmf::detail {

// Throws std::invalid_argument with the parts joined, unless `holds`.
template <class... Parts>
void require(bool holds, const Parts&... parts) {
  if (holds) return;
  std::ostringstream message;
  (message << ... << parts);
  throw std::invalid_argument(message.str());
}

}  // namespace bayesmf::detail
