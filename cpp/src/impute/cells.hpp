// What the parts of the imputer pass to one another: rows with holes, and predictions of the holes.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "bayesmf/imputer.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail::imputer {

using namespace imputer_parts;

// What is known of a hole: that its value, plus Gaussian noise of deviation `softness`, lies below
// the limit (side -1) or above it (side +1). Side 0 says nothing. A soft bound holds unless the
// cell is one of the `random_share` that go missing whatever their value.
struct Bound {
  int side = 0;
  double limit = 0.0;
  double softness = 0.0;
  double random_share = 0.0;

  bool is_hard() const { return side != 0 && softness == 0; }
};

struct Cells {
  Matrix values;              // NaN for a hole
  std::vector<Bound> bounds;  // one for each cell, or none at all

  Index rows() const { return values.rows(); }
  Index columns() const { return values.columns(); }
  const Bound* bounds_of(Index row) const {
    return bounds.empty() ? nullptr : bounds.data() + row * columns();
  }
  bool is_censored(Index cell) const { return !bounds.empty() && bounds[cell].side != 0; }
  bool has_hard_bound(Index cell) const { return !bounds.empty() && bounds[cell].is_hard(); }
};

// In working units. Only the entries of holes mean anything.
struct Forecast {
  Forecast() = default;
  Forecast(Index rows, Index columns) : mean(rows, columns), variance(rows, columns) {}
  Matrix mean, variance;
};

inline bool is_hole(double value) { return std::isnan(value); }
inline Index count_holes(const Cells& cells) {
  return std::count_if(cells.values.data(), cells.values.data() + cells.values.size(), is_hole);
}

// A rare column has this many times fewer cells than the fullest.
inline constexpr Index kRare = 3;

// The purposes for which random numbers are drawn, so that no two share a stream.
enum class Purpose : std::uint64_t { rows, holdout, groups, clusters, donors, parameters };
inline std::uint64_t key_of(Purpose purpose, Index index = 0) {
  return static_cast<std::uint64_t>(purpose) << 56 | static_cast<std::uint64_t>(index);
}

}  // namespace bayesmf::detail::imputer
