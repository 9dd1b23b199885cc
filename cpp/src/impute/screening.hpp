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

  // For each cell that was clipped, how much of its distance from the mean the rest of its row
  // predicts, under models that were fitted to `clipped`. NaN for the other cells.
  Matrix explained_shares(const Matrix& values, const Matrix& clipped) const;

 private:
  const Imputer& model_;
  std::vector<Matrix> plain_precisions_, log_precisions_;  // one for each group
};

// Moves the cells that are far out in their columns inward, so that they cannot bend a model.
Matrix clipped(const Matrix& values);

// The cells of small groups: several clipped cells of a column that are alike, and that the other
// columns predict in part. A linear model cannot do better for them, yet they are not wild.
std::vector<Index> minorities(const Matrix& values, const Matrix& shares, const Columns& columns);

}  // namespace bayesmf::detail::imputer
