// An item's posterior as vectors, whose inner products give sums over cells. These functions are
// inlined, so that in a kernel they use its registers.
#pragma once

#include "factors/factor.hpp"

namespace bayesmf::detail {

// The variance of u . v is <S_u, E[v v']> + <a a', S_v>: the inner product of two vectors, each
// twice as long as a covariance. This form has no cancellation, however small the noise.
template <class T>
BAYESMF_INLINE void row_variance_features(const Factor& rows, Index row, double weight,
                                          T* features) {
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
BAYESMF_INLINE void column_variance_features(const Factor& columns, Index column, T* features) {
  const Index order = columns.mean.columns(), size = covariance_size(columns.form, order);
  if (size == 0) return;
  const double* b = columns.mean.row(column);
  const double* covariance = row_or_shared(columns.covariance, column);
  if (columns.form == Covariance::diagonal) {
    for (Index k = 0; k < order; ++k) {
      features[k] = static_cast<T>(b[k] * b[k] + covariance[k]);
      features[size + k] = static_cast<T>(covariance[k]);
    }
    return;
  }
  for (Index i = 0, p = 0; i < order; p += ++i) {
    for (Index j = 0; j <= i; ++j) {
      const double times = j < i ? 2 : 1;
      features[p + j] = static_cast<T>(times * (b[i] * b[j] + covariance[p + j]));
      features[size + p + j] = static_cast<T>(times * covariance[p + j]);
    }
  }
}

// weight^2 E[v v'], packed.
template <class T>
BAYESMF_INLINE void second_moment_features(const Factor& factor, Index item, double weight,
                                           T* features) {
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

// weight^2 E[v]^2, and after them weight^2 Var[v].
template <class T>
BAYESMF_INLINE void square_features(const Factor& factor, Index item, double weight, T* features) {
  const Index order = factor.mean.columns();
  const double *mean = factor.mean.row(item), scale = weight * weight;
  for (Index k = 0; k < order; ++k) features[k] = static_cast<T>(scale * mean[k] * mean[k]);
  if (factor.form == Covariance::none) return;
  const double* variance = factor.covariance.row(item);
  for (Index k = 0; k < order; ++k) features[order + k] = static_cast<T>(scale * variance[k]);
}

}  // namespace bayesmf::detail
