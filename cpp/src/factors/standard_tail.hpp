// The moments of N(t, 1) truncated to [0, infinity), for a pack of locations t.
#pragma once

#include <array>

#include "factors/item_pack.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// For x = |t|, write the mean at location -x as g = 1 / (x + k). Its variance is then g (k - g),
// free of cancellation, and Mills' ratio is 1 / (x + g). The smooth function k (x + c) is a
// polynomial in (x - c) / (x + c), interpolated once from truncated_normal_moments.
class StandardTail {
 public:
  struct Summary {
    Lanes mean, variance, entropy;
  };

  static const StandardTail& instance();

  BAYESMF_INLINE Lanes mean(Lanes t) const {
    const Parts p = parts(t);
    return t > 0.0 ? t + p.hazard : p.g;
  }

  Summary summary(Lanes t) const {
    const Parts p = parts(t);
    const auto inside = t > 0.0;
    const Lanes log = simd::log<double>(inside ? 1.0 - p.density / (p.x + p.g) : p.x + p.g);
    return {inside ? t + p.hazard : p.g,
            inside ? 1.0 - p.hazard * (t + p.hazard) : p.g * (p.k - p.g),
            0.5 + (inside ? log + 0.5 * (kLogTwoPi - t * p.hazard) : 0.5 * p.x * p.g - log)};
  }

 private:
  static constexpr int kTerms = 20;
  static constexpr double kCenter = 4.0;
  struct Parts {
    Lanes x, k, g, density, hazard;
  };

  StandardTail();

  BAYESMF_INLINE Parts parts(Lanes t) const {
    const Lanes x = simd::max(t, -t), inverse = 1.0 / (x + kCenter), u = (x - kCenter) * inverse;
    const Lanes u2 = u * u, u4 = u2 * u2;
    Lanes polynomial{};
    for (int i = kTerms - 4; i >= 0; i -= 4) {
      const double* c = coefficients_.data() + i;
      polynomial = polynomial * u4 + ((c[0] + c[1] * u) + (c[2] + c[3] * u) * u2);
    }
    const Lanes k = polynomial * inverse, reach = x + k, top = x * reach + 1.0;
    const Lanes density = simd::exp_nonpositive<double>(-0.5 * (x * x + kLogTwoPi));
    return {x, k, 1.0 / reach, density, density * top / (top - density * reach)};
  }

  std::array<double, kTerms> coefficients_{};
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
