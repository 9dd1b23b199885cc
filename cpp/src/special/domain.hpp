// Argument checks shared by the special functions.
#pragma once

#include <cmath>
#include <sstream>
#include <stdexcept>

namespace bayesmf::detail {

[[noreturn]] inline void throw_outside_domain(const char* name, double value, const char* rule) {
  std::ostringstream message;
  message << name << " must be " << rule << ", got " << value;
  throw std::invalid_argument(message.str());
}

inline void require_finite_argument(const char* name, double value) {
  if (!std::isfinite(value)) throw_outside_domain(name, value, "finite");
}

inline void require_positive_argument(const char* name, double value) {
  if (!(std::isfinite(value) && value > 0)) {
    throw_outside_domain(name, value, "finite and positive");
  }
}

}  // namespace bayesmf::detail
