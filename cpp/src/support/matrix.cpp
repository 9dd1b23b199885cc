#include "bayesmf/matrix.hpp"

#include <algorithm>

namespace bayesmf {

Matrix::Matrix(Index rows, Index columns, double value) : Matrix(uninitialized(rows, columns)) {
  std::fill_n(data(), size(), value);
}

Matrix Matrix::uninitialized(Index rows, Index columns) {
  // Eigen splits its sums by address, so without a fixed alignment their bits would vary.
  constexpr std::size_t kAlignment = 64;
  const auto bytes = static_cast<std::size_t>(rows * columns) * sizeof(double);
  std::size_t room = bytes + kAlignment;
  const std::shared_ptr<double> storage(new double[room / sizeof(double)],
                                        std::default_delete<double[]>());
  void* first = storage.get();
  return {
      rows, columns, {storage, static_cast<double*>(std::align(kAlignment, bytes, first, room))}};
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
