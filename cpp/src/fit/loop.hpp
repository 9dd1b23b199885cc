// The main loop. It climbs the bound by plain steps, and tries bolder moves that it takes back if
// the bound falls.
#pragma once

#include <optional>
#include <vector>

#include "fit/state.hpp"

namespace bayesmf::detail {

// Judged by the next bound.
enum class Move { none, drop, merge, extrapolate };
inline auto names(Move) { return std::array{"none", "drop", "merge", "extrapolate"}; }

// A change that needs several iterations to show its worth, with the state to return to.
struct Trial {
  State incumbent;
  double bound = 0.0;
  bool grows = false;  // the rank
};
BAYESMF_RECORD(Trial, s.incumbent, s.bound, s.grows)

// All that the loop knows, so saving it is a checkpoint.
struct Run {
  State state;
  std::uint32_t seed = 0;
  double bound = -kInfinity;  // the latest on the path that is being followed, in working units
  double gain = kInfinity;
  double variance_scale = 1.0;
  std::vector<double> best_bounds;  // after each iteration
  bool converged = false;

  std::optional<State> fallback;
  Move move = Move::none;
  bool recovering = false;
  std::vector<Index> failures = std::vector<Index>(4),
                     barred_until = std::vector<Index>(4);  // by Move
  double momentum = 0.3;
  Matrix last_columns;  // before any extrapolation

  std::optional<Trial> trial;
  double probed_at = -kInfinity;  // the bound when the rank last failed to grow
  bool grew = false;              // at the last try
  bool constant_tried = false;
  Index rescues_left = 6;

  Index iterations() const { return static_cast<Index>(best_bounds.size()); }
};
BAYESMF_RECORD(Run, s.state, s.seed, s.bound, s.gain, s.variance_scale, s.best_bounds, s.converged,
               s.fallback, s.move, s.recovering, s.failures, s.barred_until, s.momentum,
               s.last_columns, s.trial, s.probed_at, s.grew, s.constant_tried, s.rescues_left)

Run run_from(State state, std::uint32_t seed);

// One iteration. Throws std::runtime_error if the fit turns non-finite.
void advance(const Problem& problem, Run& run);

// How far the run is ahead of another state, which has this bound.
double lead_over(const Problem& problem, const Run& run, const State& other, double bound);

// Settles a trial that is under way, so that run.state is the best known.
void conclude(const Problem& problem, Run& run);

// Tells the caller of progress, and remembers being told to stop.
class Monitor {
 public:
  explicit Monitor(const Callbacks& callbacks) : callbacks_(callbacks) {}
  const Callbacks& callbacks() const { return callbacks_; }
  bool stopped() const { return stopped_; }
  void report(const char* stage, const Problem& problem, const Run& run);

 private:
  Callbacks callbacks_;
  bool stopped_ = false;
};

// Advances until the run converges, has had `most` iterations in all, or is stopped.
void converge(const Problem& problem, Run& run, Index most, const char* stage, Monitor& monitor);

}  // namespace bayesmf::detail
