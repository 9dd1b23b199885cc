// Reading, cutting and copying the rows of any matrix view.
#pragma once

#include <memory>
#include <vector>

#include "support/numbers.hpp"

namespace bayesmf::detail {

struct Shape {
  Index rows = 0;
  Index columns = 0;
  bool single_precision = false;
  bool implicit_zeros = false;  // sparse, and an unstored cell is 0
};
Shape shape_of(const MatrixView& X);

// Throws std::invalid_argument for a matrix that is empty or whose indices are out of order.
void check(const MatrixView& X);

template <class View>
inline constexpr bool kIsSparse = false;
template <class T>
inline constexpr bool kIsSparse<SparseView<T>> = true;

// Calls visit(column, value) for each cell of a row that is not missing, in order.
template <class T, class Visit>
BAYESMF_INLINE void for_each_observed(const DenseView<T>& X, Index row, Visit&& visit) {
  const T* values = X.row(row);
  for (Index j = 0, step = X.column_stride; j < X.columns; ++j) {
    const T x = values[j * step];
    if (x == x) visit(j, static_cast<double>(x));
  }
}

template <class T, class Visit>
BAYESMF_INLINE void for_each_observed(const SparseView<T>& X, Index row, Visit&& visit) {
  const bool zeros = X.unstored == Unstored::zero;
  Index next = 0;
  for (Index c = X.offsets[row]; c < X.offsets[row + 1]; ++c, ++next) {
    for (; zeros && next < X.indices[c]; ++next) visit(next, 0.0);
    if (X.values[c] == X.values[c]) visit(Index{X.indices[c]}, static_cast<double>(X.values[c]));
  }
  for (; zeros && next < X.columns; ++next) visit(next, 0.0);
}

// Without std::visit, into which a kernel's `visit` could not be inlined: see support/kernel.hpp.
template <class Visit>
BAYESMF_INLINE void for_each_observed(const MatrixView& X, Index row, Visit&& visit) {
  if (const auto* view = std::get_if<0>(&X)) return for_each_observed(*view, row, visit);
  if (const auto* view = std::get_if<1>(&X)) return for_each_observed(*view, row, visit);
  if (const auto* view = std::get_if<2>(&X)) return for_each_observed(*view, row, visit);
  for_each_observed(std::get<3>(X), row, visit);
}

// Calls visit(column, value) for the cells that are stored, whatever they hold. Returns the value
// of the others.
template <class T, class Visit>
BAYESMF_INLINE double for_each_stored(const DenseView<T>& X, Index row, const Visit& visit) {
  for (Index j = 0; j < X.columns; ++j) visit(j, X(row, j));
  return 0.0;
}

template <class T, class Visit>
BAYESMF_INLINE double for_each_stored(const SparseView<T>& X, Index row, const Visit& visit) {
  for (Index c = X.offsets[row]; c < X.offsets[row + 1]; ++c) visit(X.indices[c], X.values[c]);
  return X.unstored == Unstored::zero ? 0.0 : kNaN;
}

template <class Visit>
BAYESMF_INLINE double for_each_stored(const MatrixView& X, Index row, const Visit& visit) {
  if (const auto* view = std::get_if<0>(&X)) return for_each_stored(*view, row, visit);
  if (const auto* view = std::get_if<1>(&X)) return for_each_stored(*view, row, visit);
  if (const auto* view = std::get_if<2>(&X)) return for_each_stored(*view, row, visit);
  return for_each_stored(std::get<3>(X), row, visit);
}

bool is_sparse(const MatrixView& X);

// Whether its unstored cells are zeros, and so many that passing over them saves time. A stored
// cell takes about as long as four dense ones.
bool skips_zeros(const MatrixView& X);

// The same view, in which only the stored cells are observed.
MatrixView without_implicit_zeros(MatrixView X);

Index count_observed(const MatrixView& X, Index row);

// NaN if it is missing.
double value_at(const MatrixView& X, Index row, Index column);

MatrixView slice(const MatrixView& X, Range rows);

// A view with the storage behind it.
struct OwnedMatrix {
  MatrixView view;
  std::shared_ptr<const void> storage;
};

OwnedMatrix select_rows(const MatrixView& X, const std::vector<Index>& rows);

// A copy in which the listed cells, counted from `first_row`, are missing.
OwnedMatrix with_missing(const MatrixView& X, const Matrix& cells, Index first_row = 0);

// Rows x 1: the group of the columns in which each row has most of its observed cells, given
// columns x 1 groups as in Factor::groups.
Matrix row_groups(const MatrixView& X, const Matrix& column_groups);

// X itself if it is dense. Missing values are replaced by `missing`.
OwnedMatrix as_dense(const MatrixView& X, double missing);

// Lists of cells are matrices with these columns, in row-major order of the cells.
namespace cell {
enum : Index { row, column, value, size };
}

// Dense or sparse, whichever is quicker to fit. The cells not listed are missing, or zero if the
// shape has implicit zeros. `part` is the column of the list that holds the values.
OwnedMatrix matrix_of(const Matrix& cells, const Shape& shape, Index part = cell::value);

// Collects rows of numbers without knowing how many there will be.
class RowList {
 public:
  explicit RowList(Index columns) : columns_(columns) {}
  void reserve(double rows) { cells_.reserve(static_cast<std::size_t>(rows) * columns_); }
  void push(std::initializer_list<double> row) { cells_.insert(cells_.end(), row); }
  void push(const double* row) { cells_.insert(cells_.end(), row, row + columns_); }
  Matrix take();

 private:
  Index columns_;
  std::vector<double> cells_;
};

}  // namespace bayesmf::detail
