// Matrices in and out. Rows are samples and columns are features.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>
#include <variant>

// For the library's own sanitized build. It must be the same in every file of a program.
#ifdef BAYESMF_CHECK_BOUNDS
#include <cassert>
#define BAYESMF_IN_BOUNDS(index, end) (assert((index) >= 0 && (index) < (end)), (index))
#else
#define BAYESMF_IN_BOUNDS(index, end) (index)
#endif

namespace bayesmf {

using Index = std::int64_t;

// A row-major matrix of doubles. Copies share their cells, as NumPy arrays do; clone() does not.
class Matrix {
 public:
  Matrix() = default;
  Matrix(Index rows, Index columns, double value = 0.0);
  Matrix(Index rows, Index columns, std::shared_ptr<double> cells)
      : rows_(rows), columns_(columns), cells_(std::move(cells)) {}
  static Matrix uninitialized(Index rows, Index columns);

  Matrix clone() const;
  // Rows [begin, end), sharing their cells with this matrix.
  Matrix slice(Index begin, Index end) const;

  Index rows() const { return rows_; }
  Index columns() const { return columns_; }
  Index size() const { return rows_ * columns_; }
  bool empty() const { return size() == 0; }

  double* data() { return cells_.get(); }
  const double* data() const { return cells_.get(); }
  // Row `rows()` is the end of the cells.
  double* row(Index i) { return data() + BAYESMF_IN_BOUNDS(i * columns_, size() + 1); }
  const double* row(Index i) const { return data() + BAYESMF_IN_BOUNDS(i * columns_, size() + 1); }
  double& operator()(Index i, Index j) { return data()[place(i, j)]; }
  double operator()(Index i, Index j) const { return data()[place(i, j)]; }
  double& operator[](Index cell) { return data()[BAYESMF_IN_BOUNDS(cell, size())]; }
  double operator[](Index cell) const { return data()[BAYESMF_IN_BOUNDS(cell, size())]; }

 private:
  Index place(Index i, Index j) const {
    return BAYESMF_IN_BOUNDS(i, rows_) * columns_ + BAYESMF_IN_BOUNDS(j, columns_);
  }

  Index rows_ = 0;
  Index columns_ = 0;
  std::shared_ptr<double> cells_;
};

// The caller's cells, which are contiguous and row-major unless strides are given. Strides count
// cells, not bytes: those of a column-major matrix are 1 and `rows`. NaN marks a missing cell.
template <class T>
struct DenseView {
  const T* values = nullptr;
  Index rows = 0;
  Index columns = 0;
  Index row_stride = columns;
  Index column_stride = 1;

  const T* row(Index i) const { return values + i * row_stride; }
  T operator()(Index i, Index j) const { return row(i)[j * column_stride]; }
};

// A view of an Eigen matrix, map or block of either storage order, which must outlive the view.
template <class Dense>
auto view_of(const Dense& X) -> DenseView<std::decay_t<decltype(X.rowStride(), *X.data())>> {
  return {X.data(), X.rows(), X.cols(), X.rowStride(), X.colStride()};
}

// What a cell that a sparse matrix does not store is.
enum class Unstored { zero, missing };

// The caller's compressed sparse rows. Row i holds the entries offsets[i] to offsets[i + 1], with
// strictly increasing column indices. A stored NaN marks a missing cell.
template <class T>
struct SparseView {
  const T* values = nullptr;
  const std::int32_t* indices = nullptr;
  const Index* offsets = nullptr;
  Index rows = 0;
  Index columns = 0;
  Unstored unstored = Unstored::zero;
};

using MatrixView =
    std::variant<DenseView<double>, DenseView<float>, SparseView<double>, SparseView<float>>;

// What else is known of a matrix. The two views have its type and shape. If it is sparse, they
// store the same cells, and the others must be missing.
struct SideData {
  // Each cell's standard deviation. The noise then describes residuals over it. Infinity: missing.
  std::optional<MatrixView> deviations;
  // -1 where the true value is below the cell's, 1 where it is above, and 0 where it is exact.
  std::optional<MatrixView> censored;
  // Known scores, a row for each sample. Only for Gaussian factors and for counts.
  Matrix covariates;
};

}  // namespace bayesmf
