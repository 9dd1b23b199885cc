// The cells of some rows, with what else is known of them. Whatever cuts, copies or samples rows
// does it through this, so that side arrays follow their values.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "data/rows.hpp"

namespace bayesmf::detail {

// The arrays that have a number for each cell.
namespace side_array {
enum : Index {
  deviation,  // its known standard deviation
  censored,   // -1 or 1 if the true value lies below or above the cell's, and otherwise 0
  blur,       // the deviation of a censored cell's limit, if that is soft
  size
};
}

struct Observations {
  Observations(MatrixView X = {}) : values(X) {}
  Observations(MatrixView X, const SideData& known)
      : values(X), sides{known.deviations, known.censored}, covariates(known.covariates) {}

  MatrixView values;
  std::optional<MatrixView> original;  // the values as they came, if censoring has changed them
  // Each has the type and shape of the values, and if they are sparse, their stored cells. So a
  // panel loads one as it loads them.
  std::array<std::optional<MatrixView>, side_array::size> sides;
  Matrix covariates;                                 // a row for each row, or empty
  std::vector<std::shared_ptr<const void>> storage;  // empty if the caller keeps the arrays

  const MatrixView& uncensored() const { return original ? *original : values; }
  bool has_sides() const { return sides[side_array::deviation] || sides[side_array::censored]; }
  double side(Index array, Index row, Index column, double absent = 0.0) const {
    return sides[array] ? value_at(*sides[array], row, column) : absent;
  }
};

Observations slice(const Observations& X, Range rows);
Observations select_rows(const Observations& X, const std::vector<Index>& rows);

// A list of cells with side arrays has a further column for each, which is NaN for an absent one.
inline double listed_side(const Matrix& cells, Index place, Index array, double absent = 0.0) {
  const double value = cells.columns() > cell::size ? cells(place, cell::size + array) : kNaN;
  return value == value ? value : absent;
}
Observations observations_of(const Matrix& cells, const Shape& shape);

}  // namespace bayesmf::detail
