// A run of rows, copied and scaled into tiles that fit in cache. With SparsePanel, it offers the
// three products that a pass is made of.
#pragma once

#include <algorithm>
#include <vector>

#include "data/rows.hpp"
#include "kernels/aligned_matrix.hpp"
#include "kernels/tile_product.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// Larger cells, after scaling, are clipped: their squares must stay finite when weighted.
template <class T, class Value>
BAYESMF_INLINE Value clipped(Value value) {
  const Value largest = (sizeof(T) == 4 ? T(1e14) : T(1e60)) - Value{};
  return value > largest ? largest : value < -largest ? -largest : value;
}

template <class T>
class DensePanel {
 public:
  static constexpr bool kSplitsColumns = true;

  // How the columns are cut into tiles.
  struct Layout {
    explicit Layout(Index n)
        : columns(n),
          width(
              round_up(n == 0 ? 1 : divide_up(n, divide_up(n, 768 / sizeof(T))), simd::kLanes<T>)),
          tiles(divide_up(n, width)) {}
    Index columns, width, tiles;

    // Storage for `depth` predictors of each column: a depth x width matrix for each tile.
    AlignedMatrix<T> predictors(Index depth) const { return {tiles * depth, width}; }
    // Of a pack of columns, each of which has a row in `from`.
    void set_predictors(AlignedMatrix<T>& table, Index depth, Range pack,
                        const AlignedMatrix<T>& from) const {
      T* to = table.row(pack.begin / width * depth) + pack.begin % width;
      for (Index p = 0; p < depth; ++p, to += width) {
        for (Index lane = 0; lane < simd::kLanes<T>; ++lane) to[lane] = from.row(lane)[p];
      }
    }
    // Only the last tile has any.
    void clear_padding(AlignedMatrix<T>& table) const {
      if (tiles > 0) table.clear({table.rows() / tiles * (tiles - 1), table.rows()});
    }
  };

  // Enough rows to repay the reading of each column's features, and more if rows are short.
  static std::vector<Range> cut(const MatrixView& view) {
    const Shape X = shape_of(view);
    const Index most = std::max<Index>(96, round_up(8192 / (X.columns + 1), 48));
    const Index rows = round_up(divide_up(X.rows, divide_up(X.rows, most)), 8);
    std::vector<Range> panels;
    for (Index i = 0; i < X.rows; i += rows) panels.push_back({i, std::min(X.rows, i + rows)});
    return panels;
  }

  DensePanel(const MatrixView&, const Layout& layout, const std::vector<Range>& panels,
             bool weighted)
      : layout_(layout),
        room_(panels.front().size()),
        values_(layout.tiles * room_, layout.width),
        weights_(weighted ? layout.tiles * room_ : 0, layout.width) {}

  static double work(const MatrixView& X, Range rows) {
    return 1.0 * rows.size() * shape_of(X).columns;
  }
  Index most_cells() const { return room_ * layout_.width; }
  Index cells(Range rows) const { return rows.size() * layout_.width; }
  T* values(Index tile) { return values_.row(tile * room_); }
  T* weights(Index tile) { return weights_.row(tile * room_); }

  // Each cell times its column's gain and its row's. Columns beyond the matrix get `padding`.
  template <class Stored>
  void load(const DenseView<Stored>& X, Range rows, Range tiles, const T* gains, const T* row_gains,
            T padding) {
    for (Index i = 0; i < rows.size(); ++i) {
      const T row_gain = row_gains[i];
      const Stored* from = X.row(rows.begin + i);
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        const Range span = columns(tile);
        T* to = values(tile) + i * layout_.width;
        for (Index j = span.begin, end = X.column_stride == 1 ? span.end : 0; j < end; ++j)
          to[j - span.begin] = clipped<T>(static_cast<T>(from[j]) * gains[j] * row_gain);
        std::fill(to + span.size(), to + layout_.width, padding);
      }
    }
    // Other matrices are mostly column-major, so they are read down the columns.
    for (Index tile = tiles.begin; tile < tiles.end && X.column_stride != 1; ++tile) {
      const Range span = columns(tile);
      for (Index j = span.begin; j < span.end; ++j) {
        T* to = values(tile) + (j - span.begin);
        for (Index i = 0; i < rows.size(); ++i)
          to[i * layout_.width] =
              clipped<T>(static_cast<T>(X(rows.begin + i, j)) * gains[j] * row_gains[i]);
      }
    }
  }

  template <class Stored>
  void load(const SparseView<Stored>& X, Range rows, Range tiles, const T* gains,
            const T* row_gains, T padding) {
    for (Index i = 0; i < rows.size(); ++i) {
      const Index end = X.offsets[rows.begin + i + 1];
      Index c = X.offsets[rows.begin + i];
      c = std::lower_bound(X.indices + c, X.indices + end, columns(tiles.begin).begin) - X.indices;
      for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
        const Range span = columns(tile);
        T* to = values(tile) + i * layout_.width;
        std::fill(to, to + span.size(), X.unstored == Unstored::zero ? T(0) : padding);
        std::fill(to + span.size(), to + layout_.width, padding);
        for (; c < end && X.indices[c] < span.end; ++c) {
          to[X.indices[c] - span.begin] =
              clipped<T>(static_cast<T>(X.values[c]) * gains[X.indices[c]] * row_gains[i]);
        }
      }
    }
  }

  // Replaces a cell of row i of the panel, if it lies in these tiles.
  void set(Range, Range tiles, Index i, Index column, T value) {
    const Index tile = column / layout_.width;
    if (tile >= tiles.begin && tile < tiles.end)
      values(tile)[i * layout_.width + column % layout_.width] = value;
  }

  // For each cell, the inner product of its row's and its column's `depth` predictors.
  void predict(Range rows, Index tile, const AlignedMatrix<T>& of_rows,
               const AlignedMatrix<T>& of_columns, Index depth, T* out) const {
    multiply<T>({rows.size(), layout_.width, depth, of_rows.row(0), of_rows.stride(), 1,
                 of_columns.row(tile * depth), layout_.width, out, layout_.width, false},
                after(tile, of_columns.row(tile * depth), depth * layout_.width));
  }

  // sums[i] += the sum over j of cells[i, j] of_columns[j]
  void add_row_sums(Range rows, Index tile, const T* cells, const AlignedMatrix<T>& of_columns,
                    AlignedMatrix<T>& sums) const {
    const Range span = columns(tile);
    multiply<T>({rows.size(), sums.stride(), span.size(), cells, layout_.width, 1,
                 of_columns.row(span.begin), sums.stride(), sums.row(0), sums.stride(), true},
                after(tile, of_columns.row(span.begin), span.size() * sums.stride()));
  }

  // sums[j] += the sum over i of cells[i, j] of_rows[i]
  void add_column_sums(Range rows, Index tile, const T* cells, const AlignedMatrix<T>& of_rows,
                       AlignedMatrix<T>& sums) const {
    const Range span = columns(tile);
    multiply<T>({span.size(), sums.stride(), rows.size(), cells, 1, layout_.width, of_rows.row(0),
                 sums.stride(), sums.row(span.begin), sums.stride(), true},
                after(tile, sums.row(span.begin), span.size() * sums.stride()),
                after(tile, cells, most_cells()));
  }

  Range columns(Index tile) const {
    return {tile * layout_.width, std::min(layout_.columns, (tile + 1) * layout_.width)};
  }

 private:
  // The next tile's part of a table, given this one's.
  Upcoming<T> after(Index tile, const T* part, Index size) const {
    return {part + size, tile + 1 < layout_.tiles ? size : 0};
  }

  Layout layout_;
  Index room_;
  AlignedMatrix<T> values_, weights_;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
