// The matrix product of the inner loops.
#pragma once

#include "bayesmf/matrix.hpp"
#include "support/kernel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// Memory that the caller needs next, to be brought into cache during a product. The tiles of a wide
// matrix do not all fit there, and products read them in an order that the processor cannot
// foresee.
template <class T>
struct Upcoming {
  const T* first = nullptr;
  Index size = 0;
};

// C (m x n) = A (m x depth) B (depth x n), or C += A B. A has any strides; B and C are row-major,
// and n is a whole number of packs. Tiles are thin and already in cache, so the packing of operands
// that a general product such as Eigen's begins with would cost about as much as the product.
template <class T>
struct TileProduct {
  Index m, n, depth;
  const T* a;
  Index a_row_stride, a_depth_stride;
  const T* b;
  Index b_stride;
  T* c;
  Index c_stride;
  bool accumulate;
};

template <class T>
void multiply(const TileProduct<T>& product, Upcoming<T> first = {}, Upcoming<T> second = {});

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
