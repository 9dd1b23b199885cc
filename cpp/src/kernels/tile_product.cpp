#include "kernels/tile_product.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "kernels/simd.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

using simd::kLanes;
using simd::Pack;

constexpr int kMostPacks = simd::kRegisters == 32 ? 4 : 3;
constexpr Index kDepthBlock = 160;  // keeps a strip of B in the first-level cache

// Moves through upcoming memory at an even pace. It may overshoot, so it holds no pointer.
struct Cursor {
  std::uintptr_t at, step;

  template <class T>
  static Cursor over(Upcoming<T> memory, const T* in_cache, Index steps) {
    constexpr Index kCacheLine = 64;
    const Index step = std::min(kCacheLine, divide_up(memory.size * sizeof(T), steps));
    return {reinterpret_cast<std::uintptr_t>(step > 0 ? memory.first : in_cache),
            static_cast<std::uintptr_t>(step)};
  }

  BAYESMF_INLINE Cursor take(Index steps) { return {std::exchange(at, at + step * steps), step}; }

  BAYESMF_INLINE void fetch() {
#ifdef BAYESMF_SIMD
    __builtin_prefetch(reinterpret_cast<const void*>(at), 0, 2);  // into the second-level cache
#endif
    at += step;
  }
};

// Rows of C that fit in the registers beside one row of B and one number of A.
constexpr int rows_for(int packs) { return std::min(8, (simd::kRegisters - packs - 1) / packs); }

template <class T, int Rows, int Packs>
BAYESMF_INLINE void multiply_block(const TileProduct<T>& p, Index first_row, Cursor* ahead) {
  const T* a = p.a + first_row * p.a_row_stride;
  const T* b = p.b;
  T* c = p.c + first_row * p.c_stride;
  Pack<T> sums[Rows][Packs];
  Cursor first = ahead[0].take(p.depth), second = ahead[1].take(p.depth);
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Packs; ++j) {
      sums[i][j] = p.accumulate ? simd::load(c + i * p.c_stride + j * kLanes<T>) : Pack<T>{};
    }
  }
  for (Index k = 0; k < p.depth; ++k, a += p.a_depth_stride, b += p.b_stride) {
    first.fetch();
    second.fetch();
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
      const Pack<T> factor = simd::splat(a[i * p.a_row_stride]);
#pragma GCC unroll 4
      for (int j = 0; j < Packs; ++j) sums[i][j] += factor * simd::load(b + j * kLanes<T>);
    }
  }
#pragma GCC unroll 8
  for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 4
    for (int j = 0; j < Packs; ++j) simd::store(c + i * p.c_stride + j * kLanes<T>, sums[i][j]);
  }
}

// A strip of C that is `packs` wide. The product is passed by value, so that stores to C cannot
// alias its fields.
template <class T, int Packs = kMostPacks>
void multiply_strip(const TileProduct<T> p, Index packs, Cursor* ahead) {
  if constexpr (Packs > 1) {
    if (packs < Packs) return multiply_strip<T, Packs - 1>(p, packs, ahead);
  }
  constexpr int kRows = rows_for(Packs);
  Index i = 0;
  for (; i + kRows <= p.m; i += kRows) multiply_block<T, kRows, Packs>(p, i, ahead);
  for (; i + 2 <= p.m; i += 2) multiply_block<T, 2, Packs>(p, i, ahead);
  if (i < p.m) multiply_block<T, 1, Packs>(p, i, ahead);
}

}  // namespace

template <class T>
void multiply(const TileProduct<T>& product, Upcoming<T> first, Upcoming<T> second) {
  const Index packs = product.n / kLanes<T>;
  const Index strips = divide_up(packs, kMostPacks);
  const Index blocks = std::max<Index>(1, divide_up(product.depth, kDepthBlock));
  const Index steps = 1 + strips * product.depth * (product.m / rows_for(1));
  Cursor ahead[] = {Cursor::over(first, product.b, steps), Cursor::over(second, product.b, steps)};
  for (Index block = 0; block < blocks; ++block) {
    const Index done = product.depth * block / blocks;
    TileProduct<T> part = product;
    part.depth = product.depth * (block + 1) / blocks - done;
    part.a += done * product.a_depth_stride;
    part.accumulate = product.accumulate || block > 0;
    for (Index strip = 0; strip < strips; ++strip) {
      const Index begin = packs * strip / strips;
      part.b = product.b + done * product.b_stride + begin * kLanes<T>;
      part.c = product.c + begin * kLanes<T>;
      multiply_strip(part, packs * (strip + 1) / strips - begin, ahead);
    }
  }
}

template void multiply(const TileProduct<float>&, Upcoming<float>, Upcoming<float>);
template void multiply(const TileProduct<double>&, Upcoming<double>, Upcoming<double>);

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
