// Finding the wild cells: those that the rest of their row contradicts. They are treated as missing
// when other cells are filled. Cells are in the data's units.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// Judges by the global models. Threads may share one.
class Screen {
 public:
  explicit Screen(const Imputer& model);

  // With NaN in place of the wild cells.
  Cells screened(const Cells& cells) const;

  // A start for a fit, under models that were fitted to `clipped`. It has NaN in place of each
  // clipped cell, unless the rest of the row also predicts a value far out on that side.
  Cells without_suspects(const Cells& cells, const Matrix& clipped) const;

 private:
  const Imputer& model_;
  std::vector<Matrix> plain_precisions_, log_precisions_;  // one for each group
};

// Moves the cells that are far out in their columns inward, so that they cannot bend a model.
Matrix clipped(const Matrix& values);

}  // namespace bayesmf::detail::imputer
