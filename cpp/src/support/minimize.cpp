#include "support/minimize.hpp"

#include <algorithm>
#include <cmath>
#include <deque>
#include <vector>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr std::size_t kMemory = 20;
constexpr int kMostBacktracks = 20, kPatience = 4;
constexpr double kBacktrack = 0.3, kSufficientDecrease = 1e-4;

// A step, and the change that it made in the gradient.
struct Secant {
  Matrix step, change;
  double curvature;
};

Matrix direction_from(const Matrix& gradient, const std::deque<Secant>& newest_first) {
  Matrix direction = scaled(gradient, -1.0);
  if (newest_first.empty()) return direction;
  std::vector<double> shares;
  for (const Secant& secant : newest_first) {
    shares.push_back(dot(secant.step, direction) / secant.curvature);
    add(direction, secant.change, -shares.back());
  }
  const Secant& newest = newest_first.front();
  direction = scaled(direction, newest.curvature / dot(newest.change, newest.change));
  for (std::size_t i = shares.size(); i-- > 0;) {
    const Secant& secant = newest_first[i];
    add(direction, secant.step, shares[i] - dot(secant.change, direction) / secant.curvature);
  }
  return direction;
}

}  // namespace

Matrix minimize(const Objective& objective, Matrix point, const Descent& limits) {
  Matrix gradient;
  double value = objective(point, gradient);
  std::deque<Secant> secants;
  for (Index step = 0, idle = 0; step < limits.most_steps && idle < kPatience; ++step) {
    const Matrix direction = direction_from(gradient, secants);
    const double slope = dot(direction, gradient);
    if (!(slope < 0)) break;
    double length = 1.0, next_value = value;
    for (Index i = 0; i < direction.size(); ++i)
      length = std::min(length, limits.longest_step / std::abs(direction[i]));
    Matrix next, next_gradient;
    for (int backtracks = 0;; ++backtracks, length *= kBacktrack) {
      if (backtracks == kMostBacktracks) return point;
      add(next = point.clone(), direction, length);
      next_value = objective(next, next_gradient);
      if (next_value <= value + kSufficientDecrease * length * slope) break;
    }
    Secant secant{scaled(direction, length), next_gradient.clone(), 0.0};
    add(secant.change, gradient, -1.0);
    secant.curvature = dot(secant.step, secant.change);
    if (secant.curvature > 1e-10 * length * -slope) {
      secants.push_front(secant);
      if (secants.size() > kMemory) secants.pop_back();
    } else {
      secants.clear();  // the function is concave here, so the old curvatures would shorten steps
    }
    idle = value - next_value < limits.least_gain ? idle + 1 : 0;
    point = next, gradient = next_gradient, value = next_value;
  }
  return point;
}

}  // namespace bayesmf::detail
