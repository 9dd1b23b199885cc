// A row or a column with a noise scale of its own has its residuals multiplied by a weight w, the
// inverse of that scale. The squared weights share a Gamma prior whose mean and strength are
// learned, which shrinks them toward one another as limma does (Smyth 2004).
#pragma once

#include <algorithm>
#include <cmath>

#include "support/numbers.hpp"
#include "support/public_fields.hpp"

namespace bayesmf::detail {

// Sums over rows, or over columns.
struct ScaleSums {
  double items = 0.0;
  double squares = 0.0, logs = 0.0;  // of w^2 and of log w^2
  double determined = 0.0;           // of the share of its weight that an item's own cells decide
  double bound = 0.0;                // their terms of the ELBO
};
BAYESMF_RECORD(ScaleSums, s.items, s.squares, s.logs, s.determined, s.bound)

inline void add(ScaleSums& sums, const ScaleSums& more) {
  sums = {sums.items + more.items, sums.squares + more.squares, sums.logs + more.logs,
          sums.determined + more.determined, sums.bound + more.bound};
}

// The part of the ELBO that depends on a factor f by which a weight is multiplied:
//   count log f - squares f^2 / 2 + shifts f.
struct ScaleObjective {
  double count = 0.0, squares = 0.0, shifts = 0.0;

  double maximum() const {
    const double root = std::sqrt(square(shifts) + 4 * count * squares);
    return shifts > 0 ? (shifts + root) / (2 * squares) : 2 * count / (root - shifts);
  }
};

// The factor by which to multiply `weight`.
inline double best_factor(const ScalePrior& prior, double weight, ScaleObjective objective) {
  objective.count += prior.degrees_of_freedom;
  objective.squares += prior.degrees_of_freedom * square(weight) / prior.mean;
  return objective.maximum();
}

// The sums of one item. Its bound has the Jacobian of its cells, and the weight integrated out by
// Laplace's method.
inline ScaleSums scale_sums(const ScalePrior& prior, double weight, double cells) {
  const double dof = prior.degrees_of_freedom, squared = square(weight),
               log_squared = std::log(squared), determined = cells / (cells + dof);
  const double log_prior = dof * (log_squared - std::log(prior.mean) + 1 - squared / prior.mean);
  return {1.0, squared, log_squared, determined,
          (cells * log_squared + log_prior + std::log1p(-determined)) / 2};
}

// MacKay's fixed point for the prior that makes these weights likeliest. The prior carries at least
// as much weight as `fewest` cells.
inline ScalePrior learned_prior(const ScaleSums& sums, double fewest) {
  constexpr double kMost = 1e6;  // as good as one scale for all
  const double mean = sums.squares / sums.items;
  const double dispersion = sums.items * std::log(mean) - sums.logs;
  return {std::clamp(sums.determined / std::max(dispersion, 1e-12), fewest, kMost), mean};
}

}  // namespace bayesmf::detail
