// Sparse loadings: each is zero, or else Gaussian. The chance of that and the Gaussian's variance
// are learned for each view and component, by empirical Bayes (Wang and Stephens 2021). A column's
// coordinates have independent posteriors of the same form.
#pragma once

#include "priors/views.hpp"

namespace bayesmf::detail {

struct SpikeSlab : PriorKind<SpikeSlab, Views> {
  double bound(const State& state, Side side) const override;
  std::vector<double> relevance(const State& state, bool) const override {
    return Ard::relevance(state, true);
  }
  // A mixture of sparse posteriors is not sparse, so the axes are chosen once, by `first_axes`.
  Matrix better_axes(const State&) const override { return {}; }
  SolvedColumns solve(const State& state, const ColumnEquations& equations, const Effort& effort,
                      int threads) const override;
  void report(const State& state, const Matrix& order, Posterior& posterior) const override;

  // For a state whose loadings are still Gaussian.
  Matrix first_axes(const State& state) const;
};

}  // namespace bayesmf::detail
