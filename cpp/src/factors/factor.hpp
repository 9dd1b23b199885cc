// A factor's posteriors as a whole: their sums, and linear maps of their coordinates.
#pragma once

#include "support/numbers.hpp"
#include "support/public_fields.hpp"

namespace bayesmf::detail {

// Sums over a factor's items, which are all that the global step needs of them.
struct FactorSums {
  FactorSums() = default;
  explicit FactorSums(Index order) : first(1, order), means(order, order), spread(order, order) {}

  Matrix first;   // of the means a
  Matrix means;   // of a a'
  Matrix spread;  // of the covariances
  double entropy = 0.0;
  double penalty = 0.0;  // of E[(u - prior mean)^2] prior precision / 2

  Matrix second() const;  // of E[u u']
  double second(Index k) const { return means(k, k) + spread(k, k); }
  // The means' share of a coordinate's second moment.
  double certainty(Index k) const { return means(k, k) / second(k); }
};
BAYESMF_RECORD(FactorSums, s.first, s.means, s.spread, s.entropy, s.penalty)

void add(FactorSums& sums, const FactorSums& more);

constexpr Index covariance_size(Covariance form, Index order) {
  return form == Covariance::none ? 0 : form == Covariance::diagonal ? order : packed_size(order);
}

// The covariance of one item as an order x order matrix.
Matrix covariance_of(const Factor& factor, Index item);

// The sums of a factor's posteriors, without their entropy and penalty.
FactorSums sums_of(const Factor& factor, int threads);

// The sum of E[v v'], packed.
Matrix second_moments(const Factor& factor, int threads);

// The same means, as if they were certain.
inline Factor means_of(const Factor& factor) {
  return {factor.mean, {}, Covariance::none, factor.noise_scales};
}

// Calls visit(k, mean, variance) for an item's first `count` coordinates.
template <class Visit>
BAYESMF_INLINE void for_each_marginal(const Factor& factor, Index item, Index count,
                                      const Visit& visit) {
  const double *mean = factor.mean.row(item), *covariance = row_or_shared(factor.covariance, item);
  if (factor.form == Covariance::diagonal) {
    for (Index k = 0; k < count; ++k) visit(k, mean[k], covariance[k]);
  } else {
    for (Index k = 0; k < count; ++k)
      visit(k, mean[k], factor.form == Covariance::full ? covariance[packed(k, k)] : 0.0);
  }
}

// An item's noise scale.
inline double scale_of(const Factor& factor, Index item) {
  return factor.noise_scales.empty() ? 1.0 : factor.noise_scales[item];
}

// Every item u as u map, in new storage; an empty map (0 x 0) is the identity. A diagonal
// covariance keeps only the diagonal.
Factor mapped(const Factor& factor, const Matrix& map, int threads);
// The entropy and the penalty are left as they were.
FactorSums mapped(const FactorSums& sums, const Matrix& map);

// The factor with storage for this form of covariance, shared by the items or not. What it holds is
// kept where it has the same form, and is zero otherwise.
Factor with_covariance(Factor factor, Covariance form, bool shared);

// The same posteriors, with diagonal covariances written out in full.
Factor with_full_covariance(const Factor& factor);

// Item i times factors[i], sharing storage with `factor` if they are all 1.
Factor scaled_items(const Factor& factor, const Matrix& factors);

Factor slice(const Factor& factor, Range items);
Factor items_of(const Factor& factor, const std::vector<Index>& items);
void copy_item(const Factor& from, Index item, Factor& to, Index place);

// E[u . v] and its variance, for one cell.
struct Moments {
  double mean = 0.0;
  double of_row = 0.0, of_column = 0.0;  // the variance that each posterior gives it
  double variance() const { return of_row + of_column; }
};
Moments product_moments(const Factor& rows, Index row, const Factor& columns, Index column);

}  // namespace bayesmf::detail
