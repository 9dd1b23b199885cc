// Components between working units and the data's. Entry (j, k) has the unit
// feature_units[j] / score_units[k].
#pragma once

#include "factors/factor.hpp"
#include "noise/density.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {

// The components times their units to the given power, 1 or -1, after `map`. The two kinds of unit
// are combined through the first feature's, since their squares alone can overflow.
inline Factor in_units(const Factor& components, const Frozen& frozen, int power, Matrix map,
                       int threads) {
  const auto ratio = [&](double a, double b) { return power > 0 ? a / b : b / a; };
  const Matrix& units = frozen.feature_units;
  map = map.clone();
  for (Index i = 0; i < map.rows(); ++i) {
    for (Index k = 0; k < map.columns(); ++k) map(i, k) *= ratio(units[0], frozen.score_units[k]);
  }
  Matrix relative(1, units.size());
  for (Index j = 0; j < units.size(); ++j) relative[j] = ratio(units[j], units[0]);
  return scaled_items(mapped(components, map, threads), relative);
}

inline Factor working_components(const Posterior& model, int threads) {
  return in_units(model.components, model.frozen, -1, identity(model.components.mean.columns()),
                  threads);
}

inline std::vector<NoiseComponent> working_noise(const Posterior& model) {
  const Frozen& frozen = model.frozen;
  const double deviation = frozen.deviation_units.empty() ? 1.0 : frozen.deviation_units[0];
  return scaled(model.noise.components,
                model.noise.feature_scales[0] * deviation / frozen.feature_units[0]);
}

// `map`, then into the data's units of scores.
inline Matrix to_score_units(const Matrix& map, const Frozen& frozen) {
  return transposed(scaled_rows(transposed(map), frozen.score_units));
}

}  // namespace bayesmf::detail
