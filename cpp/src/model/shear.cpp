#include "model/shear.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kNearlyFlat = 1e-13;       // of a learned precision
constexpr double kClearOfRounding = 1e-11;  // the least share of a sum that a difference keeps

Matrix second_about(const FactorSums& sums, Index items, bool learns_mean) {
  Matrix second = sums.second();
  if (learns_mean)
    add(second, inner_products(sums.first, sums.first), (kClearOfRounding - 1) / items);
  return second;
}

}  // namespace

// With P and D the precisions of X and W, B solves F'F B P + D B Y'Y = F'X P - D W'Y. In the
// eigenvectors of both whitened products, each of its entries stands alone.
Shear best_shear(const State& state, Side side, const FactorSums& own, const FactorSums& other,
                 bool fully) {
  const std::vector<Index> fixed = state.coordinates.fixed_on(side, state.rank);
  const Index rank = state.rank, count = static_cast<Index>(fixed.size());
  const Matrix own_precisions = state.item_prior(side).precision;
  const Matrix other_precisions = state.item_prior(opposite(side)).precision;
  // Components that are all positive resemble one another, which is no sign that they are mixed.
  const Matrix xx = second_about(own, state.items(side),
                                 side == Side::rows ? state.row_prior->form.learns_mean
                                                    : fully && state.coordinates.n_offsets() < 2 &&
                                                          state.items(side) >= kFewestForMean);
  const Matrix yy = second_about(other, state.items(opposite(side)),
                                 learns_mean_beside_fixed(state, opposite(side)));

  Matrix d(count, 1), p(rank, 1);  // the inverse roots of D and P
  for (Index c = 0; c < count; ++c) {
    const bool flat = fully && fixed[c] < state.order() - state.coordinates.n_known();
    d[c] = 1 / std::sqrt(other_precisions[fixed[c]] * (flat ? kNearlyFlat : 1.0));
  }
  for (Index k = 0; k < rank; ++k) {
    p[k] =
        std::sqrt(fully ? std::max(xx(k, k) / state.items(side), 1e-100) : 1 / own_precisions[k]);
  }
  Matrix of_fixed(count, count), of_free(rank, rank), target(count, rank);
  for (Index c = 0; c < count; ++c) {
    for (Index e = 0; e < count; ++e) of_fixed(c, e) = d[c] * xx(fixed[c], fixed[e]) * d[e];
    for (Index k = 0; k < rank; ++k)
      target(c, k) = d[c] * xx(fixed[c], k) / p[k] - yy(fixed[c], k) * p[k] / d[c];
  }
  for (Index k = 0; k < rank; ++k) {
    for (Index l = 0; l < rank; ++l) of_free(k, l) = p[k] * yy(k, l) * p[l];
  }

  const Decomposition left = symmetric_eigenvalues(of_fixed),
                      right = symmetric_eigenvalues(of_free);
  Matrix turned = inner_products(left.right, product(target, right.right));
  const Matrix back = scaled_rows(left.right, d);
  Shear shear{{}, scaled_rows(right.right, p), Matrix(rank, count)};
  const double rounding = kClearOfRounding * (left.values[0] + right.values[0]) + 1e-100;
  for (Index c = 0; c < count; ++c) {
    for (Index k = 0; k < rank; ++k) {
      const double precision = std::max(left.values[c] + right.values[k], rounding);
      turned(c, k) /= precision;
      for (Index e = 0; e < count; ++e) shear.variances(k, e) += square(back(e, c)) / precision;
    }
  }
  shear.shift = product_transposed(product(back, turned), shear.axes);
  return shear;
}

}  // namespace bayesmf::detail
