// Gaussian and truncated Gaussian posteriors, as the loop of fit/loop.hpp takes them.
#pragma once

#include "fit/loop.hpp"
#include "methods/gaussian/moves/moves.hpp"

namespace bayesmf::detail {

struct GaussianMethod {
  using State = detail::State;
  using Move = std::variant<DropFactors, MergeNoise, Rescreen, Extrapolate, MoveConstantIntoNoise,
                            RestartStuckLines, AddFactors>;

  static std::vector<Move> moves() {
    return {DropFactors(),           MergeNoise(),        Rescreen(),  Extrapolate(),
            MoveConstantIntoNoise(), RestartStuckLines(), AddFactors()};
  }

  Iteration<State> step(const State& state) const;
  double lead(const Evaluated<State>& one, const Evaluated<State>& other) const;
  // Diagonal covariances have a lower ELBO than full ones, whatever the fit.
  bool comparable(const State& one, const State& other) const {
    return one.row_prior->form.descends == other.row_prior->form.descends;
  }
  // A grid's votes are no part of the model.
  bool is_monotone() const { return !problem.likelihood.grid; }
  double cells() const { return problem.data.observed; }
  double tolerance() const { return problem.tol; }
  Progress progress(const char* stage, Index iteration, const State& state, double bound) const;

  const Problem& problem;
};

using GaussianRun = Run<GaussianMethod>;

// Advances until the run converges, has had `most` iterations in all, or is stopped.
void converge(const Problem& problem, GaussianRun& run, Index most, const char* stage,
              Monitor& monitor);

// The best state of such a run.
State converged(const Problem& problem, const State& start, Index most, std::uint32_t seed,
                Monitor& monitor);

}  // namespace bayesmf::detail
