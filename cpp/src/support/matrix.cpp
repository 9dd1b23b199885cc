#include "bayesmf/matrix.hpp"

#include <algorithm>

#include "support/memory.hpp"

namespace bayesmf {

Matrix::Matrix(Index rows, Index columns, double value) : Matrix(uninitialized(rows, columns)) {
  std::fill_n(data(), size(), value);
}

Matrix Matrix::uninitialized(Index rows, Index columns) {
  const auto bytes = static_cast<std::size_t>(rows * columns) * sizeof(double);
  return {rows, columns, std::static_pointer_cast<double>(detail::allocate(bytes))};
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
