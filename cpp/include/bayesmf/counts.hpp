// Non-negative factors of counts. The functions of fit.hpp take the result as they take any other.
#pragma once

#include <optional>

#include "bayesmf/fit.hpp"

namespace bayesmf {

// The Gamma priors are learned, so a0, b0, a1 and b1 play no part. `tol` is for each cell that is
// not zero.
struct CountOptions : CommonOptions {
  CountOptions() { tol = 1e-4; }
  // A row for each component that is known, and a column for each feature. They lead the result as
  // they are given. n_components counts them, and max_components does not.
  Matrix known_components;
  std::optional<double> dispersion;  // d in variance = m + d m^2; unset: each feature's own
};

// `counts` is set. Each learned component sums to 1, so its scores are in counts.
struct CountPosterior : Posterior {};

CountPosterior fit(const MatrixView& X, const CountOptions& options,
                   const Callbacks& callbacks = {});

// `sides.covariates` has a column for each level of each category, with 1 for the rows of that
// level and 0 for the others. A level multiplies each feature's mean by exp(covariate_effects).
CountPosterior fit(const MatrixView& X, const SideData& sides, const CountOptions& options,
                   const Callbacks& callbacks = {});

}  // namespace bayesmf
