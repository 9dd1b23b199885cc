// Outliers in an image come in patches. Each cell keeps the label of its likeliest noise component,
// and at the next pass gives that component one nat in each of its eight neighbours.
#pragma once

#include <algorithm>
#include <cstdint>

#include "data/rows.hpp"
#include "likelihoods/cells.hpp"
#include "support/public_fields.hpp"

namespace bayesmf::detail {

class Grid {
 public:
  // Label 0 has no component, and is every cell's if `old_labels` is empty.
  Grid(const OutlierGrid& grid, const Shape& shape, const Matrix& old_labels)
      : whole_(grid.whole_matrix),
        height_(whole_ ? shape.rows : grid.height),
        width_(whole_ ? shape.columns : grid.width),
        new_(shape.rows, divide_up(shape.columns, sizeof(double))),
        old_(old_labels.empty() ? new_.clone() : old_labels) {}

  const Matrix& new_labels() const { return new_; }

  // Fills one plane of rows x `stride` votes for each row of `terms`.
  template <class T>
  void count_votes(Range rows, Range columns, Index stride, const Matrix& terms, T* votes) const {
    const Index plane = rows.size() * stride;
    std::fill_n(votes, plane * terms.rows(), T(0));
    for (Index i = 0; i < rows.size(); ++i) {
      for (Index j = 0; j < columns.size(); ++j) {
        const std::uint64_t counts = neighbours(rows.begin + i, columns.begin + j);
        for (Index k = 0; k < terms.rows(); ++k) {
          const auto label = static_cast<int>(terms(k, term::label));
          votes[k * plane + i * stride + j] = static_cast<T>(votes_for(counts, label));
        }
      }
    }
  }

  template <class T>
  void keep_labels(Range rows, Range columns, Index stride, const T* labels) {
    for (Index i = 0; i < rows.size(); ++i) {
      auto* to = reinterpret_cast<unsigned char*>(new_.row(rows.begin + i)) + columns.begin;
      for (Index j = 0; j < columns.size(); ++j)
        to[j] = static_cast<unsigned char>(labels[i * stride + j]);
    }
  }

  // Four bits for each label: how many of the cell's neighbours have it.
  std::uint64_t neighbours(Index row, Index column) const {
    const Index y = whole_ ? row : column / width_, x = whole_ ? column : column % width_;
    const Index step = whole_ ? old_.columns() * Index{sizeof(double)} : width_;
    const auto* cell = reinterpret_cast<const unsigned char*>(old_.row(row)) + column;
    const auto vote = [](unsigned char label) { return std::uint64_t{1} << 4 * (label & 15); };
    std::uint64_t counts = 0;
    for (Index dy = y > 0 ? -1 : 0; dy <= (y + 1 < height_ ? 1 : 0); ++dy) {
      const unsigned char* line = cell + dy * step;
      if (x > 0) counts += vote(line[-1]);
      if (dy != 0) counts += vote(line[0]);
      if (x + 1 < width_) counts += vote(line[1]);
    }
    return counts;
  }

  static int votes_for(std::uint64_t counts, int label) {
    return static_cast<int>(counts >> 4 * label & 15);
  }

 private:
  bool whole_;
  Index height_, width_;
  Matrix new_, old_;
};

}  // namespace bayesmf::detail
