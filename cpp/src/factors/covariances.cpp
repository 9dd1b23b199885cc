#include "factors/covariances.hpp"

#include <algorithm>

#include "factors/factor.hpp"
#include "kernels/aligned_matrix.hpp"
#include "kernels/tile_product.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

// A pack of items at a time.
void map_covariances(const Matrix& from, const Matrix& map, Range items, Matrix& to) {
  constexpr Index kLanes = simd::kLanes<double>;
  const Index before = map.rows(), after = map.columns();
  AlignedMatrix<double> whole(before, before * kLanes), half(after, before * kLanes);
  AlignedMatrix<double> result(packed_size(after), kLanes);
  whole.clear();
  for (Index first = items.begin; first < items.end; first += kLanes) {
    const Index count = std::min(kLanes, items.end - first);
    for (Index i = 0; i < before; ++i) {
      for (Index j = 0; j <= i; ++j) {
        double* cell = whole.row(i) + j * kLanes;
        for (Index lane = 0; lane < count; ++lane) cell[lane] = from(first + lane, packed(i, j));
      }
    }
    for (Index i = 0; i < before; ++i) {
      for (Index j = 0; j < i; ++j) {
        simd::store(whole.row(j) + i * kLanes, simd::load(whole.row(i) + j * kLanes));
      }
    }
    multiply<double>({after, whole.stride(), before, map.data(), 1, after, whole.row(0),
                      whole.stride(), half.row(0), half.stride(), false});
    for (Index i = 0; i < after; ++i) {
      multiply<double>({i + 1, kLanes, before, map.data(), 1, after, half.row(i), kLanes,
                        result.row(packed(i, 0)), kLanes, false});
    }
    for (Index lane = 0; lane < count; ++lane) {
      for (Index p = 0; p < to.columns(); ++p) to(first + lane, p) = result.row(p)[lane];
    }
  }
}

BAYESMF_INLINE double sum_of_products(const double* a, const double* b, Index size) {
  constexpr Index kLanes = simd::kLanes<double>;
  simd::Pack<double> packs{};
  Index i = 0;
  for (; i + kLanes <= size; i += kLanes) packs += simd::load(a + i) * simd::load(b + i);
  double total = i > 0 ? simd::sum<double>(packs) : 0.0;
  for (; i < size; ++i) total += a[i] * b[i];
  return total;
}

}  // namespace

BAYESMF_KERNEL(Moments, product_moments,
               (const Factor& rows, Index row, const Factor& columns, Index column),
               (rows, row, columns, column)) {
  const Index order = rows.mean.columns();
  const double *a = rows.mean.row(row), *b = columns.mean.row(column);
  Moments result{sum_of_products(a, b, order)};
  if (rows.form != columns.form || rows.form == Covariance::none) return result;
  const double* u = row_or_shared(rows.covariance, row);
  const double* v = row_or_shared(columns.covariance, column);
  for (Index i = 0; i < order; ++i) {
    const Index below = rows.form == Covariance::full ? i : 0;
    // A fixed coordinate has no covariances.
    if (u[below] != 0) {
      result.of_row += u[below] * (b[i] * b[i] + v[below]) +
                       2 * (b[i] * sum_of_products(u, b, below) + sum_of_products(u, v, below));
    }
    result.of_column += a[i] * (v[below] * a[i] + 2 * sum_of_products(v, a, below));
    u += below + 1, v += below + 1;
  }
  return {result.mean, std::max(result.of_row, 0.0), std::max(result.of_column, 0.0)};
}

BAYESMF_KERNEL(Matrix, mapped_covariances, (const Matrix& from, const Matrix& map, int threads),
               (from, map, threads)) {
  const Index items = from.rows();
  Matrix to = Matrix::uninitialized(items, packed_size(map.columns()));
  run_team(threads_for(threads, 8.0 * items * map.size() * map.rows()), [&](const Team& team) {
    map_covariances(from, map, team.share(items, simd::kLanes<double>), to);
  });
  return to;
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
