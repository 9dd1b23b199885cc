#include "factors/standard_tail.hpp"

#include <cmath>

#include "bayesmf/special.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

const StandardTail& StandardTail::instance() {
  static const StandardTail tail;
  return tail;
}

StandardTail::StandardTail() {
  const auto angle = [](int node) { return std::acos(-1.0) * (node + 0.5) / kTerms; };
  std::array<double, kTerms> values{};
  for (int node = 0; node < kTerms; ++node) {
    const double u = std::cos(angle(node)), x = kCenter * (1 + u) / (1 - u);
    const TruncatedNormalMoments exact = truncated_normal_moments(-x, 1.0);
    values[node] = (exact.variance / exact.mean + exact.mean) * (x + kCenter);
  }
  // Chebyshev's series, gathered into powers of u by T_{n+1} = 2 u T_n - T_{n-1}, with T_{-1} = u.
  std::array<double, kTerms + 1> before{0.0, 1.0}, current{1.0};
  for (int n = 0; n < kTerms; ++n) {
    double weight = 0.0;
    for (int node = 0; node < kTerms; ++node) weight += values[node] * std::cos(n * angle(node));
    weight *= (n == 0 ? 1.0 : 2.0) / kTerms;
    for (int i = 0; i < kTerms; ++i) coefficients_[i] += weight * current[i];
    for (int i = 0; i <= kTerms; ++i) before[i] = (i > 0 ? 2 * current[i - 1] : 0.0) - before[i];
    before.swap(current);
  }
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
