#include "likelihoods/negative_binomial.hpp"

#include <algorithm>
#include <cmath>

#include "special/gamma.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kMostTerms = 400;  // of a sum of probabilities

// log Gamma(x + 1) - x log x + x, which grows only as log(x) / 2.
double stirling_remainder(double x) {
  if (x <= 0) return 0.0;
  if (x < 1e3) return log_gamma(x + 1) - x * std::log(x) + x;
  return (kLogTwoPi + std::log(x)) / 2 + 1 / (12 * x);
}

// a log(a / b) - a + b, given also a - b.
double divergence(double a, double b, double difference) {
  if (a <= 0) return b;
  const double z = difference / b;
  if (std::abs(z) < 1e-4) return difference * z * (0.5 - z * (1.0 / 6 - z / 12));
  return a * (z > -0.5 ? std::log1p(z) : std::log(a / b)) - difference;
}

// P(X <= x), by Barndorff-Nielsen's r* at the continuity-corrected point x + 1/2.
double saddlepoint_cdf(const NegativeBinomial& law, double x) {
  const double m = law.mean, d = law.dispersion, y = x + 0.5, deviation = std::sqrt(m + d * m * m);
  double z = (y - m) / deviation;
  if (std::abs(z) < 1e-3) {
    z += (1 + 2 * d * m) / deviation / 6;  // the limit: a sixth of the skewness
  } else {
    const double root = std::copysign(std::sqrt(2 * law.half_deviance(y)), z);
    const double tilt = std::log1p((y - m) / (m * (1 + d * y)));
    z = root + std::log(2 * std::sinh(tilt / 2) * std::sqrt(y + d * y * y) / root) / root;
  }
  return std::erfc(-z / std::sqrt(2.0)) / 2;
}

}  // namespace

double saturated_log_probability(double x, double dispersion) {
  if (dispersion * x < 1e-12) return -stirling_remainder(x);
  const double size = 1 / dispersion;
  return stirling_remainder(x + size) - stirling_remainder(size) - stirling_remainder(x) -
         std::log1p(dispersion * x);
}

NegativeBinomial NegativeBinomial::predictive(double mean, double variance, double dispersion) {
  constexpr double kLeastMean = 1e-100;
  mean = std::max(mean, kLeastMean);
  return {mean, dispersion + (1 + dispersion) * variance / square(mean)};
}

double NegativeBinomial::half_deviance(double x) const {
  // As two Poisson divergences, of the successes and the failures, neither of which is negative.
  const double weight = 1 / (1 + dispersion * mean), scale = (1 + dispersion * x) * weight;
  const double excess = (x - mean) * weight;
  return divergence(x, mean * scale, excess) +
         (dispersion > 1e-100 ? divergence(1 / dispersion, scale / dispersion, -excess) : 0.0);
}

double NegativeBinomial::log_probability(double x) const {
  return saturated_log_probability(x, dispersion) - half_deviance(x);
}

double NegativeBinomial::quantile(double share) const {
  double low = -1;  // the cdf is below `share` here
  // A wide law has much of its mass on the first few counts, however large its mean.
  if (mean < kMostTerms || dispersion * kMostTerms > std::sqrt(mean)) {
    const double odds = mean / (1 + dispersion * mean);
    double term = std::exp(-half_deviance(0)), total = term;
    for (low = 0; low < kMostTerms; ++low) {
      if (total >= share) return low;
      total += term *= odds * (1 + dispersion * low) / (low + 1);
    }
    --low;
  }
  double high = std::max(low, std::floor(mean)) + 1;
  for (double step = std::ceil(2 * std::sqrt(mean + dispersion * mean * mean));
       saddlepoint_cdf(*this, high) < share; step *= 2)
    low = high, high += step;
  while (true) {
    const double middle = std::floor((low + high) / 2);
    if (!(middle > low && middle < high)) return high;
    (saddlepoint_cdf(*this, middle) < share ? low : high) = middle;
  }
}

}  // namespace bayesmf::detail
