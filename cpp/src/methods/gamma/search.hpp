// The loop of a fit to counts. It begins with point estimates and spare components, which avoids
// most poor optima, removes components one at a time, and ends with variational updates.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "methods/gamma/state.hpp"

namespace bayesmf::detail {

// Steps with momentum at one rank and one dispersion.
struct Ascent {
  CountState state;
  std::optional<CountState> best;
  std::vector<double> bounds;  // the best after each step
  double last = -kInfinity;
  Index streak = 0;  // of steps that raised the bound
  Index most_steps = 0;
  bool converged = false;

  Index steps() const { return static_cast<Index>(bounds.size()); }
  bool finished() const { return converged || steps() >= most_steps; }
};
BAYESMF_RECORD(Ascent, s.state, s.best, s.bounds, s.last, s.streak, s.most_steps, s.converged)

// What the current ascent is for.
enum class CountPhase {
  settle,  // a rank, and the dispersion that goes with it
  trial,   // the same with one component less
  final,   // the variational posterior
  done
};
inline auto names(CountPhase) { return std::array{"settle", "trial", "final", "done"}; }

// All that one start knows, so saving it is a checkpoint.
struct CountSearch {
  std::uint32_t seed = 0;
  CountPhase phase = CountPhase::settle;
  Ascent ascent;
  std::optional<CountState> incumbent;  // what a trial must come close to
  Index widest = 0;                     // the most learned components that it has had
  Index rounds = 0;        // of settling at this rank, or of trials against this incumbent
  Index start_steps = 0;   // before the final phase
  double saturated = 0.0;  // what makes the final phase's bounds absolute
};
BAYESMF_RECORD(CountSearch, s.seed, s.phase, s.ascent, s.incumbent, s.widest, s.rounds,
               s.start_steps, s.saturated)

CountSearch begin_search(const CountProblem& problem, std::uint32_t seed);

// One step, or else what follows a finished ascent. With `hurry`, it ends the search as soon
// as there is a posterior of a rank that the options allow.
void advance(const CountProblem& problem, CountSearch& search, bool hurry);

}  // namespace bayesmf::detail
