// Gamma posteriors, each given by its mean and its variance.
#pragma once

#include <algorithm>
#include <cmath>

#include "special/gamma.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {

// The start finds the mode of the logarithms of the factors, under priors of this shape. It adds
// half a count to each, as Jeffreys' prior does, and so keeps them clear of zero.
inline constexpr double kStartShape = 0.5;

// For n posteriors: exp E[log u], E[log u] and the entropy of log u. With null `variances` they are
// points, whose entropy counts as zero. The first is at least 1e-12 of the mean, so that products
// of them stay within the range of a float.
void gamma_terms(const double* means, const double* variances, Index n, double* geometric,
                 double* logarithm, double* entropy);

// The sum over `items` of E[log p(log u)] under a Gamma prior, from the sums of E[u] and E[log u].
inline double expected_log_prior(double shape, double mean, double items, double total,
                                 double log_total) {
  return items * (shape * std::log(shape / mean) - log_gamma(shape)) +
         shape * (log_total - total / mean);
}

// Nesterov's schedule, after this many steps that went well.
inline double momentum_after(Index streak) {
  constexpr double kMostMomentum = 0.95;
  return std::min(streak / (streak + 3.0), kMostMomentum);
}

// `next`, moved on by `momentum` times the step from `last`. The step is a ratio, of at most 2
// either way, so the result stays positive.
inline double with_momentum(double next, double last, double momentum) {
  const double up = std::min(std::max(next, last), 2 * std::min(next, last));
  const double down = std::min(next, last), pushed = down + momentum * (up - down);
  return next * (next > last ? pushed : down) / (next > last ? down : pushed);
}

}  // namespace bayesmf::detail
