// The main loop. It climbs the bound by plain steps, and tries bolder moves that it takes back if
// the bound falls.
#pragma once

#include <optional>
#include <vector>

#include "model/state.hpp"

namespace bayesmf::detail {

// Judged by the next bound.
enum class Move { none, drop, merge, extrapolate };
inline auto names(Move) { return std::array{"none", "drop", "merge", "extrapolate"}; }

// A change that needs several iterations to show its worth.
enum class Trial { none, growth, other };
inline auto names(Trial) { return std::array{"none", "growth", "other"}; }

// A state whose ELBO is known.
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
  double bound = -kInfinity;  // the latest on the path that is being followed, in working units
  double gain = kInfinity;
  Evaluated best;                   // which is the result
  std::vector<double> best_bounds;  // after each iteration
  bool converged = false;

  std::optional<State> fallback;
  Move move = Move::none;
  bool recovering = false;
  std::vector<Index> failures = std::vector<Index>(4),
                     barred_until = std::vector<Index>(4);  // by Move
  double momentum = 0.3;
  Matrix last_columns;  // before any extrapolation

  Trial trial = Trial::none;
  Index rank_before_trial = 0;
  double probed_at = -kInfinity;  // the bound when the rank last failed to grow
  bool grew = false;              // at the last try
  bool constant_tried = false;
  Index rescues_left = 6;

  Index iterations() const { return static_cast<Index>(best_bounds.size()); }
};
BAYESMF_RECORD(Run, s.state, s.seed, s.bound, s.gain, s.best, s.best_bounds, s.converged,
               s.fallback, s.move, s.recovering, s.failures, s.barred_until, s.momentum,
               s.last_columns, s.trial, s.rank_before_trial, s.probed_at, s.grew, s.constant_tried,
               s.rescues_left)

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

 private:
  Callbacks callbacks_;
  bool stopped_ = false;
};

// Advances until the run converges, has had `most` iterations in all, or is stopped.
void converge(const Problem& problem, Run& run, Index most, const char* stage, Monitor& monitor);

}  // namespace bayesmf::detail
