// Moments of the generalized inverse Gaussian distribution. They are ratios of Bessel functions
// K_order(sqrt(a b)) and the derivative of log K in the order. K overflows at orders of a few
// hundred, so its integral form is summed about the peak and K itself is never formed.
#include <cmath>

#include "bayesmf/special.hpp"
#include "domain.hpp"
#include "log_grid.hpp"

namespace bayesmf {
namespace {

using detail::GridWalk;
using detail::kNegligibleTerm;

// Below order 2 the integrand of E[1/x] can span a factor of 1 / (a b), which a double must hold.
constexpr double kSmallestProduct = 1e-300;

// Over its value at the mode, the density of u = log(x / mode) is
// exp(-rising (e^u - 1 - u) - falling (e^-u - 1 + u)), where rising - falling = order.
GigMoments moments_of_nonnegative_order(double order, double a, double b) {
  const double curvature = std::hypot(order, std::sqrt(a) * std::sqrt(b));
  const double rising = order / 2 + curvature / 2;
  const double mode = 2 * (rising / a);
  if (!std::isnormal(mode)) {
    detail::throw_outside_domain("|order|", order, "small enough for the mode to fit in a double");
  }
  const double falling = b / mode / 2;
  const double step = detail::grid_step(curvature, 12);

  double mass = 1;
  double first = 1;
  double inverse = 1;
  double log = 0;
  GridWalk right(step);
  GridWalk left(-step);
  for (bool tails_matter = true; tails_matter;) {
    right.advance();
    left.advance();
    // The nodes at -u and u go in pairs, because E[u] is the difference of their heights, which
    // vanishes with the order.
    const double left_height = std::exp(-rising * left.remainder() - falling * right.remainder());
    const double log_imbalance = order * (left.remainder() - right.remainder());
    double right_height;
    double difference;
    if (log_imbalance > -1) {
      difference = left_height * std::expm1(log_imbalance);
      right_height = left_height + difference;
    } else {
      right_height = left_height * std::exp(log_imbalance);
      difference = right_height - left_height;
    }
    const double first_term = right_height * right.ratio() + left_height * left.ratio();
    const double inverse_term = right_height * left.ratio() + left_height * right.ratio();
    mass += left_height + right_height;
    first += first_term;
    inverse += inverse_term;
    log += difference * right.u();
    tails_matter = inverse_term > kNegligibleTerm * inverse || first_term > kNegligibleTerm * first;
  }

  const double log_mode = detail::log_of_mode(mode, {2 * order, b, -a}, a + b / mode);
  return {order * log_mode - curvature + std::log(step * mass), mode * (first / mass),
          inverse / mass / mode, log_mode + log / mass};
}

}  // namespace

GigMoments gig_moments(double order, double a, double b) {
  detail::require_finite_argument("order", order);
  detail::require_positive_argument("a", a);
  detail::require_positive_argument("b", b);
  if (std::abs(order) < 2 && a * b < kSmallestProduct) {
    detail::throw_outside_domain("a * b", a * b, "at least 1e-300 when |order| is below 2");
  }
  if (order >= 0) return moments_of_nonnegative_order(order, a, b);
  // 1/x is GIG(-order, b, a).
  const GigMoments mirror = moments_of_nonnegative_order(-order, b, a);
  return {mirror.log_normalizer, mirror.mean_inverse, mirror.mean, -mirror.mean_log};
}

}  // namespace bayesmf
