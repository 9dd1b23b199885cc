// J+(A, B, C), the integral over x > 0 of x^A exp(B x - C x^2), and the moments of that density.
#include <algorithm>
#include <cmath>

#include "bayesmf/special.hpp"
#include "domain.hpp"
#include "log_grid.hpp"

namespace bayesmf {
namespace {

using detail::GridWalk;
using detail::kNegligibleTerm;

// Above this curvature Laplace's method is exact to rounding.
constexpr double kLaplaceCurvature = 1e12;
// The left tail's series starts once |B| x + C x^2 is below this.
constexpr double kSeriesReach = 0.5;

// The density of u = log(x / mode), over its value at the mode.
struct Peak {
  double power;      // A + 1
  double linear;     // B mode
  double quadratic;  // C mode^2; at the mode, power + linear = 2 quadratic

  double curvature() const { return power + 2 * quadratic; }
  // That identity removes `linear`, and with it every cancellation.
  double height(const GridWalk& node) const {
    return std::exp(-power * node.remainder() - quadratic * node.excess() * node.excess());
  }
};

// Integrals of the peak's height times 1, e^u, e^2u and u, in units of `width`.
struct Sums {
  double width;
  double mass = 0;
  double first = 0;
  double second = 0;
  double log = 0;

  void add(const GridWalk& node, double height) {
    mass += height;
    first += height * node.ratio();
    second += height * node.ratio() * node.ratio();
    log += height * node.u();
  }
};

// E[u] is the third derivative of the log density over twice the squared curvature.
Sums laplace_sums(const Peak& peak) {
  constexpr double kRootTwoPi = 2.5066282746310005024;
  const double variance = 1 / peak.curvature();
  const double mean = (peak.power * variance - 1.5) * variance;
  return {kRootTwoPi * std::sqrt(variance), 1, 1 + mean + variance / 2, 1 + 2 * (mean + variance),
          mean};
}

// Adds `node` and all the nodes to its left, of which there are 1e18 that matter when A is near -1.
// With exp(B x - C x^2) expanded in powers of x, each power's nodes form a geometric series.
void add_left_tail(const Peak& peak, const GridWalk& node, Sums& sums) {
  const double step = sums.width;
  const double ratio = node.ratio();
  const double linear = peak.linear * ratio;
  const double quadratic = peak.quadratic * ratio * ratio;

  // gap = 1 - exp(-(power + k) step), and the series of x^(power + k) sums to 1 / gap.
  const double unit_gap = -std::expm1(-step);
  double gap = -std::expm1(-peak.power * step);
  const auto next_series = [&] {
    const double series = 1 / gap;
    gap += (1 - gap) * unit_gap;
    return series;
  };
  double series = next_series();
  double series_first = next_series();

  const double leading = std::exp(peak.power * (node.u() + 1) - peak.quadratic);
  double previous = 0;
  double coefficient = leading;
  for (int k = 1; std::abs(coefficient) + std::abs(previous) > kNegligibleTerm * leading; ++k) {
    const double series_second = next_series();
    sums.mass += coefficient * series;
    sums.first += coefficient * series_first * ratio;
    sums.second += coefficient * series_second * ratio * ratio;
    sums.log += coefficient * series * (node.u() - step * (series - 1));
    series = series_first;
    series_first = series_second;
    const double next = (linear * coefficient - 2 * quadratic * previous) * (1.0 / k);
    previous = coefficient;
    coefficient = next;
  }
}

Sums trapezoid_sums(const Peak& peak) {
  Sums sums{detail::grid_step(peak.curvature(), 30)};

  // On the right, E[x^2] has the longest tail.
  for (GridWalk node(sums.width);; node.advance()) {
    const double height = peak.height(node);
    sums.add(node, height);
    if (!(height * node.ratio() * node.ratio() > kNegligibleTerm * sums.second)) break;
  }

  // On the left it is E[log x]: a tail of exp(power u) adds its height over power^2.
  const double decay = std::min(peak.power, 1.0);
  const double negligible_height = kNegligibleTerm * decay * decay;
  GridWalk node(-sums.width);
  for (node.advance();; node.advance()) {
    if ((std::abs(peak.linear) + peak.quadratic * node.ratio()) * node.ratio() < kSeriesReach) {
      add_left_tail(peak, node, sums);
      break;
    }
    const double height = peak.height(node);
    sums.add(node, height);
    if (!(height > negligible_height)) break;
  }
  return sums;
}

}  // namespace

JplusMoments jplus_moments(double A, double B, double C) {
  if (!(std::isfinite(A) && A > -1)) detail::throw_outside_domain("A", A, "finite and above -1");
  detail::require_finite_argument("B", B);
  detail::require_positive_argument("C", C);

  // The mode of log x is the positive root of 2 C x^2 - B x - (A + 1).
  const double power = A + 1;
  const double root = std::hypot(B, std::sqrt(8 * power) * std::sqrt(C));
  const double mode = B > 0 ? (root + B) / C / 4 : 2 * power / (root - B);
  if (!std::isnormal(mode)) {
    detail::throw_outside_domain("B", B, "small enough for the mode of x to fit in a double");
  }
  const double log_mode = detail::log_of_mode(mode, {A, 1, B, -2 * C}, 2 * C + power / mode);

  const Peak peak{power, B * mode, C * mode * mode};
  if (!std::isfinite(peak.curvature())) {
    detail::throw_outside_domain("B", B, "small enough for log J+ to fit in a double");
  }
  const Sums sums =
      peak.curvature() > kLaplaceCurvature ? laplace_sums(peak) : trapezoid_sums(peak);
  return {power * (log_mode - 1) + peak.quadratic + std::log(sums.width * sums.mass),
          mode * (sums.first / sums.mass), mode * (mode * (sums.second / sums.mass)),
          log_mode + sums.log / sums.mass};
}

}  // namespace bayesmf
