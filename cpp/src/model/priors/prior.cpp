#include "model/priors/prior.hpp"

#include <algorithm>
#include <cmath>

namespace bayesmf::detail {

std::unique_ptr<Prior> prior_of(const Problem& problem, const State& state, Side side) {
  if (state.simplex) return simplex_prior(problem, state, side);
  const auto learned = state.point()       ? ridge_prior
                       : state.nonnegative ? half_normal_prior
                                           : ard_prior;
  if (!state.nonnegative || !problem.prior(side)) return learned(problem, state, side);
  return given_prior(problem, state, side, learned(problem, state, side));
}

FactorFamily Prior::standard_family() const {
  FactorFamily family{state_.nonnegative, state_.point(), Matrix(1, state_.order()),
                      Matrix(1, state_.order(), 1.0), fixed_coordinates(problem_, state_, side_)};
  family.diagonal = state_.diagonal;
  family.rounding = problem_.data.rounding();
  // Sweeps are worth repeating while they are cheap beside the products that feed them.
  family.most_sweeps = state_.surrogate ? 2 : 6;
  family.least_share = 0.02;
  family.least_gain = 0.1 * problem_.tol * problem_.data.observed / problem_.items(side_);
  return family;
}

double factor_bound(const Problem& problem, const State& state) {
  return prior_of(problem, state, Side::rows)->bound() +
         prior_of(problem, state, Side::columns)->bound();
}

Symmetry symmetry_of(const Problem& problem, const State& state) {
  return std::min(prior_of(problem, state, Side::rows)->symmetry(),
                  prior_of(problem, state, Side::columns)->symmetry());
}

double log_prior_normalizer(const FactorFamily& family, Index items) {
  const Index distinct = std::max(family.prior_mean.rows(), family.prior_precision.rows());
  double total = 0.0;
  for (Index i = 0; i < distinct; ++i) {
    for (Index k = 0; k < family.prior_mean.columns(); ++k) {
      if (family.is_fixed(k)) continue;
      const double precision = row_or_shared(family.prior_precision, i)[k];
      total += (std::log(precision) - kLogTwoPi) / 2;
      if (!family.nonnegative) continue;
      total -= std::log(
          std::erfc(-row_or_shared(family.prior_mean, i)[k] * std::sqrt(precision / 2)) / 2);
    }
  }
  return total * static_cast<double>(items) / static_cast<double>(distinct);
}

}  // namespace bayesmf::detail
