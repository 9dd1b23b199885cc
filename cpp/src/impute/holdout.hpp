// Which rows of a long table are learned from, and which cells are held out to judge the
// predictors.
//
// A held-out cell must be as hard to predict as a missing one. It is too easy if its value can be
// read from cells that would really be missing with it: a copy of its row or column, the other
// indicators of its category, the rest of its batch, or its neighbours in time. So rows and columns
// are put in bundles, and the cells of a bundle of rows in a bundle of columns are held out
// together.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// All rows of a short table. Of a long one a random sample, with further rows that have the columns
// which are seldom observed. `counts` are the columns' numbers of observed cells.
std::vector<Index> training_rows(const MatrixView& X, const std::vector<Index>& counts,
                                 std::uint32_t seed);

// Cuts a time series into runs that are as long as its gaps. Returns each row's run.
std::vector<Index> runs_like_gaps(const Matrix& series, std::uint32_t seed);

struct Folds {
  std::vector<Index> rows;     // that hold all the held-out cells, and that become the donors
  std::vector<Index> bundles;  // a label for each of those rows
  double copies = 1.0;         // how often a row is listed, on average
  // For each fold, a different tenth of the cells of those rows, as increasing indices into them.
  std::vector<std::vector<Index>> cells;
};

// One fold, or several if that would be too few cells. `origins` gives each column's place in the
// caller's table. `runs` is empty, or has the run in time of each row.
Folds folds_of(const Cells& cells, const std::vector<Index>& origins,
               const std::vector<Index>& runs, std::uint32_t seed);

}  // namespace bayesmf::detail::imputer
