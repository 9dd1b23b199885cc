// Constants and small arithmetic that every layer uses.
#pragma once

#include <limits>
#include <numeric>
#include <vector>

#include "bayesmf/matrix.hpp"

#if defined(__GNUC__) || defined(__clang__)
#define BAYESMF_INLINE inline __attribute__((always_inline))
#else
#define BAYESMF_INLINE inline
#endif

namespace bayesmf::detail {

inline constexpr double kLogTwoPi = 1.8378770664093454836;
inline constexpr double kDeviationsInMedian = 1.4826;  // a Gaussian's deviation over its median one
inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Range {
  Index begin = 0;
  Index end = 0;
  Index size() const { return end - begin; }
};

constexpr double square(double x) { return x * x; }
constexpr Index divide_up(Index n, Index step) { return (n + step - 1) / step; }
constexpr Index round_up(Index n, Index step) { return divide_up(n, step) * step; }

// 0, 1, ..., n - 1.
inline std::vector<Index> all_of(Index n) {
  std::vector<Index> indices(n);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

// A symmetric matrix is packed as its lower triangle, row by row.
constexpr Index packed_size(Index order) { return order * (order + 1) / 2; }
constexpr Index packed(Index i, Index j) {
  return i >= j ? packed_size(i) + j : packed_size(j) + i;
}

// Row i of a matrix whose single row, if it has only one, stands for all.
inline const double* row_or_shared(const Matrix& m, Index i) {
  return m.row(m.rows() == 1 ? 0 : i);
}

}  // namespace bayesmf::detail
