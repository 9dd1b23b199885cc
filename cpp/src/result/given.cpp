#include "result/given.hpp"

#include <algorithm>
#include <cmath>

#include "model/shear.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

Shear doubt_about(const Problem& problem, const State& state, Side side) {
  const Side other = side == Side::rows ? Side::columns : Side::rows;
  return best_shear(problem, state, side, state.sums(side), state.sums(other), true);
}

}  // namespace

void report_known(const Problem& problem, const State& state, const Matrix& map,
                  Posterior& posterior) {
  const Index known = problem.known.columns(), all = posterior.n_components;
  // Exactly as given, without the rounding of the units.
  for (Index j = 0; j < problem.known.rows(); ++j)
    std::copy_n(problem.known.row(j), known, posterior.components.mean.row(j));
  if (known == 0 || state.rank == 0 || state.point() || state.simplex) return;

  const Shear doubt = doubt_about(problem, state, Side::columns);
  Frozen& frozen = posterior.frozen;
  frozen.mixing_axes = inner_products(top_left(map, state.rank, all), doubt.axes);
  frozen.mixing_variances = Matrix(state.rank, all);
  for (Index b = 0; b < state.rank; ++b) {
    for (Index k = 0; k < all; ++k) frozen.mixing_axes(k, b) /= frozen.score_units[k];
    for (Index k = 0; k < known; ++k) {
      frozen.mixing_variances(b, k) =
          doubt.variances(b, doubt.variances.columns() - known + k) * square(frozen.score_units[k]);
    }
  }
}

void report_effects(const Problem& problem, const State& state, Posterior& posterior) {
  const Index count = problem.data.n_covariates(), features = problem.items(Side::columns),
              first = posterior.n_components + problem.offsets();
  if (count == 0) return;
  Matrix mixing(features, count);  // variances, in working units
  if (state.rank > 0) {
    const Shear doubt = doubt_about(problem, state, Side::rows);
    Matrix turned = product(top_left(state.columns.mean, features, state.rank), doubt.axes);
    for (Index c = 0; c < turned.size(); ++c) turned[c] *= turned[c];
    mixing = product(turned, doubt.variances);
  }
  const Frozen& frozen = posterior.frozen;
  posterior.covariate_effects = Matrix(count, features);
  posterior.covariate_effect_deviations = Matrix(count, features);
  for (Index c = 0; c < count; ++c) {
    for (Index j = 0; j < features; ++j) {
      const double unit = frozen.feature_units[j] / frozen.score_units[first + c];
      posterior.covariate_effects(c, j) = posterior.components.mean(j, first + c);
      posterior.covariate_effect_deviations(c, j) = std::hypot(
          std::sqrt(posterior.variance_scale * posterior.components.variance(j, first + c)),
          unit * std::sqrt(mixing(j, mixing.columns() - count + c)));
    }
  }
}

}  // namespace bayesmf::detail
