// Order statistics.
#pragma once

#include <algorithm>
#include <vector>

namespace bayesmf::detail {

// Interpolates between neighbouring values, and reorders `values`. Zero if there are none.
inline double quantile(std::vector<double>& values, double share) {
  if (values.empty()) return 0.0;
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(position);
  std::nth_element(values.begin(), below, values.end());
  const double rest = position - static_cast<double>(below - values.begin());
  if (rest == 0.0) return *below;
  return *below + rest * (*std::min_element(below + 1, values.end()) - *below);
}

inline double median(std::vector<double>& values) { return quantile(values, 0.5); }

}  // namespace bayesmf::detail
