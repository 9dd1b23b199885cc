// Wild counts, found by the common screen of row_screen.hpp. A row's counts become linear equations
// about its present scores, and each error is replaced by the normal quantile that matches it.
#pragma once

#include "passes/counts.hpp"
#include "passes/row_screen.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// The entries that one row has in a list of left-out cells.
Matrix left_out_in(const Matrix& list, Index row);

// What all threads share for one group of rows.
struct ScreenedColumns {
  ScreenedColumns(const CountColumnsFit& fit, const Matrix& variances, const RowGroup& group);

  const CountModel& model;
  const Matrix& variances;
  Matrix factors;
  AlignedMatrix<double> loadings;  // times the factors
  std::vector<double> totals;      // of those, for each component
  std::vector<Index> by_share;     // the columns, the largest first
};

class CountScreen {
 public:
  explicit CountScreen(const ScreenedColumns& columns);

  // Takes a row's counts, and those of its zeros that are likely to have large means. So the cost
  // follows the stored cells.
  void load(const MatrixView& X, Index row, const double* scores);

  // Returns the list of the row's wild cells, which begins from the list `before`. If it changes,
  // the scores are fitted again without them.
  Matrix run(Index row, const Matrix& before, double limit);
  const std::vector<double>& scores() const { return scores_; }

  // Sets a row of the table of distances.
  void measure(double* distances) const;

 private:
  struct Cell {
    Index column;
    double count, mean = 0.0;
    bool left_out = false;
  };

  void predict();
  void refit();
  double doubt(const Cell& cell) const;
  double normal_score(const Cell& cell) const;
  bool judge(double limit);

  const ScreenedColumns& columns_;
  const Index rank_;
  RowScreen screen_;
  std::vector<Cell> cells_;
  std::vector<char> is_listed_;
  std::vector<double> scores_;
  Index observed_ = 0;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
