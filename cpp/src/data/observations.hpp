// The cells of some rows, with what else is known of each, such as its standard deviation. Whatever
// cuts, copies or samples rows does it through this, so that side arrays follow their values.
#pragma once

#include <vector>

#include "data/rows.hpp"

namespace bayesmf::detail {

struct Observations {
  Observations(MatrixView given = {}) : values(given) {}

  MatrixView values;
  // Each has the shape of the values, and if they are sparse, their stored cells. So a panel loads
  // one as it loads them.
  std::vector<MatrixView> sides;
  std::vector<std::shared_ptr<const void>> storage;  // empty if the caller keeps the arrays
};

Observations slice(const Observations& X, Range rows);
Observations select_rows(const Observations& X, const std::vector<Index>& rows);

// From a list of cells, which has a further column for each side array.
Observations observations_of(const Matrix& cells, const Shape& shape);

}  // namespace bayesmf::detail
