// Scratch matrices whose rows are aligned and padded to whole packs.
#pragma once

#include <algorithm>
#include <memory>

#include "kernels/simd.hpp"
#include "support/memory.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// The cells start uninitialised, so that the thread that uses them is the first to touch them.
template <class T>
class AlignedMatrix {
 public:
  AlignedMatrix() = default;
  AlignedMatrix(Index rows, Index columns)
      : rows_(rows),
        stride_(round_up(columns, simd::kLanes<T>)),
        cells_(std::static_pointer_cast<T>(allocate(sizeof(T) * rows * stride_))) {}

  Index rows() const { return rows_; }
  Index stride() const { return stride_; }
  T* row(Index i) { return cells_.get() + i * stride_; }
  const T* row(Index i) const { return cells_.get() + i * stride_; }
  void clear(Range rows) { std::fill(row(rows.begin), row(rows.end), T(0)); }
  void clear() { clear({0, rows_}); }

 private:
  Index rows_ = 0;
  Index stride_ = 0;
  std::shared_ptr<T> cells_;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
