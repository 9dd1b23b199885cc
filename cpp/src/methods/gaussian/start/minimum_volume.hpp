// The tightest simplex that holds some noisy points.
//
// Point i is y_i = u_i V + noise, with u_i >= 0 and a brightness sum(u_i) near 1. The vertices V
// minimise the mean over the points of
//   min over u of |y_i - u V|^2 / (2 s^2 c_i) + (sum(u) - 1)^2 / (2 spread^2),
// plus a weight times the log of the simplex's volume, while they stay on the plane of
// brightness 1.
#pragma once

#include <functional>
#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

struct Mixtures {
  Matrix points;                  // points x K, in axes in which the noise is round
  std::vector<double> variances;  // c_i
  double noise_variance = 1.0;    // s^2
  double spread = 0.0;            // of the brightness
  bool robust = false;            // whether points far outside count by their distance alone
  // V spectra' are the components, and must not be negative. For each point, an element of -1 would
  // cost about this stiffness times the vertex's mean square fraction, over 2 s^2.
  Matrix spectra;  // features x K
  double stiffness = 0.0;
};

struct Vertices {
  Matrix vertices;    // K x K
  double cost = 0.0;  // the volume's, for each point
};

// From `start`, whose rows lie on the plane. All but the first `moving` stay where they are.
Vertices tightest_simplex(const Mixtures& data, const Matrix& start, Index moving, int threads,
                          const std::function<void()>& poll);

}  // namespace bayesmf::detail
