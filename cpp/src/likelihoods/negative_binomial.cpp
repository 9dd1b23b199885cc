#include "likelihoods/negative_binomial.hpp"

#include <algorithm>
#include <cmath>

#include "special/gamma.hpp"
#include "support/numbers.hpp"
#include "support/statistics.hpp"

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

// The normal quantile of P(X <= x), by Barndorff-Nielsen's r* at the continuity-corrected point x +
// 1/2.
double saddlepoint_score(const NegativeBinomial& law, double x) {
  const double m = law.mean, d = law.dispersion, y = x + 0.5, deviation = std::sqrt(m + d * m * m);
  double z = (y - m) / deviation;
  if (std::abs(z) < 1e-3) {
    z += (1 + 2 * d * m) / deviation / 6;  // the limit: a sixth of the skewness
  } else {
    const double root = std::copysign(std::sqrt(2 * law.half_deviance(y)), z);
    const double tilt = std::log1p((y - m) / (m * (1 + d * y)));
    z = root + std::log(2 * std::sinh(tilt / 2) * std::sqrt(y + d * y * y) / root) / root;
  }
  return z;
}

}  // namespace

double saturated_log_probability(double x, double dispersion) {
  if (dispersion * x < 1e-12) return -stirling_remainder(x);
  const double size = 1 / dispersion;
  return stirling_remainder(x + size) - stirling_remainder(size) - stirling_remainder(x) -
         std::log1p(dispersion * x);
}

double outlier_log_probability(double x, double mean) {
  constexpr double kOutlierShare = 1e-3;
  const double c = mean + 1;
  return std::log(kOutlierShare * c / (x + c) / (x + c + 1));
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

double NegativeBinomial::normal_score(double x) const {
  // Beyond this the probabilities underflow, and the signed root of the deviance is as good.
  const double root = std::copysign(std::sqrt(2 * half_deviance(x)), x - mean);
  if (!(std::abs(root) < 30)) return root;
  // The mass at and below `y`, or that above it, whichever is on the side of x.
  const bool upper = x > mean;
  const auto tail = [&](double y) {
    if (y < 0) return upper ? 1.0 : 0.0;
    if (y < 1) return upper ? -std::expm1(-half_deviance(0)) : std::exp(-half_deviance(0));
    return gaussian_cdf((upper ? -1 : 1) * saddlepoint_score(*this, y));
  };
  return (upper ? -1 : 1) *
         gaussian_quantile(std::clamp((tail(x - 1) + tail(x)) / 2, 1e-300, 0.999));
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
       gaussian_cdf(saddlepoint_score(*this, high)) < share; step *= 2)
    low = high, high += step;
  while (true) {
    const double middle = std::floor((low + high) / 2);
    if (!(middle > low && middle < high)) return high;
    (gaussian_cdf(saddlepoint_score(*this, middle)) < share ? low : high) = middle;
  }
}

}  // namespace bayesmf::detail
