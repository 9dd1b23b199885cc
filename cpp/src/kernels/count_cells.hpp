// The work on the cells of one row of counts. The cells are a list, and each item of a factor is a
// few packs with a component in each lane. `Packs` is their number, or 0 if it is not a constant.
#pragma once

#include <utility>
#include <vector>

#include "kernels/aligned_matrix.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

#if defined(BAYESMF_SIMD) && defined(__has_builtin)
#if __has_builtin(__builtin_shufflevector)
#define BAYESMF_SHUFFLE 1
#endif
#endif

#ifdef BAYESMF_SIMD
#define BAYESMF_INLINE_LAMBDA __attribute__((always_inline))
#else
#define BAYESMF_INLINE_LAMBDA
#endif

#ifdef BAYESMF_SHUFFLE
// The sums of neighbouring lanes: first those of a, and then those of b.
template <class P, std::size_t... Lane>
BAYESMF_INLINE P pair_sums(P a, P b, std::index_sequence<Lane...>) {
  return __builtin_shufflevector(a, b, (2 * Lane)...) +
         __builtin_shufflevector(a, b, (2 * Lane + 1)...);
}
#endif

// Lane i of the result is the sum of the lanes of pack_at(first + i).
template <class T, Index Count = simd::kLanes<T>, class PackAt>
BAYESMF_INLINE simd::Pack<T> lane_sums(const PackAt& pack_at, Index first) {
#ifdef BAYESMF_SHUFFLE
  if constexpr (Count == 1) {
    return pack_at(first);
  } else {
    return pair_sums(lane_sums<T, Count / 2>(pack_at, first),
                     lane_sums<T, Count / 2>(pack_at, first + Count / 2),
                     std::make_index_sequence<simd::kLanes<T>>());
  }
#else
  T sums[Count];
  for (Index i = 0; i < Count; ++i) sums[i] = static_cast<T>(simd::sum<T>(pack_at(first + i)));
  return simd::load(sums);
#endif
}

// A list of cells, padded to whole packs with cells that count for nothing.
template <class T>
struct CellList {
  explicit CellList(Index most)
      : columns(most + simd::kLanes<T>),
        counts(columns.size()),
        weights(columns.size()),
        dispersions(columns.size()),
        means(columns.size()),
        ratios(columns.size()) {}

  // Pads the list, and returns the total of its counts.
  double close() {
    for (Index c = size; c < round_up(size, simd::kLanes<T>); ++c)
      columns[c] = 0, counts[c] = 0, weights[c] = 0;
    simd::Pack<T> total{};
    for (Index c = 0; c < size; c += simd::kLanes<T>) total += simd::load(&counts[c]);
    return simd::sum<T>(total);
  }

  Index size = 0;
  std::vector<std::int32_t> columns;
  std::vector<T> counts, weights, dispersions;
  std::vector<T> means, ratios;  // the fit's m, and w x / m
};

template <class T, Index Packs>
struct CountKernel {
  using Pack = simd::Pack<T>;
  using Table = AlignedMatrix<T>;
  static constexpr Index kLanes = simd::kLanes<T>;
  static constexpr T kTiny = T(1e-30);  // keeps a mean of zero out of a division

  static Index stride(const Table& table) { return Packs > 0 ? Packs * kLanes : table.stride(); }

  // Sets the cells' means: the row's `scores` times their columns' items.
  static void predict(CellList<T>& cells, const T* scores, const Table& items) {
    const Index width = stride(items);
    const T* table = items.row(0);
    const std::int32_t* columns = cells.columns.data();
    const auto products = [=](Index c) BAYESMF_INLINE_LAMBDA {
      const T* item = table + columns[c] * width;
      Pack total = simd::load(scores) * simd::load(item);
      for (Index k = kLanes; k < width; k += kLanes)
        total += simd::load(scores + k) * simd::load(item + k);
      return total;
    };
    T* means = cells.means.data();
    for (Index c = 0, size = cells.size; c < size; c += kLanes)
      simd::store(means + c, lane_sums<T>(products, c) + kTiny);
  }

  // Sets the ratios, and with `Cellwise` the weights 1 / (1 + d m) too. Returns the sum of half the
  // deviance less w m, which the caller has in closed form. With `Bounded`, a cell's half deviance
  // grows only as its logarithm beyond `bound`, and stops at `most`.
  template <bool Cellwise, bool Bounded>
  static double weigh(CellList<T>& cells, T bound, T most) {
    const Pack one = simd::splat(T(1));
    Pack total{};
    for (Index c = 0, size = cells.size; c < size; c += kLanes) {
      const Pack x = simd::load(&cells.counts[c]), m = simd::load(&cells.means[c]);
      const Pack ratio = x / m, entropy = x * simd::log<T>(ratio + kTiny);
      Pack w = simd::load(&cells.weights[c]), loss;
      if constexpr (Cellwise) {
        const Pack d = simd::load(&cells.dispersions[c]), listed = w > T(0) ? one : Pack{};
        w = listed / (T(1) + d * m);
        simd::store(&cells.weights[c], w);
        // (x + 1 / d) log y, in a form that is exact as d goes to 0
        const Pack y = (T(1) + d * x) * w + (T(1) - listed);
        const Pack slope = y == T(1) ? one : simd::log<T>(y) / (y - T(1));
        loss = listed * (entropy - (x - m) * y * slope);
      } else {
        loss = w * (entropy - x + m);
      }
      if constexpr (Bounded) {
        loss = loss > bound ? bound * (T(1) + simd::log<T>(simd::max(loss / bound, one))) : loss;
        loss = loss > most ? simd::splat(most) : loss;
      }
      total += loss - w * m;
      simd::store(&cells.ratios[c], w * ratio);
    }
    return simd::sum<T>(total);
  }

  // sums += the cells' items, each times its factor.
  static void gather(const CellList<T>& cells, const T* factors, const Table& items, T* sums) {
    constexpr Index kChains = 4;  // of additions that do not wait for one another
    const Index width = stride(items);
    const std::int32_t* columns = cells.columns.data();
    for (Index k = 0; k < width; k += kLanes) {
      const T* table = items.row(0) + k;
      Pack totals[kChains] = {};
      Index c = 0;
      for (; c + kChains <= cells.size; c += kChains) {
#pragma GCC unroll 4
        for (Index i = 0; i < kChains; ++i)
          totals[i] += factors[c + i] * simd::load(table + columns[c + i] * width);
      }
      for (; c < cells.size; ++c) totals[0] += factors[c] * simd::load(table + columns[c] * width);
      simd::store(sums + k,
                  simd::load(sums + k) + (totals[0] + totals[1]) + (totals[2] + totals[3]));
    }
  }

  // Adds `scores` times each cell's factor to the sums of its column.
  static void scatter(const CellList<T>& cells, const T* factors, const T* scores, Table& sums) {
    const Index width = stride(sums);
    const std::int32_t* columns = cells.columns.data();
    T* table = sums.row(0);
    const Pack first = simd::load(scores);
#pragma GCC unroll 4
    for (Index c = 0, size = cells.size; c < size; ++c) {
      T* to = table + columns[c] * width;
      const T factor = factors[c];
      simd::store(to, simd::load(to) + factor * first);
      for (Index k = kLanes; k < width; k += kLanes)
        simd::store(to + k, simd::load(to + k) + factor * simd::load(scores + k));
    }
  }

  // Adds w x p^2 to `of_row`, and to `of_columns` unless that is null, where p is the share of the
  // cell's mean that a component has. It is the information that the cell holds on log u and log v.
  static void inform(const CellList<T>& cells, const T* scores, const Table& items, T* of_row,
                     Table* of_columns) {
    const Index width = stride(items);
    for (Index c = 0; c < cells.size; ++c) {
      const T count = cells.weights[c] * cells.counts[c], inverse = 1 / cells.means[c];
      const T* item = items.row(cells.columns[c]);
      T* to = of_columns ? of_columns->row(cells.columns[c]) : nullptr;
      for (Index k = 0; k < width; k += kLanes) {
        const Pack share = simd::load(scores + k) * simd::load(item + k) * inverse;
        const Pack information = count * share * share;
        simd::store(of_row + k, simd::load(of_row + k) + information);
        if (to) simd::store(to + k, simd::load(to + k) + information);
      }
    }
  }
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
