// What the parts of the imputer pass to one another: rows with missing values, and predictions.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "bayesmf/imputer.hpp"
#include "support/linalg.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"

namespace bayesmf::detail::imputer {

using namespace imputer_parts;

// What is known of a missing value: that it, plus Gaussian noise of deviation `softness`, lies
// below the limit (side -1) or above it (side +1). Side 0 says nothing. A soft bound holds unless
// the cell is one of the `random_share` that go missing whatever their value.
struct Bound {
  int side = 0;
  double limit = 0.0;
  double softness = 0.0;
  double random_share = 0.0;

  bool is_hard() const { return side != 0 && softness == 0; }
};

struct Cells {
  Matrix values;              // NaN where missing or censored
  std::vector<Bound> bounds;  // one for each cell, or none at all

  Index rows() const { return values.rows(); }
  Index columns() const { return values.columns(); }
  const Bound* bounds_of(Index row) const {
    return bounds.empty() ? nullptr : bounds.data() + row * columns();
  }
  bool is_censored(Index cell) const { return !bounds.empty() && bounds[cell].side != 0; }
  bool has_hard_bound(Index cell) const { return !bounds.empty() && bounds[cell].is_hard(); }
  Cells clone() const { return {values.clone(), bounds}; }
};

// In working units. Only the entries of missing cells mean anything.
struct Forecast {
  Matrix mean, variance;

  static Forecast zeros(Index rows, Index columns) {
    return {Matrix(rows, columns), Matrix(rows, columns)};
  }
};

inline bool is_missing(double value) { return std::isnan(value); }
inline Index count_missing(const Matrix& values) {
  return std::count_if(values.data(), values.data() + values.size(), is_missing);
}

std::vector<Index> indices(Range range);
Cells rows_of(const Cells& cells, const std::vector<Index>& rows);
Forecast rows_of(const Forecast& forecast, const std::vector<Index>& rows);
using detail::rows_of;
// Copies all rows, or all columns, of `part` to these places in `whole`.
void put_rows(const Forecast& part, const std::vector<Index>& rows, Forecast& whole);
void put_columns(const Matrix& part, const std::vector<Index>& columns, Matrix& whole);
std::vector<double> observed_values(const Matrix& values, Index column);

// A rare column has this many times fewer cells than the fullest. EM moves a column only by the
// share of rows that have it, so that its few iterations leave such a column far from converged.
inline constexpr Index kRare = 3;

// The purposes for which random numbers are drawn, so that no two share a stream.
enum class Purpose : std::uint64_t { rows, holdout, groups, clusters, series, parameters };
inline std::uint64_t key_of(Purpose purpose, Index index = 0) {
  return static_cast<std::uint64_t>(purpose) << 56 | static_cast<std::uint64_t>(index);
}
double draw_gaussian(Random& random);
std::vector<Index> shuffled(std::vector<Index> items, Random& random);

}  // namespace bayesmf::detail::imputer
