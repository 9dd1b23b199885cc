#include "support/linalg.hpp"

#include <algorithm>
#include <numeric>

#include "support/numbers.hpp"

namespace bayesmf::detail {
namespace {

template <class Cell>
Matrix tabulated(Index rows, Index columns, const Cell& cell) {
  Matrix result = Matrix::uninitialized(rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) result(i, j) = cell(i, j);
  }
  return result;
}

}  // namespace

Matrix identity(Index order) {
  return tabulated(order, order, [](Index i, Index j) { return i == j ? 1.0 : 0.0; });
}

Matrix transposed(const Matrix& a) {
  return tabulated(a.columns(), a.rows(), [&](Index i, Index j) { return a(j, i); });
}

Matrix congruence(const Matrix& map, const Matrix& a) {
  return inner_products(map, product(a, map));
}

void add(Matrix& a, const Matrix& b, double factor) {
  if (a.rows() == 0 && a.columns() == 0) {
    a = scaled(b, factor);
  } else if (!b.empty()) {
    add_multiple(b.data(), factor, b.size(), a.data());
  }
}

Matrix scaled(const Matrix& a, double factor) {
  return tabulated(a.rows(), a.columns(), [&](Index i, Index j) { return factor * a(i, j); });
}

Matrix scaled_rows(const Matrix& a, const Matrix& factors) {
  if (factors.empty()) return a;
  return tabulated(a.rows(), a.columns(), [&](Index i, Index j) { return factors[i] * a(i, j); });
}

Matrix scaled_columns(const Matrix& a, const Matrix& factors) {
  if (factors.empty()) return a.clone();
  return tabulated(a.rows(), a.columns(), [&](Index i, Index j) { return factors[j] * a(i, j); });
}

Matrix inverses(const Matrix& a) {
  return tabulated(a.rows(), a.columns(), [&](Index i, Index j) { return 1 / a(i, j); });
}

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
  return tabulated(a.rows(), count, [&](Index i, Index j) { return a(i, first + j); });
}

Matrix top_left(const Matrix& a, Index rows, Index columns) {
  return tabulated(rows, columns, [&](Index i, Index j) { return a(i, j); });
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
  return tabulated(order, order, [&](Index i, Index j) { return cells[packed(i, j)]; });
}

Matrix inverse_of(const Matrix& square) {
  const Decomposition svd = singular_values(square);
  Matrix inverses(1, square.rows());
  for (Index k = 0; k < inverses.size(); ++k)
    inverses[k] = 1 / std::max(svd.values[k], 1e-14 * svd.values[0] + 1e-100);
  return product(svd.right, scaled_rows(transposed(svd.left), inverses));
}

}  // namespace bayesmf::detail
