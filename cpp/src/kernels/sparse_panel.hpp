// A run of rows as one tile of their stored cells. It has the interface of DensePanel.
#pragma once

#include <algorithm>
#include <vector>

#include "kernels/dense_panel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

template <class T>
class SparsePanel {
 public:
  static constexpr bool kSplitsColumns = false;

  struct Layout {
    explicit Layout(Index n) : columns(n) {}
    Index columns, tiles = 1;

    AlignedMatrix<T> predictors(Index depth) const { return {columns, depth}; }
    void set_predictors(AlignedMatrix<T>& table, Index depth, Range pack,
                        const AlignedMatrix<T>& from) const {
      for (Index j = 0; j < pack.size(); ++j)
        std::copy_n(from.row(j), depth, table.row(pack.begin + j));
    }
    void clear_padding(AlignedMatrix<T>& table) const { table.clear(); }
  };

  static std::vector<Range> cut(const MatrixView& view) {
    const SparseView<T> X = pattern_of(view);
    std::vector<Range> panels;
    for (Index begin = 0, end = 0; begin < X.rows; begin = end) {
      do {
        end = std::min(X.rows, end + 8);
      } while (end < X.rows && end - begin < 256 && X.offsets[end] - X.offsets[begin] < 4096);
      panels.push_back({begin, end});
    }
    return panels;
  }

  SparsePanel(const MatrixView& X, const Layout&, const std::vector<Range>& panels, bool)
      : X_(pattern_of(X)) {
    for (const Range rows : panels) room_ = std::max(room_, cells(rows));
    arrays_ = AlignedMatrix<T>(2, room_);
  }

  // A stored cell takes about as long as four dense ones.
  static double work(const MatrixView& X, Range rows) {
    const Index* offsets = pattern_of(X).offsets;
    return 4.0 * (offsets[rows.end] - offsets[rows.begin]);
  }
  Index most_cells() const { return room_; }
  Index cells(Range rows) const { return round_up(stored(rows), kLanes); }
  T* values(Index) { return arrays_.row(0); }
  T* weights(Index) { return arrays_.row(1); }

  template <class View>
  void load(const View& X, Range rows, Range, const T* gains, const T* row_gains, T padding) {
    const auto* from = X.values + X_.offsets[rows.begin];
    T* to = values(0);
    for_each_cell(rows, [&](Index i, Index j, Index c) {
      to[c] = clipped<T>(static_cast<T>(from[c]) * gains[j] * row_gains[i]);
    });
    std::fill(to + stored(rows), to + cells(rows), padding);
  }

  // The cell must be stored.
  void set(Range rows, Range, Index i, Index column, T value) {
    const Index* offsets = X_.offsets + rows.begin;
    const auto* place =
        std::lower_bound(X_.indices + offsets[i], X_.indices + offsets[i + 1], column);
    values(0)[place - X_.indices - offsets[0]] = value;
  }

  void predict(Range rows, Index, const AlignedMatrix<T>& of_rows,
               const AlignedMatrix<T>& of_columns, Index, T* out) const {
    for_each_cell(rows, [&](Index i, Index j, Index c) {
      simd::Pack<T> total{};
      for (Index p = 0; p < of_rows.stride(); p += kLanes) {
        total += simd::load(of_rows.row(i) + p) * simd::load(of_columns.row(j) + p);
      }
      out[c] = static_cast<T>(simd::sum<T>(total));
    });
    std::fill(out + stored(rows), out + cells(rows), T(0));
  }

  void add_row_sums(Range rows, Index, const T* cells, const AlignedMatrix<T>& of_columns,
                    AlignedMatrix<T>& sums) const {
    for_each_cell(rows, [&, size = sums.stride()](Index i, Index j, Index c) {
      add_multiple(cells[c], of_columns.row(j), size, sums.row(i));
    });
  }

  void add_column_sums(Range rows, Index, const T* cells, const AlignedMatrix<T>& of_rows,
                       AlignedMatrix<T>& sums) const {
    for_each_cell(rows, [&, size = sums.stride()](Index i, Index j, Index c) {
      add_multiple(cells[c], of_rows.row(i), size, sums.row(j));
    });
  }

 private:
  static constexpr Index kLanes = simd::kLanes<T>;

  // Where the cells are, without their values.
  static SparseView<T> pattern_of(const MatrixView& view) {
    return std::visit(
        [](const auto& X) {
          SparseView<T> pattern;
          if constexpr (kIsSparse<std::decay_t<decltype(X)>>)
            pattern = {nullptr, X.indices, X.offsets, X.rows, X.columns};
          return pattern;
        },
        view);
  }

  Index stored(Range rows) const { return X_.offsets[rows.end] - X_.offsets[rows.begin]; }

  // visit(row within the panel, column, cell within the panel)
  template <class Visit>
  BAYESMF_INLINE void for_each_cell(Range rows, const Visit& visit) const {
    const Index first = X_.offsets[rows.begin];
    const std::int32_t* indices = X_.indices + first;
    for (Index i = 0, c = 0; i < rows.size(); ++i) {
      for (const Index end = X_.offsets[rows.begin + i + 1] - first; c < end; ++c) {
        visit(i, indices[c], c);
      }
    }
  }

  static BAYESMF_INLINE void add_multiple(T factor, const T* from, Index size, T* to) {
    for (Index p = 0; p < size; p += kLanes) {
      simd::store(to + p, simd::load(to + p) + factor * simd::load(from + p));
    }
  }

  SparseView<T> X_;
  Index room_ = 0;
  AlignedMatrix<T> arrays_;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
