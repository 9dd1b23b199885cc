// Scratch matrices whose rows are aligned and padded to whole packs.
#pragma once

#include <algorithm>
#include <memory>

#include "support/numbers.hpp"
#include "support/simd.hpp"

namespace bayesmf::detail {

// The cells start uninitialised, so that the thread that uses them is the first to touch them.
template <class T>
class Table {
 public:
  Table() = default;
  Table(Index rows, Index columns)
      : rows_(rows),
        stride_(round_up(columns, simd::kLanes<T>)),
        packs_(new Aligned[static_cast<std::size_t>(rows * stride_ / simd::kLanes<T>)]) {}

  Index rows() const { return rows_; }
  Index stride() const { return stride_; }
  T* row(Index i) { return reinterpret_cast<T*>(packs_.get()) + i * stride_; }
  const T* row(Index i) const { return reinterpret_cast<const T*>(packs_.get()) + i * stride_; }
  void clear(Range rows) { std::fill(row(rows.begin), row(rows.end), T(0)); }
  void clear() { clear({0, rows_}); }

 private:
  struct alignas(sizeof(simd::Pack<T>)) Aligned {
    T lanes[simd::kLanes<T>];
  };
  Index rows_ = 0;
  Index stride_ = 0;
  std::unique_ptr<Aligned[]> packs_;
};

}  // namespace bayesmf::detail
