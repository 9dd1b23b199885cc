#include "factors/factor.hpp"

#include <algorithm>

#include "factors/covariances.hpp"
#include "support/linalg.hpp"

namespace bayesmf {

double Factor::variance(Index item, Index coordinate) const {
  if (form == Covariance::none) return 0.0;
  const Index cell = form == Covariance::full ? detail::packed(coordinate, coordinate) : coordinate;
  return detail::row_or_shared(covariance, item)[cell];
}

namespace detail {
namespace {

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
    result.covariance = mapped_covariances(factor.covariance, map, threads);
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

}  // namespace detail
}  // namespace bayesmf
