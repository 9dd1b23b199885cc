// Moments of a normal distribution truncated to [0, infinity), by z = mean / deviation.
#include <cmath>

#include "bayesmf/special.hpp"
#include "domain.hpp"

namespace bayesmf {
namespace {

// Above this z the truncation changes neither moment in double precision.
constexpr double kUntruncated = 9;
// Below this z the textbook formulas would lose more than three digits to cancellation.
constexpr double kFarTail = -4;

// With the hazard h = pdf(z) / cdf(z), the mean is z + h and the variance 1 - h (z + h).
TruncatedNormalMoments from_hazard(double z, double deviation) {
  constexpr double kRootTwoOverPi = 0.79788456080286535588;
  constexpr double kRootHalf = 0.70710678118654752440;
  const double hazard = kRootTwoOverPi * std::exp(-z * z / 2) / std::erfc(-z * kRootHalf);
  const double mean = z + hazard;
  return {mean * deviation, (1 - hazard * mean) * deviation * deviation};
}

// The density tends to an exponential of this rate. In units of 1 / rate, the ratios
// r_k = E[x^k] / E[x^(k-1)] obey r_k = k / (1 + r_(k+1) / z^2), which is Laplace's continued
// fraction for Mills' ratio (Abramowitz and Stegun 26.2.14). The variance is r_1 (r_2 - r_1).
TruncatedNormalMoments from_continued_fraction(double z, double rate) {
  const double inverse_square = 1 / (z * z);
  double numerator = 0;
  double denominator = 1;
  for (int k = 7 + static_cast<int>(-130 / z); k >= 2; --k) {
    const double next_denominator = denominator + inverse_square * numerator;
    numerator = k * denominator;
    denominator = next_denominator;
  }
  const double second = numerator / denominator;
  const double first = 1 / (1 + inverse_square * second);
  const double unit = 1 / rate;
  return {first * unit, first * (second - first) * unit * unit};
}

}  // namespace

TruncatedNormalMoments truncated_normal_moments(double mean, double precision) {
  detail::require_finite_argument("mean", mean);
  detail::require_positive_argument("precision", precision);
  const double root_precision = std::sqrt(precision);
  const double z = mean * root_precision;
  if (z > kUntruncated) return {mean, 1 / precision};
  if (z < kFarTail) return from_continued_fraction(z, -mean * precision);
  return from_hazard(z, 1 / root_precision);
}

}  // namespace bayesmf
