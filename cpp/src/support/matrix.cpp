#include "bayesmf/matrix.hpp"

#include <algorithm>

namespace bayesmf {

Matrix::Matrix(Index rows, Index columns, double value) : Matrix(uninitialized(rows, columns)) {
  std::fill_n(data(), size(), value);
}

Matrix Matrix::uninitialized(Index rows, Index columns) {
  const auto size = static_cast<std::size_t>(rows * columns);
  return {rows, columns, {new double[size], std::default_delete<double[]>()}};
}

Matrix Matrix::clone() const {
  Matrix copy = uninitialized(rows_, columns_);
  std::copy_n(data(), size(), copy.data());
  return copy;
}

Matrix Matrix::slice(Index begin, Index end) const {
  return {end - begin, columns_, {cells_, cells_.get() + begin * columns_}};
}

}  // namespace bayesmf
