#include "impute/distances.hpp"

#include "impute/cells.hpp"
#include "kernels/simd.hpp"

namespace bayesmf::detail::imputer {
BAYESMF_BEGIN_KERNELS

BAYESMF_KERNEL(void, tile_distances,
               (const ObservedCells& row, const float* values, const float* weights,
                float* distances),
               (row, values, weights, distances)) {
  using Floats = simd::Pack<float>;
  constexpr Index kLanes = simd::kLanes<float>, kPacksAtOnce = 4;
  for (Index first = 0; first < kTile; first += kPacksAtOnce * kLanes) {
    Floats squares[kPacksAtOnce] = {}, totals[kPacksAtOnce] = {};
    for (const auto& [column, value] : row) {
      const Index at = column * kTile + first;
#pragma GCC unroll 4
      for (Index p = 0; p < kPacksAtOnce; ++p) {
        const Floats gap = simd::load(values + at + p * kLanes) - value;
        const Floats weight = simd::load(weights + at + p * kLanes);
        squares[p] += weight * gap * gap;
        totals[p] += weight;
      }
    }
    for (Index p = 0; p < kPacksAtOnce; ++p)
      simd::store(distances + first + p * kLanes, squares[p] / totals[p]);
  }
}

BAYESMF_KERNEL(std::vector<double>, variogram, (const Matrix& series, Index longest),
               (series, longest)) {
  std::vector<double> squares(longest + 1), counts(longest + 1), values, present;
  for (Index j = 0; j < series.columns(); ++j) {
    values.assign(series.rows() + longest, 0.0);
    present = values;
    for (Index i = 0; i < series.rows(); ++i) {
      if (!is_missing(series(i, j))) values[i] = series(i, j), present[i] = 1.0;
    }
    for (Index i = 0; i < series.rows(); ++i) {
      for (Index lag = 1; lag <= longest && present[i] != 0; ++lag) {
        squares[lag] += present[i + lag] * square(values[i + lag] - values[i]);
        counts[lag] += present[i + lag];
      }
    }
  }
  for (Index lag = 1; lag <= longest; ++lag) squares[lag] /= counts[lag];
  return squares;
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail::imputer
