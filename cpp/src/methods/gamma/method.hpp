// Gamma posteriors, as the loop of fit/loop.hpp takes them. A fit has two stages. The search fits
// point estimates, and learns the rank and the noise. Variational updates then finish it.
#pragma once

#include "methods/gamma/narrow.hpp"

namespace bayesmf::detail {

struct GammaMethod {
  using State = CountState;
  using Move = std::variant<RestartWithoutWildCounts, DropNarrowComponent, DropComponents, Widen,
                            SplitComponent>;

  static std::vector<Move> moves() {
    return {RestartWithoutWildCounts(), DropNarrowComponent(), DropComponents(), Widen(),
            SplitComponent()};
  }

  Iteration<State> step(const State& state) const;
  // In the search, the moves judge for themselves.
  double lead(const Evaluated<State>& one, const Evaluated<State>& other) const {
    return searches ? 0.0 : one.bound - other.bound;
  }
  // A fresh start needs no trial, and nor does the removal of a surplus.
  bool comparable(const State& one, const State& other) const {
    const Index most = problem.n_known() + problem.most_learned;
    return one.width == other.width && one.restarts == other.restarts &&
           (other.rank() <= most || one.rank() > most);
  }
  bool is_monotone() const { return !searches; }
  double cells() const { return std::max(problem.data.nonzero, 1.0); }
  // A step of the search is steady only once it has settled.
  double tolerance() const { return searches ? kInfinity : problem.options.tol; }
  Progress progress(const char* stage, Index iteration, const State& state, double bound) const {
    return {stage, iteration, state.rank(), searches ? kNaN : bound};
  }

  const CountProblem& problem;
  bool searches;
};

// The state with its assessment, and with the weights and the wild counts that follow from it.
CountState assessed(const CountProblem& problem, CountState state);

// The posteriors that the result of a search turns into.
CountState first_posteriors(const CountProblem& problem, const CountState& points);

}  // namespace bayesmf::detail
