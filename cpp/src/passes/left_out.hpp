// What a pass sees in place of the cells that the screen has left out.
//
// Where cells have weights, such a cell is simply missing. Where all rows share one Gram matrix, it
// is moved onto the fit instead, which leads to the same means (it is a step of EM).
//
// Cells that are left out together may be structure that the fit has yet to learn, such as the
// markers of a rare group. So a pass can let them pull: each is moved only to within its limit of
// the fit, plus the way that the fit has already come toward it. That way doubles with every sweep
// for cells that the factors are free to follow, and stays short for a lone wild cell.
#pragma once

#include <vector>

#include "passes/executor.hpp"

namespace bayesmf::detail {

class StandIns {
 public:
  struct Cell {
    Index row, column;  // in the block
    double value;       // in working units, or NaN
  };

  StandIns(const RowBlock& block, const Comparison& fit, const RowState& rows) {
    const Matrix &list = rows.left_out, &gains = fit.cells.gains;
    const double pull = fit.cells.pull;
    if (list.rows() == 0 || std::isinf(pull)) return;
    energy_ = Matrix(1, fit.columns.mean.rows());
    for (Index c = 0; c < list.rows(); ++c) {
      Cell own{static_cast<Index>(list(c, cell::row)) - block.first_row,
               static_cast<Index>(list(c, cell::column)), kNaN};
      if (pull > 0 || fit.cells.uniform()) {
        const double *scores = rows.factor.mean.row(own.row), gain = gains[own.column];
        const double now = std::inner_product(scores, scores + rows.factor.mean.columns(),
                                              fit.columns.mean.row(own.column), 0.0);
        const double reach = pull * (gain * list(c, left_out::limit) +
                                     std::abs(now - gain * list(c, left_out::fit)));
        own.value = now + std::clamp(gain * list(c, cell::value) - now, -reach, reach);
        energy_[own.column] += square(own.value);
        pulled_squares_ += square(own.value - now);
      }
      cells_.push_back(own);
    }
  }

  const Matrix& energy() const { return energy_; }
  double pulled_squares() const { return pulled_squares_; }

  // Those of these rows, as a pair of pointers.
  std::pair<const Cell*, const Cell*> of(Range rows) const {
    const auto first_of = [&](Index row) {
      return std::partition_point(cells_.data(), cells_.data() + cells_.size(),
                                  [row](const Cell& own) { return own.row < row; });
    };
    return {first_of(rows.begin), first_of(rows.end)};
  }

 private:
  std::vector<Cell> cells_;
  Matrix energy_;
  double pulled_squares_ = 0.0;
};

}  // namespace bayesmf::detail
