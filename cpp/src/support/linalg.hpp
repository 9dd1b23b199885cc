// Dense linear algebra.
#pragma once

#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

Matrix identity(Index order);
Matrix transposed(const Matrix& a);
Matrix product(const Matrix& a, const Matrix& b, int threads = 1);             // A B
Matrix product_transposed(const Matrix& a, const Matrix& b, int threads = 1);  // A B'
Matrix inner_products(const Matrix& a, const Matrix& b, int threads = 1);      // A' B
Matrix congruence(const Matrix& map, const Matrix& a);                         // map' A map

// a += factor * b, where a 0 x 0 `a` counts as zero.
void add(Matrix& a, const Matrix& b, double factor = 1.0);
void add_multiple(const double* from, double factor, Index size, double* to);
Matrix scaled(const Matrix& a, double factor);
// Row i times factors[i]; `a` itself if `factors` is empty.
Matrix scaled_rows(const Matrix& a, const Matrix& factors);
Matrix scaled_columns(const Matrix& a, const Matrix& factors);  // the same for columns
Matrix inverses(const Matrix& a);                               // of each element
double sum(const Matrix& a);
double dot(const Matrix& a, const Matrix& b);
Matrix stacked(const Matrix& top, const Matrix& bottom);
// These rows; `a` itself if it has none.
Matrix rows_of(const Matrix& a, const std::vector<Index>& rows);
Matrix columns_of(const Matrix& a, Index first, Index count);
Matrix top_left(const Matrix& a, Index rows, Index columns);
// The map that keeps these of `order` coordinates, in this order; -1 adds a zero coordinate.
Matrix selection(Index order, const std::vector<Index>& kept);

Matrix pack_symmetric(const Matrix& a);                     // 1 x packed_size(order)
Matrix unpack_symmetric(const double* cells, Index order);  // order x order

// These two take a positive semi-definite matrix, and add just enough to its diagonal to make it
// non-singular.
Matrix cholesky(const Matrix& a);
Matrix solve_positive(const Matrix& a, const Matrix& b);

// The inverse of a square matrix, which is first regularised just enough to be non-singular.
Matrix inverse_of(const Matrix& square);

// A = left diag(values) right', with the values in decreasing order.
struct Decomposition {
  Matrix left;
  std::vector<double> values;
  Matrix right;
};
Decomposition singular_values(const Matrix& square);
Decomposition symmetric_eigenvalues(const Matrix& symmetric);

}  // namespace bayesmf::detail
