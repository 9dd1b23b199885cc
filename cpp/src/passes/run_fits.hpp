// The fit at the cells of a run of consecutive rows. For a dense matrix that is one matrix product,
// which is several times as quick as an inner product for each cell.
#pragma once

#include "kernels/aligned_matrix.hpp"
#include "kernels/tile_product.hpp"
#include "passes/row_workers.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// The columns' means, in the layout that the product reads.
inline AlignedMatrix<double> by_coordinate(const Matrix& columns) {
  AlignedMatrix<double> turned(columns.columns(), columns.rows());
  turned.clear();
  for (Index j = 0; j < columns.rows(); ++j) {
    for (Index k = 0; k < columns.columns(); ++k) turned.row(k)[j] = columns(j, k);
  }
  return turned;
}

class RunFits {
 public:
  explicit RunFits(const AlignedMatrix<double>& columns)
      : columns_(columns), fits_(kRunOfRows, columns.stride()) {}

  void compute(const Matrix& means, Range rows) {
    first_ = rows.begin;
    multiply<double>({rows.size(), fits_.stride(), means.columns(), means.row(rows.begin),
                      means.columns(), 1, columns_.row(0), columns_.stride(), fits_.row(0),
                      fits_.stride(), false});
  }
  const double* of_row(Index i) const { return fits_.row(i - first_); }

 private:
  const AlignedMatrix<double>& columns_;
  AlignedMatrix<double> fits_;
  Index first_ = 0;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
