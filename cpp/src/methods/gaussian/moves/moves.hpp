// The moves of a fit of measurements. A new one is a file beside this one, a struct here, and an
// entry in the method's list.
#pragma once

#include "fit/move.hpp"
#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// Screens the cells again whenever the fit has changed much.
struct Rescreen : QuickMove {
  std::optional<State> propose(const Problem& problem, const State& state, const Occasion& now);

  Matrix last_noise;    // 1 x columns: the deviations that it last screened by
  Index last_rank = 0;  // at which it has looked for factors that a wild cell made
};
BAYESMF_DERIVED_RECORD(Rescreen, QuickMove, s.last_noise, s.last_rank)

struct DropFactors : QuickMove {
  std::optional<State> propose(const Problem& problem, const State& state, const Occasion& now);
};

struct MergeNoise : QuickMove {
  std::optional<State> propose(const Problem& problem, const State& state, const Occasion& now);
};

struct Extrapolate : QuickMove {
  static constexpr bool kDelaysEnd = false;
  std::optional<State> propose(const Problem& problem, const State& state, const Occasion& now);
  void rejected(Index) { momentum /= 1.5; }

  double momentum = 0.3;
  Matrix last_columns;
};
BAYESMF_RECORD(Extrapolate, s.momentum, s.last_columns)

struct MoveConstantIntoNoise : Trial {
  std::optional<State> propose(const Problem& problem, const State& state, const Occasion& now);
};

struct RestartStuckLines : Trial {
  std::optional<State> propose(const Problem& problem, const State& state, const Occasion& now);
};

struct AddFactors : Trial {
  std::optional<State> propose(const Problem& problem, const State& state, const Occasion& now);

  Index rank_to_go_on = 0;  // that its latest trial must have reached
};
BAYESMF_DERIVED_RECORD(AddFactors, Trial, s.rank_to_go_on)

// Drops the factors that the prior finds dead. Returns whether there were any.
bool drop_dead_factors(State& state, bool rank_is_given, int threads);

// The nats that a state's ELBO owes to a constant factor that is no part of the data.
double unearned_bound(const Problem& problem, const State& state);

}  // namespace bayesmf::detail
