#include "factors/gamma_posterior.hpp"

#include "kernels/simd.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

using Doubles = simd::Pack<double>;
constexpr Index kLanes = simd::kLanes<double>;

struct Terms {
  Doubles geometric, logarithm, entropy;
};

// The recurrences of the gamma and digamma functions raise the shape by kShift, from where
// Stirling's series is good to 1e-10 (Abramowitz and Stegun 6.1.40 and 6.3.18). The terms that grow
// with the shape are cancelled by hand, so a huge count loses no digits.
Terms terms_of(Doubles mean, Doubles variance) {
  constexpr int kShift = 6;
  constexpr double kLeastShare = 1e-12;
  const Doubles shape = mean * (mean / variance), raised = shape + double{kShift};
  Doubles product = shape, derivative = simd::splat(1.0);
  for (int i = 1; i < kShift; ++i) {
    derivative = derivative * (shape + 1.0 * i) + product;
    product *= shape + 1.0 * i;
  }
  const Doubles y = 1.0 / raised, z = y * y;
  // digamma(shape) - log(raised)
  const Doubles gap =
      -0.5 * y - z * (1. / 12 - z * (1. / 120 - z * (1. / 252 - z / 240.))) - derivative / product;
  const Doubles series = y * (1. / 12 - z * (1. / 360 - z * (1. / 1260 - z / 1680.)));
  const Doubles level = mean * raised / shape;
  return {simd::max(level * simd::exp_nonpositive<double>(gap), kLeastShare * mean),
          simd::log<double>(level) + gap,
          (kShift - 0.5) * simd::log<double>(raised) - simd::log<double>(product) - shape * gap +
              series + (kLogTwoPi / 2 - kShift)};
}

}  // namespace

BAYESMF_KERNEL(void, gamma_terms,
               (const double* means, const double* variances, Index n, double* geometric,
                double* logarithm, double* entropy),
               (means, variances, n, geometric, logarithm, entropy)) {
  for (Index first = 0; first < n; first += kLanes) {
    const Index count = std::min(kLanes, n - first);
    const auto read = [&](const double* from) {
      if (count == kLanes) return simd::load(from + first);
      double lanes[kLanes];
      for (Index i = 0; i < kLanes; ++i) lanes[i] = from[first + std::min(i, count - 1)];
      return simd::load(lanes);
    };
    const auto write = [&](double* to, Doubles values) {
      if (count == kLanes) return simd::store(to + first, values);
      std::memcpy(to + first, &values, sizeof(double) * count);
    };
    const Doubles mean = read(means);
    const Terms terms = variances ? terms_of(mean, read(variances))
                                  : Terms{mean, simd::log<double>(mean), Doubles{}};
    write(geometric, terms.geometric);
    write(logarithm, terms.logarithm);
    write(entropy, terms.entropy);
  }
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
