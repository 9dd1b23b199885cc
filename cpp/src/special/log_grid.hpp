// The trapezoid rule in u = log(x / mode). There the densities of J+ and the GIG are smooth, have
// one peak and vanish at both ends, so the rule converges geometrically as the step shrinks
// (Trefethen and Weideman, SIAM Review 56, 2014).
#pragma once

#include <cmath>
#include <initializer_list>

namespace bayesmf::detail {

// A walk along the grid ends at a term this small beside its sum.
inline constexpr double kNegligibleTerm = 1e-17;

// A Gaussian peak leaves an error of exp(-2 pi^2 / (curvature step^2)), which 0.7 makes 3e-18.
// A wide peak is limited by the strip in which the density stays bounded: `stiffness` caps the
// step.
inline double grid_step(double curvature, double stiffness) {
  return 0.7 / std::sqrt(curvature + stiffness);
}

// e^u - 1 - u by its series, for |u| <= 1/4.
inline double exp_remainder(double u) {
  double sum = 1;
  for (int k = 13; k > 2; --k) sum = 1 + sum * (u / k);
  return sum * u * u / 2;
}

// Visits u = 0, step, 2 step, ... for a step of either sign. The recurrences add terms of one sign,
// so each member keeps its relative precision however small u is, and no node calls exp.
class GridWalk {
 public:
  explicit GridWalk(double step)
      : step_(step), step_remainder_(exp_remainder(step)), step_excess_(step + step_remainder_) {}

  void advance() {
    remainder_ += step_remainder_ + excess_ * step_excess_;
    excess_ += ratio_ * step_excess_;
    ratio_ += ratio_ * step_excess_;
    ++index_;
  }

  double u() const { return index_ * step_; }
  double ratio() const { return ratio_; }          // e^u, which is x / mode
  double excess() const { return excess_; }        // e^u - 1
  double remainder() const { return remainder_; }  // e^u - 1 - u

 private:
  double step_;
  double step_remainder_;
  double step_excess_;
  int index_ = 0;
  double ratio_ = 1;
  double excess_ = 0;
  double remainder_ = 0;
};

// log(mode), given also mode - 1 = sum(terms) / denominator. Near 1 a rounded mode has lost the
// digits of its logarithm, and a compensated sum (Knuth's two-sum) of the exact terms has not.
inline double log_of_mode(double mode, std::initializer_list<double> terms, double denominator) {
  if (std::abs(mode - 1) > 0.25) return std::log(mode);
  double sum = 0;
  double lost = 0;
  for (const double term : terms) {
    const double next = sum + term;
    const double taken = next - sum;
    lost += (sum - (next - taken)) + (term - taken);
    sum = next;
  }
  return std::log1p((sum + lost) / denominator);
}

}  // namespace bayesmf::detail
