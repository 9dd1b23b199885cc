// Small non-negative least squares problems, solved exactly.
#pragma once

#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

// Block principal pivoting (Kim and Park 2011). Unlike sweeps over the coordinates, it takes no
// longer when they are highly correlated, as spectra are. Allocates only when constructed.
class NonnegativeSolver {
 public:
  explicit NonnegativeSolver(Index order);

  // Minimises u' gram u / 2 - rhs . u over u >= 0, for a packed positive definite `gram`. The zeros
  // that `u` has on entry are the first guess of those of the answer.
  void solve(const double* gram, const double* rhs, double* u);

 private:
  // The minimum with the other coordinates held at zero.
  void solve_free(const double* gram, const double* rhs, double* u);

  Index order_;
  std::vector<char> is_free_;
  std::vector<Index> free_, wrong_;
  std::vector<double> triangle_, work_;
};

// The solution for each row of `rhs`, under one packed Gram matrix that may be singular.
Matrix nonnegative_least_squares(const Matrix& gram, const Matrix& rhs);

}  // namespace bayesmf::detail
