// The screen for rows that are images, whose wild cells come as objects: the foreground.
//
// A pixel's residual z is measured in deviations of its noise and its slack together, and its
// colours share the mean of their z^2. Its log odds of being foreground set a flat density against
// Student's t with 4 degrees of freedom, 2.5 log((4 + z^2) / 8). Its neighbours' labels add to
// that: see neighbours.hpp.
#pragma once

#include <cstdint>

#include "model/state.hpp"

namespace bayesmf::detail {

// Whether a fit with these options separates a foreground. Otherwise a grid only lets the
// components of a noise mixture vote: see passes/grid.hpp.
inline bool separates_foreground(const std::optional<OutlierGrid>& grid, NoiseFamily noise,
                                 Scale scale, Screen screen) {
  return grid && !grid->whole_matrix && noise == NoiseFamily::automatic && screen != Screen::off &&
         (scale == Scale::automatic || scale == Scale::features);
}

inline bool has_foreground(const Posterior& model) {
  return model.likelihood && model.likelihood->outlier_grid &&
         !model.likelihood->outlier_grid->whole_matrix && model.screens &&
         model.noise.family == NoiseFamily::gaussian;
}

struct Separated {
  Factor scores;                         // from the background alone, with full covariances
  Matrix residuals;                      // in working units, and NaN where missing
  std::vector<std::uint8_t> foreground;  // a flag for each cell
};

// Under the means of the state's columns. The last two parts are empty without `with_cells`.
Separated separate(const State& state, const MatrixView& frames, bool with_cells, int threads);

// Turns residuals in working units into z, and returns each cell's probability of foreground.
Matrix judge_frames(const Likelihood& likelihood, Matrix& residuals, int threads);

// The scores of frames under a stored model, in the data's units.
Factor background_scores(const Posterior& model, const MatrixView& frames, int threads);

// The same posteriors, without the covariances between coordinates.
Factor with_variances_only(const Factor& full);

}  // namespace bayesmf::detail
