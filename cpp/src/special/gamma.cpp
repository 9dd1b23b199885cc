#include "gamma.hpp"

#include <cmath>

#include "domain.hpp"

namespace bayesmf::detail {
namespace {

// From here on, Stirling's series with these Bernoulli numbers, B_2 to B_14, is exact to rounding.
constexpr double kStirlingStart = 10;
constexpr int kTerms = 7;
constexpr double kBernoulli[kTerms] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                       5.0 / 66, -691.0 / 2730, 7.0 / 6};

}  // namespace

// Abramowitz and Stegun 6.1.40.
double log_gamma(double x) {
  require_positive_argument("the argument of log_gamma", x);
  // Gamma(x) = Gamma(x + 1) / x, which does not overflow beside 0.
  if (x < 0.5) return std::log(std::tgamma(x + 1)) - std::log(x);
  if (x < kStirlingStart) return std::log(std::tgamma(x));
  constexpr double kLogRootTwoPi = 0.91893853320467274178;
  const double inverse_square = 1 / (x * x);
  double series = 0;
  for (int k = kTerms; k >= 1; --k) {
    series = series * inverse_square + kBernoulli[k - 1] / (2 * k * (2 * k - 1));
  }
  return (x - 0.5) * std::log(x) - x + kLogRootTwoPi + series / x;
}

// Abramowitz and Stegun 6.3.5 and 6.3.18.
double digamma(double x) {
  require_positive_argument("the argument of digamma", x);
  double shift = 0;
  for (; x < kStirlingStart; x += 1) shift += 1 / x;
  const double inverse_square = 1 / (x * x);
  double series = 0;
  for (int k = kTerms; k >= 1; --k) {
    series = (series + kBernoulli[k - 1] / (2 * k)) * inverse_square;
  }
  return std::log(x) - 0.5 / x - series - shift;
}

}  // namespace bayesmf::detail
