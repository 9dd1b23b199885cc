#include "data/rows.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/require.hpp"

namespace bayesmf::detail {
namespace {

// Below this share of stored cells, visiting each beats the dense products.
constexpr double kSparseShare = 0.15;

template <class T>
struct Storage {
  std::vector<T> values;
  std::vector<std::int32_t> indices;
  std::vector<Index> offsets{0};
};

template <class T>
OwnedMatrix owned_sparse(std::shared_ptr<Storage<T>> s, Index columns, Unstored unstored) {
  const auto rows = static_cast<Index>(s->offsets.size()) - 1;
  return {SparseView<T>{s->values.data(), s->indices.data(), s->offsets.data(), rows, columns,
                        unstored},
          s};
}

template <class T>
Shape shape(const DenseView<T>& X) {
  return {X.rows, X.columns, sizeof(T) == 4, false};
}

template <class T>
Shape shape(const SparseView<T>& X) {
  return {X.rows, X.columns, sizeof(T) == 4, X.unstored == Unstored::zero};
}

template <class T>
void check_storage(const DenseView<T>& X) {
  require(X.values != nullptr, "X has no values.");
}

template <class T>
void check_storage(const SparseView<T>& X) {
  require(X.offsets != nullptr && X.offsets[0] >= 0 &&
              std::is_sorted(X.offsets, X.offsets + X.rows + 1),
          "The row offsets of the sparse X must not decrease.");
  for (Index i = 0; i < X.rows; ++i) {
    Index previous = -1;
    bool ordered = true;
    for (Index c = X.offsets[i]; c < X.offsets[i + 1]; previous = X.indices[c++]) {
      ordered &= X.indices[c] > previous;
    }
    require(
        ordered && previous < X.columns, "Row ", i, " of the sparse X has column indices that ",
        "repeat, are out of order or lie outside the matrix. Sort them and sum the duplicates.");
  }
}

template <class T>
Index missing_among(const T* values, Index size, Index step = 1) {
  Index missing = 0;
  for (Index c = 0; c < size; ++c) missing += values[c * step] != values[c * step];
  return missing;
}

template <class T>
Index observed_in(const DenseView<T>& X, Index row) {
  return X.columns - missing_among(X.row(row), X.columns, X.column_stride);
}

template <class T>
Index observed_in(const SparseView<T>& X, Index row) {
  const Index first = X.offsets[row], last = X.offsets[row + 1];
  return (X.unstored == Unstored::zero ? X.columns : last - first) -
         missing_among(X.values + first, last - first);
}

template <class T>
double value_in(const DenseView<T>& X, Index row, Index column) {
  return X(row, column);
}

template <class T>
double value_in(const SparseView<T>& X, Index row, Index column) {
  const std::int32_t *last = X.indices + X.offsets[row + 1],
                     *found = std::lower_bound(X.indices + X.offsets[row], last, column);
  if (found != last && *found == column) return X.values[found - X.indices];
  return X.unstored == Unstored::zero ? 0.0 : kNaN;
}

template <class T>
OwnedMatrix filled_in(const DenseView<T>& X, double) {
  return {X, nullptr};
}

template <class T>
OwnedMatrix filled_in(const SparseView<T>& X, double missing) {
  auto values = std::make_shared<std::vector<T>>(X.rows * X.columns, static_cast<T>(missing));
  for (Index i = 0; i < X.rows; ++i)
    for_each_observed(X, i,
                      [&](Index j, double x) { (*values)[i * X.columns + j] = static_cast<T>(x); });
  return {DenseView<T>{values->data(), X.rows, X.columns}, values};
}

template <class T>
MatrixView sliced(const DenseView<T>& X, Range rows) {
  return DenseView<T>{X.row(rows.begin), rows.size(), X.columns, X.row_stride, X.column_stride};
}

template <class T>
MatrixView sliced(const SparseView<T>& X, Range rows) {
  return SparseView<T>{X.values,    X.indices, X.offsets + rows.begin,
                       rows.size(), X.columns, X.unstored};
}

template <class T>
OwnedMatrix selected(const DenseView<T>& X, const std::vector<Index>& rows) {
  auto values = std::make_shared<std::vector<T>>(rows.size() * X.columns);
  T* to = values->data();
  for (const Index i : rows) {
    for (Index j = 0; j < X.columns; ++j) *to++ = X(i, j);
  }
  return {DenseView<T>{values->data(), static_cast<Index>(rows.size()), X.columns}, values};
}

template <class T>
OwnedMatrix selected(const SparseView<T>& X, const std::vector<Index>& rows) {
  auto s = std::make_shared<Storage<T>>();
  for (const Index i : rows) {
    s->values.insert(s->values.end(), X.values + X.offsets[i], X.values + X.offsets[i + 1]);
    s->indices.insert(s->indices.end(), X.indices + X.offsets[i], X.indices + X.offsets[i + 1]);
    s->offsets.push_back(static_cast<Index>(s->values.size()));
  }
  return owned_sparse(s, X.columns, X.unstored);
}

template <class T>
OwnedMatrix assembled(const Matrix& cells, const Shape& shape, Index value) {
  auto s = std::make_shared<Storage<T>>();
  const auto at = [&](Index c, Index part) { return static_cast<Index>(cells(c, part)); };
  if (cells.rows() > kSparseShare * shape.rows * shape.columns) {
    s->values.assign(shape.rows * shape.columns, static_cast<T>(shape.implicit_zeros ? 0.0 : kNaN));
    for (Index c = 0; c < cells.rows(); ++c) {
      s->values[at(c, cell::row) * shape.columns + at(c, cell::column)] =
          static_cast<T>(cells(c, value));
    }
    return {DenseView<T>{s->values.data(), shape.rows, shape.columns}, s};
  }
  s->offsets.assign(shape.rows + 1, 0);
  for (Index c = 0; c < cells.rows(); ++c) {
    ++s->offsets[at(c, cell::row) + 1];
    s->indices.push_back(static_cast<std::int32_t>(at(c, cell::column)));
    s->values.push_back(static_cast<T>(cells(c, value)));
  }
  std::partial_sum(s->offsets.begin(), s->offsets.end(), s->offsets.begin());
  return owned_sparse(s, shape.columns, shape.implicit_zeros ? Unstored::zero : Unstored::missing);
}

}  // namespace

Shape shape_of(const MatrixView& X) {
  return std::visit([](const auto& view) { return shape(view); }, X);
}

void check(const MatrixView& X) {
  const Shape shape = shape_of(X);
  require(shape.rows > 0 && shape.columns > 0, "X is ", shape.rows, " x ", shape.columns,
          ", but needs at least one row and one column.");
  std::visit([](const auto& view) { check_storage(view); }, X);
}

bool is_sparse(const MatrixView& X) {
  return std::visit([](const auto& view) { return kIsSparse<std::decay_t<decltype(view)>>; }, X);
}

bool skips_zeros(const MatrixView& X) {
  return std::visit(
      [](const auto& view) {
        if constexpr (kIsSparse<std::decay_t<decltype(view)>>) {
          const double stored = 1.0 * (view.offsets[view.rows] - view.offsets[0]);
          return view.unstored == Unstored::zero && 4 * stored < 1.0 * view.rows * view.columns;
        }
        return false;
      },
      X);
}

OwnedMatrix with_missing(const MatrixView& X, const Matrix& cells, Index first_row) {
  const OwnedMatrix whole = shape_of(X).implicit_zeros ? as_dense(X, kNaN) : OwnedMatrix{X, {}};
  const OwnedMatrix copy = select_rows(whole.view, all_of(shape_of(X).rows));
  std::visit(
      [&](const auto& view) {
        auto* values = const_cast<std::decay_t<decltype(*view.values)>*>(view.values);
        for (Index c = 0; c < cells.rows(); ++c) {
          const auto i = static_cast<Index>(cells(c, cell::row)) - first_row,
                     j = static_cast<Index>(cells(c, cell::column));
          Index place = i * view.columns + j;
          if constexpr (kIsSparse<std::decay_t<decltype(view)>>) {
            place = std::lower_bound(view.indices + view.offsets[i],
                                     view.indices + view.offsets[i + 1], j) -
                    view.indices;
          }
          values[place] = NAN;
        }
      },
      copy.view);
  return copy;
}

Matrix row_groups(const MatrixView& X, const Matrix& column_groups) {
  const double* groups = column_groups.data();
  std::vector<Index> cells(
      1 + static_cast<Index>(*std::max_element(groups, groups + column_groups.size())));
  Matrix result(shape_of(X).rows, 1);
  for (Index i = 0; i < result.size(); ++i) {
    std::fill(cells.begin(), cells.end(), 0);
    for_each_observed(X, i, [&](Index j, double) { ++cells[static_cast<Index>(groups[j])]; });
    const auto most = std::max_element(cells.begin() + 1, cells.end());
    if (*most > 0) result[i] = static_cast<double>(most - cells.begin());
  }
  return result;
}

MatrixView without_implicit_zeros(MatrixView X) {
  if (auto* view = std::get_if<SparseView<double>>(&X)) view->unstored = Unstored::missing;
  if (auto* view = std::get_if<SparseView<float>>(&X)) view->unstored = Unstored::missing;
  return X;
}

Index count_observed(const MatrixView& X, Index row) {
  return std::visit([&](const auto& view) { return observed_in(view, row); }, X);
}

double value_at(const MatrixView& X, Index row, Index column) {
  return std::visit([&](const auto& view) { return value_in(view, row, column); }, X);
}

OwnedMatrix as_dense(const MatrixView& X, double missing) {
  return std::visit([&](const auto& view) { return filled_in(view, missing); }, X);
}

MatrixView slice(const MatrixView& X, Range rows) {
  return std::visit([&](const auto& view) { return sliced(view, rows); }, X);
}

OwnedMatrix select_rows(const MatrixView& X, const std::vector<Index>& rows) {
  return std::visit([&](const auto& view) { return selected(view, rows); }, X);
}

OwnedMatrix matrix_of(const Matrix& cells, const Shape& shape, Index part) {
  return (shape.single_precision ? assembled<float> : assembled<double>)(cells, shape, part);
}

Matrix RowList::take() {
  const auto cells = std::make_shared<std::vector<double>>(std::move(cells_));
  return {static_cast<Index>(cells->size()) / columns_, columns_, {cells, cells->data()}};
}

}  // namespace bayesmf::detail
