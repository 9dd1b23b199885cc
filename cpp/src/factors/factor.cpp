#include "factors/factor.hpp"

#include <algorithm>

#include "kernels/aligned_matrix.hpp"
#include "kernels/tile_product.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf {

double Factor::variance(Index item, Index coordinate) const {
  if (form == Covariance::none) return 0.0;
  const Index cell = form == Covariance::full ? detail::packed(coordinate, coordinate) : coordinate;
  return detail::row_or_shared(covariance, item)[cell];
}

namespace detail {
namespace {

// map' S map for each row S of `from`, a pack of items at a time.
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

Matrix squared_cells(const Matrix& a) {
  Matrix result = a.clone();
  for (Index i = 0; i < result.size(); ++i) result[i] *= result[i];
  return result;
}

Matrix expanded(Covariance form, const double* cells, Index order) {
  if (form == Covariance::full) return unpack_symmetric(cells, order);
  Matrix result(order, order);
  for (Index k = 0; k < covariance_size(form, order); ++k) result(k, k) = cells[k];
  return result;
}

}  // namespace

Matrix FactorSums::second() const {
  Matrix result = means.clone();
  add(result, spread);
  return result;
}

void add(FactorSums& sums, const FactorSums& more) {
  add(sums.first, more.first);
  add(sums.means, more.means);
  add(sums.spread, more.spread);
  sums.entropy += more.entropy;
  sums.penalty += more.penalty;
}

Matrix covariance_of(const Factor& factor, Index item) {
  return expanded(factor.form, row_or_shared(factor.covariance, item), factor.mean.columns());
}

FactorSums sums_of(const Factor& factor, int threads) {
  const Index items = factor.mean.rows(), distinct = factor.covariance.rows();
  FactorSums sums(factor.mean.columns());
  sums.first = product(Matrix(1, items, 1.0), factor.mean);
  sums.means = inner_products(factor.mean, factor.mean, threads);
  if (factor.covariance.empty()) return sums;
  const Matrix spread = product(Matrix(1, distinct, 1.0 * items / distinct), factor.covariance);
  sums.spread = expanded(factor.form, spread.data(), factor.mean.columns());
  return sums;
}

Matrix second_moments(const Factor& factor, int threads) {
  return pack_symmetric(sums_of(factor, threads).second());
}

Factor mapped(const Factor& factor, const Matrix& map, int threads) {
  if (map.rows() == 0 && map.columns() == 0) {
    return {factor.mean.clone(), factor.covariance.clone(), factor.form,
            factor.noise_scales.clone()};
  }
  Factor result{product(factor.mean, map, threads), {}, factor.form, factor.noise_scales.clone()};
  if (factor.form == Covariance::diagonal) {
    result.covariance = product(factor.covariance, squared_cells(map), threads);
  } else if (factor.form == Covariance::full) {
    const Index items = factor.covariance.rows();
    result.covariance = Matrix::uninitialized(items, packed_size(map.columns()));
    run_team(threads_for(threads, 8.0 * items * map.size() * map.rows()), [&](const Team& team) {
      map_covariances(factor.covariance, map, team.share(items, simd::kLanes<double>),
                      result.covariance);
    });
  }
  return result;
}

FactorSums mapped(const FactorSums& sums, const Matrix& map) {
  FactorSums result = sums;
  result.first = product(sums.first, map);
  result.means = congruence(map, sums.means);
  result.spread = congruence(map, sums.spread);
  return result;
}

Factor with_covariance(Factor factor, Covariance form, bool shared) {
  const Index items = shared ? 1 : factor.mean.rows();
  if (factor.form == form && factor.covariance.rows() == items) return factor;
  Matrix covariance(items, covariance_size(form, factor.mean.columns()));
  for (Index i = 0; i < items && factor.form == form; ++i) {
    std::copy_n(row_or_shared(factor.covariance, i), covariance.columns(), covariance.row(i));
  }
  return {factor.mean, covariance, form, factor.noise_scales};
}

Factor with_full_covariance(const Factor& factor) {
  if (factor.form != Covariance::diagonal) return factor;
  const Factor full = with_covariance(factor, Covariance::full, false);
  Matrix covariance = full.covariance;
  for (Index i = 0; i < covariance.rows(); ++i) {
    for (Index k = 0; k < factor.mean.columns(); ++k)
      covariance(i, packed(k, k)) = factor.variance(i, k);
  }
  return full;
}

Factor scaled_items(const Factor& factor, const Matrix& factors) {
  if (std::all_of(factors.data(), factors.data() + factors.size(), [](double f) { return f == 1; }))
    return factor;
  const Matrix covariance = with_covariance(factor, factor.form, false).covariance;
  return {scaled_rows(factor.mean, factors), scaled_rows(covariance, squared_cells(factors)),
          factor.form};
}

Factor slice(const Factor& factor, Range items) {
  const auto part = [&](const Matrix& a) {
    return a.rows() <= 1 ? a : a.slice(items.begin, items.end);
  };
  return {factor.mean.slice(items.begin, items.end), part(factor.covariance), factor.form,
          part(factor.noise_scales), part(factor.groups)};
}

Factor items_of(const Factor& factor, const std::vector<Index>& items) {
  return {rows_of(factor.mean, items), rows_of(factor.covariance, items), factor.form,
          rows_of(factor.noise_scales, items)};
}

void copy_item(const Factor& from, Index item, Factor& to, Index place) {
  for (const auto part : {&Factor::mean, &Factor::covariance, &Factor::noise_scales})
    std::copy_n((from.*part).row(item), (to.*part).columns(), (to.*part).row(place));
}

Moments product_moments(const Factor& rows, Index row, const Factor& columns, Index column) {
  const double *a = rows.mean.row(row), *b = columns.mean.row(column);
  const double* u = row_or_shared(rows.covariance, row);
  const double* v = row_or_shared(columns.covariance, column);
  Moments result;
  for (Index i = 0, p = 0; i < rows.mean.columns(); ++i) {
    result.mean += a[i] * b[i];
    if (rows.form != columns.form || rows.form == Covariance::none) continue;
    for (Index j = rows.form == Covariance::full ? 0 : i; j <= i; ++j, ++p) {
      const double times = j < i ? 2 : 1;
      result.of_row += times * u[p] * (b[i] * b[j] + v[p]);
      result.of_column += times * v[p] * a[i] * a[j];
    }
  }
  return {result.mean, std::max(result.of_row, 0.0), std::max(result.of_column, 0.0)};
}

template <class T>
void row_variance_features(const Factor& rows, Index row, double weight, T* features) {
  const Index order = rows.mean.columns(), size = covariance_size(rows.form, order);
  if (size == 0) return;
  const double *a = rows.mean.row(row), *covariance = row_or_shared(rows.covariance, row);
  for (Index p = 0; p < size; ++p) features[p] = static_cast<T>(weight * weight * covariance[p]);
  T* outer = features + size;
  if (rows.form == Covariance::diagonal) {
    for (Index k = 0; k < order; ++k) outer[k] = static_cast<T>(square(weight * a[k]));
    return;
  }
  for (Index i = 0; i < order; outer += ++i) {
    for (Index j = 0; j <= i; ++j) outer[j] = static_cast<T>(weight * weight * a[i] * a[j]);
  }
}

template <class T>
void column_variance_features(const Factor& columns, Index column, T* features, Index stride) {
  const Index order = columns.mean.columns(), size = covariance_size(columns.form, order);
  if (size == 0) return;
  const double* b = columns.mean.row(column);
  const double* covariance = row_or_shared(columns.covariance, column);
  const auto put = [&](Index p, double times, double product) {
    features[p * stride] = static_cast<T>(times * (product + covariance[p]));
    features[(size + p) * stride] = static_cast<T>(times * covariance[p]);
  };
  if (columns.form == Covariance::diagonal) {
    for (Index k = 0; k < order; ++k) put(k, 1, b[k] * b[k]);
    return;
  }
  for (Index i = 0, p = 0; i < order; ++i) {
    for (Index j = 0; j <= i; ++j) put(p++, j < i ? 2 : 1, b[i] * b[j]);
  }
}

template <class T>
void second_moment_features(const Factor& factor, Index item, double weight, T* features) {
  const Index order = factor.mean.columns();
  const double *b = factor.mean.row(item), scale = weight * weight;
  if (factor.form == Covariance::full) {
    const double* covariance = row_or_shared(factor.covariance, item);
    for (Index i = 0, p = 0; i < order; p += ++i) {
      for (Index j = 0; j <= i; ++j) {
        features[p + j] = static_cast<T>(scale * (b[i] * b[j] + covariance[p + j]));
      }
    }
    return;
  }
  for (Index i = 0, p = 0; i < order; p += ++i) {
    for (Index j = 0; j < i; ++j) features[p + j] = static_cast<T>(scale * b[i] * b[j]);
    features[p + i] = static_cast<T>(scale * (b[i] * b[i] + factor.variance(item, i)));
  }
}

template void row_variance_features(const Factor&, Index, double, float*);
template void row_variance_features(const Factor&, Index, double, double*);
template void column_variance_features(const Factor&, Index, float*, Index);
template void column_variance_features(const Factor&, Index, double*, Index);
template void second_moment_features(const Factor&, Index, double, float*);
template void second_moment_features(const Factor&, Index, double, double*);

}  // namespace detail
}  // namespace bayesmf
