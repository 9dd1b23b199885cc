// The prior of one side's items. It decides how they are solved, what they add to the ELBO, when a
// factor is dead, and which changes of coordinates cost nothing.
//
// A new kind is a file beside this one, and a line in prior_of.
#pragma once

#include <memory>

#include "model/state.hpp"

namespace bayesmf::detail {

// The changes of coordinates that a prior allows, each including those before it.
enum class Symmetry { none, scaling, rotation };

// A view of the state, at the best values of whatever it learns. It must not outlive the state.
class Prior {
 public:
  Prior(const Problem& problem, const State& state, Side side)
      : problem_(problem), state_(state), side_(side) {}
  virtual ~Prior() = default;

  virtual FactorFamily family() const = 0;
  // E[log prior] + entropy, less the divergence of learned precisions.
  virtual double bound() const = 0;
  // For each factor, a number that is negative if the factor should be dropped.
  virtual std::vector<double> relevance() const = 0;
  virtual Symmetry symmetry() const = 0;

 protected:
  // With a mean of zero and a precision of one.
  FactorFamily standard_family() const;

  const Problem& problem_;
  const State& state_;
  const Side side_;
};

std::unique_ptr<Prior> prior_of(const Problem& problem, const State& state, Side side);

std::unique_ptr<Prior> ard_prior(const Problem& problem, const State& state, Side side);
std::unique_ptr<Prior> half_normal_prior(const Problem& problem, const State& state, Side side);
std::unique_ptr<Prior> ridge_prior(const Problem& problem, const State& state, Side side);
std::unique_ptr<Prior> simplex_prior(const Problem& problem, const State& state, Side side);
// The caller's, in place of `learned`.
std::unique_ptr<Prior> given_prior(const Problem& problem, const State& state, Side side,
                                   std::unique_ptr<Prior> learned);

inline FactorFamily family_of(const Problem& problem, const State& state, Side side) {
  return prior_of(problem, state, side)->family();
}

// These two are of both sides together.
double factor_bound(const Problem& problem, const State& state);
Symmetry symmetry_of(const Problem& problem, const State& state);

// The sum over `items` items of the log of the normalising constant of the family's prior.
double log_prior_normalizer(const FactorFamily& family, Index items);

// Fewer items cannot tell a learned mean from their own values.
inline constexpr Index kFewestForMean = 8;

// Whether this side's prior has a learned mean in the coordinates that are fixed on the other.
inline bool learns_mean_beside_fixed(const Problem& problem, const State& state, Side side) {
  return !state.nonnegative && (problem.given() == 0 || problem.items(side) >= kFewestForMean);
}

// The rows' sum of E[u u'] about the prior's mean, where that is learned.
Matrix centered_scores(const State& state, const FactorSums& sums, Index rows);

// The best factor to move from the columns to the rows, for a coordinate whose sum of squares is
// `size` on both sides.
double balance(const Problem& problem, const State& state, double size);

// The global step under a simplex, which finds only the columns' variances. Its arguments are those
// of solve_columns, and it returns the errors.
Matrix hold_columns(const Problem& problem, State& state, const Matrix& gram, const Matrix& rhs,
                    double precision, const Matrix& energy);

// A caller's prior in working units, where item i has the unit units[i] (or units[0] for all).
// Nothing if it is to be learned.
std::optional<FixedPrior> fixed_prior(const TruncatedPrior& prior, const Matrix& units);

}  // namespace bayesmf::detail
