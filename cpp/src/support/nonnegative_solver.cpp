#include "support/nonnegative_solver.hpp"

#include <algorithm>
#include <cmath>

#include "support/numbers.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kRounding = 1e-13;
// After this many exchanges of whole blocks have failed to help, exchange one coordinate at a time,
// which cannot cycle.
constexpr int kBlockTries = 3;

}  // namespace

NonnegativeSolver::NonnegativeSolver(Index order)
    : order_(order),
      is_free_(order),
      free_(order),
      wrong_(order),
      triangle_(packed_size(order)),
      work_(order) {}

void NonnegativeSolver::solve_free(const double* gram, const double* rhs, double* u) {
  Index count = 0;
  for (Index k = 0; k < order_; ++k) {
    u[k] = 0.0;
    if (is_free_[k]) free_[count++] = k;
  }
  // Cholesky's factor, with the inverses of its diagonal, and the forward substitution.
  for (Index i = 0; i < count; ++i) {
    double* row = triangle_.data() + packed_size(i);
    const double* given = gram + packed_size(free_[i]);
    double pivot = given[free_[i]], value = rhs[free_[i]];
    for (Index j = 0; j < i; ++j) {
      const double* above = triangle_.data() + packed_size(j);
      double cell = given[free_[j]];
      for (Index l = 0; l < j; ++l) cell -= row[l] * above[l];
      row[j] = cell * above[j];
      pivot -= square(row[j]);
      value -= row[j] * work_[j];
    }
    row[i] = 1 / std::sqrt(std::max(pivot, kRounding * given[free_[i]]));
    work_[i] = value * row[i];
  }
  for (Index i = count - 1; i >= 0; --i) {
    const double* row = triangle_.data() + packed_size(i);
    const double value = u[free_[i]] = work_[i] * row[i];
    for (Index j = 0; j < i; ++j) work_[j] -= row[j] * value;
  }
}

void NonnegativeSolver::solve(const double* gram, const double* rhs, double* u) {
  for (Index k = 0; k < order_; ++k) is_free_[k] = u[k] > 0;
  Index fewest = order_ + 1;
  // Only rounding can keep it going for this long.
  for (Index step = 0, tries = 0; step < 10 + 5 * order_; ++step) {
    solve_free(gram, rhs, u);
    Index count = 0;
    for (Index k = 0; k < order_; ++k) {
      double slope = -rhs[k];
      for (Index l = 0; l < order_ && !is_free_[k]; ++l) slope += gram[packed(k, l)] * u[l];
      if (is_free_[k] ? u[k] < 0 : slope < -kRounding * std::abs(rhs[k])) wrong_[count++] = k;
    }
    if (count == 0) return;
    tries = count < fewest ? 0 : tries + 1;
    fewest = std::min(fewest, count);
    for (Index i = tries > kBlockTries ? count - 1 : 0; i < count; ++i)
      is_free_[wrong_[i]] = !is_free_[wrong_[i]];
  }
  for (Index k = 0; k < order_; ++k) u[k] = std::max(u[k], 0.0);
}

Matrix nonnegative_least_squares(const Matrix& gram, const Matrix& rhs) {
  Matrix lifted = gram.clone(), result(rhs.rows(), rhs.columns(), 1.0);
  for (Index k = 0; k < rhs.columns(); ++k) lifted[packed(k, k)] += 1e-100;
  NonnegativeSolver solver(rhs.columns());
  for (Index i = 0; i < rhs.rows(); ++i) solver.solve(lifted.data(), rhs.row(i), result.row(i));
  return result;
}

}  // namespace bayesmf::detail
