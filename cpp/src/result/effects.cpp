#include "result/effects.hpp"

#include <algorithm>
#include <cmath>

#include "model/shear.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

Shear doubt_about(const State& state, Side side) {
  return best_shear(state, side, state.sums(side), state.sums(opposite(side)), true);
}

}  // namespace

void report_known(const State& state, const Matrix& map, Posterior& posterior) {
  const Index known = state.coordinates.n_known(), all = posterior.n_components;
  // Exactly as given, without the rounding of the units.
  for (Index j = 0; j < state.coordinates.known.rows(); ++j)
    std::copy_n(state.coordinates.known.row(j), known, posterior.components.mean.row(j));
  if (known == 0 || state.rank == 0 || state.row_prior->form.point ||
      state.column_prior->holds_means())
    return;

  const Shear doubt = doubt_about(state, Side::columns);
  const Matrix& units = posterior.score_prior->units;
  posterior.mixing.axes = inner_products(top_left(map, state.rank, all), doubt.axes);
  posterior.mixing.variances = Matrix(state.rank, all);
  for (Index b = 0; b < state.rank; ++b) {
    for (Index k = 0; k < all; ++k) posterior.mixing.axes(k, b) /= units[k];
    for (Index k = 0; k < known; ++k) {
      posterior.mixing.variances(b, k) =
          doubt.variances(b, doubt.variances.columns() - known + k) * square(units[k]);
    }
  }
}

void report_effects(const State& state, Posterior& posterior) {
  const Index count = state.coordinates.n_covariates(), features = state.items(Side::columns),
              first = posterior.n_components + state.coordinates.n_offsets();
  if (count == 0) return;
  Matrix mixing(features, count);  // variances, in working units
  if (state.rank > 0) {
    const Shear doubt = doubt_about(state, Side::rows);
    Matrix turned = product(top_left(state.columns.mean, features, state.rank), doubt.axes);
    for (Index c = 0; c < turned.size(); ++c) turned[c] *= turned[c];
    mixing = product(turned, doubt.variances);
  }
  const Matrix& units = posterior.score_prior->units;
  posterior.covariate_effects = Matrix(count, features);
  posterior.covariate_effect_deviations = Matrix(count, features);
  for (Index c = 0; c < count; ++c) {
    for (Index j = 0; j < features; ++j) {
      const double unit = posterior.likelihood->feature_units[j] / units[first + c];
      posterior.covariate_effects(c, j) = posterior.components.mean(j, first + c);
      posterior.covariate_effect_deviations(c, j) = std::hypot(
          std::sqrt(posterior.variance_scale * posterior.components.variance(j, first + c)),
          unit * std::sqrt(mixing(j, mixing.columns() - count + c)));
    }
  }
}

}  // namespace bayesmf::detail
