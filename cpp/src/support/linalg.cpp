#include "support/linalg.hpp"

#include <Eigen/Cholesky>
#include <Eigen/Core>
#include <Eigen/Eigenvalues>
#include <Eigen/SVD>
#include <algorithm>
#include <numeric>

#include "support/parallel.hpp"

namespace bayesmf::detail {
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

Matrix identity(Index order) { return evaluated(RowMajor::Identity(order, order)); }

Matrix transposed(const Matrix& a) { return evaluated(view(a).transpose()); }

Matrix product(const Matrix& a, const Matrix& b, int threads) {
  return product_by_rows(a, view(b), threads);
}

Matrix product_transposed(const Matrix& a, const Matrix& b, int threads) {
  return product_by_rows(a, view(b).transpose(), threads);
}

Matrix inner_products(const Matrix& a, const Matrix& b, int threads) {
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

Matrix congruence(const Matrix& map, const Matrix& a) {
  return inner_products(map, product(a, map));
}

void add(Matrix& a, const Matrix& b, double factor) {
  if (a.rows() == 0 && a.columns() == 0) {
    a = scaled(b, factor);
  } else if (!b.empty()) {
    view(a) += factor * view(b);
  }
}

Matrix scaled(const Matrix& a, double factor) { return evaluated(factor * view(a)); }

Matrix scaled_rows(const Matrix& a, const Matrix& factors) {
  if (factors.empty()) return a;
  return evaluated(Eigen::Map<const Eigen::VectorXd>(factors.data(), a.rows()).asDiagonal() *
                   view(a));
}

Matrix inverses(const Matrix& a) { return evaluated(view(a).cwiseInverse()); }

double sum(const Matrix& a) { return std::accumulate(a.data(), a.data() + a.size(), 0.0); }

double dot(const Matrix& a, const Matrix& b) {
  return std::inner_product(a.data(), a.data() + a.size(), b.data(), 0.0);
}

Matrix stacked(const Matrix& top, const Matrix& bottom) {
  const Index columns = (top.rows() > 0 ? top : bottom).columns();
  Matrix result = Matrix::uninitialized(top.rows() + bottom.rows(), columns);
  std::copy_n(bottom.data(), bottom.size(), std::copy_n(top.data(), top.size(), result.data()));
  return result;
}

Matrix rows_of(const Matrix& a, const std::vector<Index>& rows) {
  if (a.rows() == 0) return a;
  Matrix result = Matrix::uninitialized(static_cast<Index>(rows.size()), a.columns());
  for (Index i = 0; i < result.rows(); ++i) std::copy_n(a.row(rows[i]), a.columns(), result.row(i));
  return result;
}

Matrix columns_of(const Matrix& a, Index first, Index count) {
  return evaluated(view(a).middleCols(first, count));
}

Matrix top_left(const Matrix& a, Index rows, Index columns) {
  return evaluated(view(a).topLeftCorner(rows, columns));
}

Matrix selection(Index order, const std::vector<Index>& kept) {
  Matrix map(order, static_cast<Index>(kept.size()));
  for (Index k = 0; k < map.columns(); ++k) {
    if (kept[k] >= 0) map(kept[k], k) = 1.0;
  }
  return map;
}

Matrix pack_symmetric(const Matrix& a) {
  Matrix result(1, packed_size(a.rows()));
  for (Index i = 0; i < a.rows(); ++i) std::copy_n(a.row(i), i + 1, result.data() + packed(i, 0));
  return result;
}

Matrix unpack_symmetric(const double* cells, Index order) {
  Matrix result = Matrix::uninitialized(order, order);
  for (Index i = 0; i < order; ++i) {
    for (Index j = 0; j < order; ++j) result(i, j) = cells[packed(i, j)];
  }
  return result;
}

Matrix cholesky(const Matrix& a) { return evaluated(factorized(a).matrixL().toDenseMatrix()); }

Matrix solve_positive(const Matrix& a, const Matrix& b) {
  Eigen::MatrixXd solution = view(b);
  if (!b.empty()) factorized(a).solveInPlace(solution);
  return evaluated(solution);
}

Decomposition singular_values(const Matrix& square) {
  if (square.empty()) return {};
  // Jacobi's method keeps small values accurate beside huge ones, and is quick on the nearly
  // diagonal matrices of a fit that is settling.
  const Eigen::JacobiSVD<Eigen::MatrixXd, Eigen::NoQRPreconditioner> svd(
      view(square), Eigen::ComputeFullU | Eigen::ComputeFullV);
  const Eigen::VectorXd& values = svd.singularValues();
  return {evaluated(svd.matrixU()), {values.begin(), values.end()}, evaluated(svd.matrixV())};
}

Matrix inverse_of(const Matrix& square) {
  const Decomposition svd = singular_values(square);
  Matrix inverses(1, square.rows());
  for (Index k = 0; k < inverses.size(); ++k)
    inverses[k] = 1 / std::max(svd.values[k], 1e-14 * svd.values[0] + 1e-100);
  return product(svd.right, scaled_rows(transposed(svd.left), inverses));
}

Decomposition symmetric_eigenvalues(const Matrix& symmetric) {
  if (symmetric.empty()) return {};
  const Eigen::SelfAdjointEigenSolver<Eigen::MatrixXd> solver(Eigen::MatrixXd(view(symmetric)));
  const Eigen::VectorXd values = solver.eigenvalues().reverse();
  const Matrix vectors = evaluated(solver.eigenvectors().rowwise().reverse());
  return {vectors, {values.begin(), values.end()}, vectors};
}

}  // namespace bayesmf::detail
