// A move is a bolder change than a step makes. The loop takes it back if the ELBO ends lower.
//
// A new one is a file beside this one, and an entry in the list in loop.cpp.
#pragma once

#include <optional>

#include "model/state.hpp"

namespace bayesmf::detail {

// What the loop remembers of one kind of move.
struct MoveHistory {
  Index proposals = 0;
  // Of a move without patience:
  Index failures = 0, barred_until = 0;  // an iteration
  double momentum = 0.3;
  Matrix last_columns;
  // Of a trial:
  Index rank_before = 0;
  bool exhausted = false;  // it has no more to offer
};
BAYESMF_RECORD(MoveHistory, s.proposals, s.failures, s.barred_until, s.momentum, s.last_columns,
               s.rank_before, s.exhausted)

// Where the loop stands when it asks for a move.
struct Occasion {
  const Problem& problem;
  const State& state;

  bool settled;  // the ELBO has nearly stopped rising
  Index iteration;
  std::uint32_t seed;
};

struct Move {
  std::optional<State> (*propose)(const Occasion& now, MoveHistory& history);
  // Zero: it is proposed after any step, and judged by the next. Otherwise it is a trial, proposed
  // when the fit has settled. That goes on while so many steps like its latest would catch up.
  double patience;
};

std::optional<State> drop_factors(const Occasion& now, MoveHistory& history);
std::optional<State> merge_noise(const Occasion& now, MoveHistory& history);
std::optional<State> extrapolate(const Occasion& now, MoveHistory& history);
std::optional<State> move_constant_into_noise(const Occasion& now, MoveHistory& history);
std::optional<State> restart_stuck_lines(const Occasion& now, MoveHistory& history);
std::optional<State> add_factors(const Occasion& now, MoveHistory& history);

// The nats that a state's ELBO owes to a constant factor that is no part of the data.
double unearned_bound(const Problem& problem, const State& state);

}  // namespace bayesmf::detail
