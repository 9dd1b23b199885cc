// The part of linalg.hpp that gains from wide registers. It is the only source that includes Eigen,
// which is slow to compile. Eigen's namespace has another name for each set.

// All that Eigen takes from the standard library, which must be read before the wide code begins.
#include <algorithm>
#include <array>
#include <atomic>
#include <cassert>
#include <cerrno>
#include <cfloat>
#include <climits>
#include <cmath>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <new>
#include <sstream>
#include <string>
#include <thread>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>
#ifdef _WIN32
#include <intrin.h>
#endif

#include "support/kernel.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

#if defined(__clang__) && defined(__MINGW32__)
// Eigen 3.4 takes this Clang for an old GCC, and its workaround does not compile with AVX-512.
#undef __GXX_ABI_VERSION
#define __GXX_ABI_VERSION 1004
#endif

BAYESMF_BEGIN_WIDE
#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
BAYESMF_END_WIDE

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

constexpr Index kLeastSymmetric = 24;  // the order from which half a product is quicker

Eigen::Map<RowMajor> view(Matrix& a) { return {a.data(), a.rows(), a.columns()}; }
Eigen::Map<const RowMajor> view(const Matrix& a) { return {a.data(), a.rows(), a.columns()}; }

template <class Expression>
Matrix evaluated(const Expression& expression) {
  Matrix result = Matrix::uninitialized(expression.rows(), expression.cols());
  view(result) = expression;
  return result;
}

template <class Right>
Matrix product_by_rows(const Matrix& a, const Right& b, int threads) {
  Matrix result = Matrix::uninitialized(a.rows(), b.cols());
  run_team(threads_for(threads, 1.0 * a.size() * b.cols()), [&](const Team& team) {
    const Range rows = team.share(a.rows());
    view(result).middleRows(rows.begin, rows.size()).noalias() =
        view(a).middleRows(rows.begin, rows.size()) * b;
  });
  return result;
}

Eigen::LLT<Eigen::MatrixXd> factorized(const Matrix& a) {
  Eigen::LLT<Eigen::MatrixXd> factor;
  for (double lift = 1e-15; lift < 1.0; lift *= 100) {
    Eigen::MatrixXd lifted = view(a);
    lifted.diagonal().array() += lift * lifted.diagonal().array() + 1e-100;
    if (factor.compute(lifted).info() == Eigen::Success) break;
  }
  return factor;
}

}  // namespace

BAYESMF_KERNEL(Matrix, product, (const Matrix& a, const Matrix& b, int threads), (a, b, threads)) {
  return product_by_rows(a, view(b), threads);
}

BAYESMF_KERNEL(Matrix, product_transposed, (const Matrix& a, const Matrix& b, int threads),
               (a, b, threads)) {
  return product_by_rows(a, view(b).transpose(), threads);
}

BAYESMF_KERNEL(Matrix, inner_products, (const Matrix& a, const Matrix& b, int threads),
               (a, b, threads)) {
  threads = threads_for(threads, 1.0 * a.size() * b.columns());
  std::vector<Matrix> parts(threads);
  run_team(threads, [&](const Team& team) {
    const Range rows = team.share(a.rows());
    Matrix& part = parts[team.rank] = Matrix::uninitialized(a.columns(), b.columns());
    const auto left = view(a).middleRows(rows.begin, rows.size()).transpose();
    const auto right = view(b).middleRows(rows.begin, rows.size());
    if (a.data() != b.data() || a.columns() != b.columns() || a.columns() < kLeastSymmetric) {
      view(part).noalias() = left * right;
      return;
    }
    view(part).triangularView<Eigen::Lower>() = left * right;
    view(part).triangularView<Eigen::StrictlyUpper>() = view(part).transpose();
  });
  for (int i = 1; i < threads; ++i) add(parts[0], parts[i]);
  return parts[0];
}

BAYESMF_KERNEL(void, add_multiple, (const double* from, double factor, Index size, double* to),
               (from, factor, size, to)) {
  for (Index i = 0; i < size; ++i) to[i] += factor * from[i];
}

BAYESMF_KERNEL(Matrix, cholesky, (const Matrix& a), (a)) {
  return evaluated(factorized(a).matrixL().toDenseMatrix());
}

BAYESMF_KERNEL(Matrix, solve_positive, (const Matrix& a, const Matrix& b), (a, b)) {
  Eigen::MatrixXd solution = view(b);
  if (!b.empty()) factorized(a).solveInPlace(solution);
  return evaluated(solution);
}

BAYESMF_KERNEL(Decomposition, singular_values, (const Matrix& square), (square)) {
  if (square.empty()) return {};
  // The eigenvectors of A' A take a tenth of the time, but square the condition number.
  constexpr double kWorstCondition = 1e4;
  Decomposition quick = symmetric_eigenvalues(inner_products(square, square, 1));
  if (quick.values.back() * kWorstCondition * kWorstCondition > quick.values[0]) {
    quick.left = product(square, quick.right, 1);
    for (Index k = 0; k < square.columns(); ++k)
      view(quick.left).col(k) /= quick.values[k] = std::sqrt(quick.values[k]);
    return quick;
  }
  // Jacobi's method keeps small values accurate beside huge ones.
  const Eigen::JacobiSVD<Eigen::MatrixXd, Eigen::NoQRPreconditioner> svd(
      view(square), Eigen::ComputeFullU | Eigen::ComputeFullV);
  const Eigen::VectorXd& values = svd.singularValues();
  return {evaluated(svd.matrixU()), {values.begin(), values.end()}, evaluated(svd.matrixV())};
}

BAYESMF_KERNEL(Decomposition, symmetric_eigenvalues, (const Matrix& symmetric), (symmetric)) {
  if (symmetric.empty()) return {};
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(Eigen::MatrixXd(view(symmetric)));
  const Eigen::VectorXd values = solver.eigenvalues().reverse();
  const Matrix vectors = evaluated(solver.eigenvectors().rowwise().reverse());
  return {vectors, {values.begin(), values.end()}, vectors};
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
