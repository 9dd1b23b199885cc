// The factors' priors: the learned ones that find the rank, and those that a caller fixes.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

// How to solve one side, under the best prior for the state's sums.
FactorFamily family_of(const Problem& problem, const State& state, Side side);

// The sum of E[u u'] about the prior's mean, where that is learned.
Matrix centered_scores(const State& state, const FactorSums& sums, Index rows);

// Adds what the loadings' prior and entropy say of each column's weight.
void add_prior_terms(const Problem& problem, const State& state,
                     std::vector<ScaleObjective>& objectives);

// The factors' part of the bound: E[log prior] + entropy, less the divergence of learned
// precisions.
double factor_bound(const Problem& problem, const State& state);

// The sum over `items` items of the log of the normalising constant of the family's prior.
double log_prior_normalizer(const FactorFamily& family, Index items);

// Whether both sides share a learned prior or a ridge, which scale can move between.
bool shares_prior(const Problem& problem, const State& state);

// The best factor to move from the columns to the rows, for a coordinate whose sum of squares is
// `size` on both sides.
double balance(const Problem& problem, const State& state, double size);

// A caller's prior in working units, where item i has the unit units[i] (or units[0] for all).
// Nothing if it is to be learned.
std::optional<FixedPrior> fixed_prior(const TruncatedPrior& prior, const Matrix& units);

// A fixed prior's matrix with a column for each coordinate.
Matrix spread_over(const Matrix& values, Index order);

}  // namespace bayesmf::detail
