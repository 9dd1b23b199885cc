// Which rows of a long table are learned from, and which cells are set aside to judge the
// predictors.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// All rows of a short table. Of a long one a random sample, with further rows that have the columns
// which are seldom observed. `counts` are the columns' numbers of observed cells.
std::vector<Index> training_rows(const MatrixView& X, const std::vector<Index>& counts,
                                 std::uint32_t seed);

struct Folds {
  std::vector<Index> rows;  // that hold all the cells, and that become the donors
  // For each fold, a different tenth of every column of those rows, as indices into their cells.
  std::vector<std::vector<Index>> cells;
};

// One fold, or several if that would be too few cells. Wild cells are held out like any others.
Folds folds_of(const Cells& cells, std::uint32_t seed);

}  // namespace bayesmf::detail::imputer
