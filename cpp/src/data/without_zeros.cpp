#include "data/without_zeros.hpp"

namespace bayesmf::detail {
namespace {

template <class Value, class T>
OwnedMatrix sparse_copy(const DenseView<T>& X, Index stored) {
  struct Storage {
    std::vector<Value> values;
    std::vector<std::int32_t> indices;
    std::vector<Index> offsets;
  };
  const auto copy = std::make_shared<Storage>();
  copy->values.resize(stored + 1), copy->indices.resize(stored + 1), copy->offsets = {0};
  for (Index i = 0, next = 0; i < X.rows; ++i) {
    for (Index j = 0; j < X.columns; ++j) {
      const T x = X(i, j);
      copy->values[next] = static_cast<Value>(x);
      copy->indices[next] = static_cast<std::int32_t>(j);
      next += x != 0;
    }
    copy->offsets.push_back(next);
  }
  return {SparseView<Value>{copy->values.data(), copy->indices.data(), copy->offsets.data(), X.rows,
                            X.columns},
          copy};
}

template <class T>
OwnedMatrix compacted(const DenseView<T>& X) {
  Index stored = 0, inexact = 0;
  for (Index i = 0; i < X.rows; ++i) {
    for (Index j = 0; j < X.columns; ++j) {
      stored += X(i, j) != 0;
      inexact += static_cast<float>(X(i, j)) != X(i, j);
    }
  }
  if (2 * stored > X.rows * X.columns) return {X, nullptr};
  return inexact > 0 ? sparse_copy<T>(X, stored) : sparse_copy<float>(X, stored);
}

template <class T>
OwnedMatrix compacted(const SparseView<T>& X) {
  return {X, nullptr};
}

}  // namespace

OwnedMatrix without_zeros(const MatrixView& X) {
  return std::visit([](const auto& view) { return compacted(view); }, X);
}

}  // namespace bayesmf::detail
