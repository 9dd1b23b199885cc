// The main loop. It climbs the ELBO by plain steps, and tries moves between them.
#pragma once

#include <optional>
#include <vector>

#include "fit/moves/move.hpp"

namespace bayesmf::detail {

// A state whose ELBO is known, in working units.
struct Evaluated {
  State state;
  double bound = -kInfinity;
  double variance_scale = 1.0;
};
BAYESMF_RECORD(Evaluated, s.state, s.bound, s.variance_scale)

// All that the loop knows, so saving it is a checkpoint.
struct Run {
  State state;
  std::uint32_t seed = 0;
  double bound = -kInfinity;        // the latest on the path that is being followed
  std::optional<State> fallback;    // where to go on from if the next one is lower
  bool recovering = false;          // from a move that failed, so a small gain means nothing
  Evaluated best;                   // the result, and where a failed trial returns to
  std::vector<double> best_bounds;  // after each iteration
  bool converged = false;

  // Places in the list of moves: of the one that the next step judges, and of the open trial.
  std::optional<Index> move, trial;
  std::vector<MoveHistory> histories;

  Index iterations() const { return static_cast<Index>(best_bounds.size()); }
};
BAYESMF_RECORD(Run, s.state, s.seed, s.bound, s.fallback, s.recovering, s.best, s.best_bounds,
               s.converged, s.move, s.trial, s.histories)

Run run_from(State state, std::uint32_t seed);

// One iteration. Throws std::runtime_error if the fit turns non-finite.
void advance(const Problem& problem, Run& run);

// How far one state is ahead of another.
double lead_over(const Problem& problem, const Evaluated& one, const Evaluated& other);

// Tells the caller of progress, and remembers being told to stop.
class Monitor {
 public:
  explicit Monitor(const Callbacks& callbacks) : callbacks_(callbacks) {}
  const Callbacks& callbacks() const { return callbacks_; }
  bool stopped() const { return stopped_; }
  void report(const char* stage, const Problem& problem, const Run& run);
  // For a sweep that comes before a run's first iteration.
  void report(const char* stage, const State& state);

 private:
  void tell(const Progress& progress);

  Callbacks callbacks_;
  bool stopped_ = false;
};

// Advances until the run converges, has had `most` iterations in all, or is stopped.
void converge(const Problem& problem, Run& run, Index most, const char* stage, Monitor& monitor);

}  // namespace bayesmf::detail
