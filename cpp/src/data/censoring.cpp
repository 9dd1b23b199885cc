#include "data/censoring.hpp"

#include <algorithm>
#include <cmath>

namespace bayesmf::detail {
namespace {

// Calls visit(row, column, place in the values) for each stored cell.
template <class View, class Visit>
void for_each_stored(const View& X, const Visit& visit) {
  for (Index i = 0; i < X.rows; ++i) {
    if constexpr (kIsSparse<View>) {
      for (Index c = X.offsets[i]; c < X.offsets[i + 1]; ++c) visit(i, X.indices[c], c);
    } else {
      for (Index j = 0; j < X.columns; ++j) visit(i, j, i * X.columns + j);
    }
  }
}

template <class View>
Index stored_size(const View& X) {
  if constexpr (kIsSparse<View>) {
    return X.offsets[X.rows];
  } else {
    return X.rows * X.columns;
  }
}

// The cell at a place that for_each_stored gives.
template <class View>
auto stored_at(const View& X, Index i, Index j, Index c) {
  if constexpr (kIsSparse<View>) {
    return X.values[c];
  } else {
    return X(i, j);
  }
}

template <class View>
std::optional<View> values_beside(const View& X, const std::optional<MatrixView>& side,
                                  const char* name) {
  if (!side) return std::nullopt;
  const View* view = std::get_if<View>(&*side);
  bool alike = view && view->rows == X.rows && view->columns == X.columns && view->values;
  if constexpr (kIsSparse<View>) {
    alike = alike && X.unstored == Unstored::missing &&
            std::equal(X.offsets, X.offsets + X.rows + 1, view->offsets) &&
            std::equal(X.indices + X.offsets[0], X.indices + stored_size(X),
                       view->indices + X.offsets[0]);
  }
  require(alike, name, " must have the type and the shape of X. If X is sparse, it must store the ",
          "same cells, and the others must be missing.");
  return *view;
}

// Returns whether any observed cell has an infinite deviation.
template <class View>
bool check_sides(const View& X, const Observations& given, Index first_row) {
  const auto deviations = values_beside(X, given.sides[side_array::deviation], "std");
  const auto censored = values_beside(X, given.sides[side_array::censored], "censored");
  bool infinite = false;
  for_each_stored(X, [&](Index i, Index j, Index c) {
    if (std::isnan(stored_at(X, i, j, c))) return;
    const double deviation = deviations ? stored_at(*deviations, i, j, c) : 1.0;
    const double side = censored ? stored_at(*censored, i, j, c) : 0.0;
    if (!(deviation > 0)) {
      require(false, "std is ", deviation, " at row ", first_row + i, ", column ", j,
              ", where X has a value. Give a positive deviation, or infinity to leave it out.");
    }
    infinite |= std::isinf(deviation);
    if (side != 0 && std::abs(side) != 1) {
      require(false, "censored is ", side, " at row ", first_row + i, ", column ", j,
              ". Give -1 if the true value is below X, 1 if it is above, and 0 if X is exact.");
    }
  });
  return infinite;
}

// A new array for the cells that X stores, kept by `owner`: a copy of `from`, or zeros.
template <class View>
auto* array_like(View X, const std::optional<View>& from, Observations& owner, MatrixView& view) {
  const auto cells =
      std::make_shared<std::vector<std::decay_t<decltype(*X.values)>>>(stored_size(X));
  if (from)
    for_each_stored(X, [&](Index i, Index j, Index c) { (*cells)[c] = stored_at(*from, i, j, c); });
  owner.storage.push_back(cells);
  X.values = cells->data();
  if constexpr (!kIsSparse<View>) X.row_stride = X.columns, X.column_stride = 1;
  view = X;
  return cells->data();
}

template <class View>
Observations censored_copy(const View& X, Observations result, const Censoring& censoring,
                           Index first_row) {
  using T = std::decay_t<decltype(*X.values)>;
  const DetectionLimits& limits = censoring.limits;
  const MissingCurve& curve = censoring.curve;
  auto& sides = result.sides;
  const auto marks = values_beside(X, sides[side_array::censored], "censored");
  const auto deviations = values_beside(X, sides[side_array::deviation], "std");
  T *values = array_like(X, {X}, result, result.values), *censored = nullptr, *blur = nullptr;
  if (censoring.any())
    censored = array_like(X, marks, result, sides[side_array::censored].emplace());
  if (!censoring.curve.thresholds.empty())
    blur = array_like(X, {}, result, sides[side_array::blur].emplace());
  T* assumed = nullptr;
  if (blur && deviations)
    assumed = array_like(X, deviations, result, *sides[side_array::deviation]);

  const auto of_column = [](const Matrix& row, Index j) {
    return static_cast<T>(row.empty() ? kNaN : row[row.size() == 1 ? 0 : j]);
  };
  for_each_stored(X, [&](Index i, Index j, Index c) {
    const T x = values[c], low = of_column(limits.low, j), high = of_column(limits.high, j);
    const std::vector<Index>& trimmed = censoring.trimmed_rows;
    if ((deviations && std::isinf(stored_at(*deviations, i, j, c))) ||
        std::binary_search(trimmed.begin(), trimmed.end(), first_row + i)) {
      values[c] = static_cast<T>(kNaN);
    } else if (std::isnan(x)) {
      if (!blur) return;
      values[c] = of_column(curve.thresholds, j), censored[c] = -1;
      blur[c] = of_column(curve.widths, j);
      if (assumed && !(assumed[c] > 0)) assumed[c] = of_column(censoring.typical_deviations, j);
    } else if (censored && censored[c] == 0) {
      if (x <= low && std::isfinite(low)) values[c] = low, censored[c] = -1;
      if (x >= high && std::isfinite(high)) values[c] = high, censored[c] = 1;
    }
  });
  return result;
}

void check_covariates(const Matrix& covariates, Index rows, Index first_row) {
  if (covariates.columns() == 0) return;
  require(covariates.rows() == rows, "covariates has ", covariates.rows(), " rows, but X has ",
          rows, ". Give a row for each sample.");
  for (Index c = 0; c < covariates.size(); ++c) {
    if (std::isfinite(covariates[c])) continue;
    require(false, "covariates holds ", covariates[c], " at row ",
            first_row + c / covariates.columns(), ", column ", c % covariates.columns(),
            ". Fill it in, or leave that sample out.");
  }
}

}  // namespace

Observations prepared(const Observations& X, const Censoring& censoring, Index first_row) {
  const Shape shape = shape_of(X.values);
  check_covariates(X.covariates, shape.rows, first_row);
  const auto check = [&](const auto& view) { return check_sides(view, X, first_row); };
  const bool infinite = X.has_sides() && std::visit(check, X.values);
  if (!infinite && !censoring.any() && censoring.trimmed_rows.empty()) return X;

  // A cell that is not stored can be censored or trimmed too.
  Observations whole = X;
  whole.original = X.values;
  if (shape.implicit_zeros || !censoring.curve.thresholds.empty()) {
    const auto fill_in = [&](MatrixView& view, double missing) {
      const OwnedMatrix made = as_dense(view, missing);
      whole.storage.push_back(made.storage);
      view = made.view;
    };
    fill_in(whole.values, kNaN);
    if (auto& deviations = whole.sides[side_array::deviation]) fill_in(*deviations, kNaN);
    if (auto& censored = whole.sides[side_array::censored]) fill_in(*censored, 0.0);
  }
  return std::visit(
      [&](const auto& view) { return censored_copy(view, whole, censoring, first_row); },
      whole.values);
}

}  // namespace bayesmf::detail
