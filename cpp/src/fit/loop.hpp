// The one loop of all batch fits. It climbs the ELBO by a method's steps, and tries the method's
// moves between them. A method has:
//
//   State, Move, problem                    Move is a std::variant of moves (fit/move.hpp)
//   std::vector<Move> moves()               in the order in which they are asked
//   Iteration<State> step(state)
//   double lead(one, other)                 how far one evaluated state is ahead of another
//   bool comparable(one, other)             whether two states' ELBOs can be compared
//   bool is_monotone()                      whether a step never lowers the ELBO
//   double cells(), tolerance()             a gain below their product ends the fit
//   Progress progress(stage, iteration, state, bound)
#pragma once

#include <cmath>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

#include "fit/monitor.hpp"
#include "fit/move.hpp"

namespace bayesmf::detail {

// A state and its ELBO, in working units.
template <class State>
struct Evaluated {
  State state;
  double bound = -kInfinity;
};

template <class Visitor, class State>
void fields(Visitor& visitor, Evaluated<State>& s) {
  BAYESMF_FIELDS(s.state, s.bound);
}

template <class State>
struct Iteration {
  Evaluated<State> evaluated;  // the latest state whose ELBO is known, or else NaN
  State next;
  State cautious;          // less bold than `next`, and sure not to lower the ELBO
  bool steady = true;      // a small gain means that the fit is settling
  bool comparable = true;  // the next ELBO can be compared with this one
  bool finite = true;
  double negligible = 0.0;  // a gain so small that the predictions have settled
};

// All that the loop knows of one start, so saving it is a checkpoint.
template <class Method>
struct Run {
  using State = typename Method::State;

  Run() = default;
  Run(const State& start, std::uint32_t first_seed)
      : state(start), seed(first_seed), best{start}, moves(Method::moves()) {}

  Index iterations() const { return static_cast<Index>(best_bounds.size()); }

  State state;
  std::uint32_t seed = 0;
  double bound = -kInfinity;        // the latest on the path that is being followed
  std::optional<State> fallback;    // where to go on from if the next one is lower
  bool recovering = false;          // from a move that failed, so a small gain means nothing
  Evaluated<State> best;            // the result, and where a failed trial returns to
  std::vector<double> best_bounds;  // after each iteration
  bool converged = false;
  std::vector<typename Method::Move> moves;
  // Places in `moves`: of the one that the next step judges, and of the open trial.
  std::optional<Index> move, trial;
};

template <class Visitor, class Method>
void fields(Visitor& visitor, Run<Method>& s) {
  BAYESMF_FIELDS(s.state, s.seed, s.bound, s.fallback, s.recovering, s.best, s.best_bounds,
                 s.converged, s.moves, s.move, s.trial);
}

template <class Method>
class Loop {
 public:
  Loop(const Method& method, Run<Method>& run) : method_(method), run_(run) {}

  bool finished(Index most_iterations, const Monitor& monitor) const {
    return run_.converged || run_.iterations() >= most_iterations || monitor.stopped();
  }

  // One iteration. Throws std::runtime_error if the fit turns non-finite.
  void advance(const char* stage, Monitor& monitor) {
    iterate();
    monitor.report(method_.progress(stage, run_.iterations(), run_.state, run_.bound));
  }

 private:
  using State = typename Method::State;

  // A gain below which trials begin and end, in nats for each cell.
  static constexpr double kNearlySettled = 1e-3;

  void iterate() {
    const Iteration<State> step = method_.step(run_.state);
    if (!step.finite && run_.trial) return reject_trial();
    if (!step.finite) {
      throw std::runtime_error("The fit turned non-finite at iteration " +
                               std::to_string(run_.iterations() + 1) +
                               ". Look for extreme cells or priors, or pass the data as float64.");
    }
    const double gain = record(step.evaluated);
    if (gain < -step.negligible && run_.fallback) return take_back_step();

    run_.state = step.next;
    const bool steady = !std::exchange(run_.recovering, false) && step.steady && step.comparable;
    if (std::isnan(step.evaluated.bound)) return;
    run_.bound = step.comparable ? step.evaluated.bound : -kInfinity;
    run_.fallback = step.cautious;

    const double final_gain = std::max(method_.tolerance() * method_.cells(), step.negligible);
    const double small_gain = std::max(kNearlySettled * method_.cells(), 3 * step.negligible);
    const bool moved = make_quick_move(gain < small_gain);
    if (!steady || moved || gain > std::max(final_gain, small_gain)) return;
    if (run_.trial) {
      judge_trial(step.evaluated, gain);
      // Where the ELBO is only a guide, a kept trial becomes the best state with the next step.
      if (run_.trial || run_.recovering || !method_.is_monotone()) return;
    }
    run_.converged = !begin_trial() && gain <= final_gain;
  }

  // Keeps the state if it is the best so far. Returns its gain, which is NaN if it has no ELBO.
  double record(const Evaluated<State>& now) {
    std::vector<double>& history = run_.best_bounds;
    double gain = now.bound - run_.bound;
    const double lead = run_.trial ? method_.lead(now, run_.best) : now.bound - run_.best.bound;
    if (!method_.is_monotone()) {
      // The ELBO is then only a guide. It may fall, or swing between two values for ever.
      gain = std::abs(gain);
      if (history.size() >= 2) gain = std::min(gain, std::abs(now.bound - history.end()[-2]));
      if (!run_.trial && !std::isnan(lead)) run_.best = now;
    } else if (lead > 0) {
      // The history never falls, and ends at the ELBO of the result.
      for (double& earlier : history) earlier = std::min(earlier, now.bound);
    }
    if (lead > 0) run_.best = now;
    history.push_back(std::isinf(run_.best.bound) && !history.empty() ? history.back()
                                                                      : run_.best.bound);
    return gain;
  }

  // Calls visit(move) on the move at this place, if it is a trial or if it is not.
  template <bool Trials, class Visit>
  void with_move(Index place, const Visit& visit) {
    std::visit(
        [&](auto& move) {
          if constexpr (std::decay_t<decltype(move)>::kIsTrial == Trials) visit(move);
        },
        run_.moves[place]);
  }

  // Makes the first move that is proposed. Returns whether the fit must take a step after it.
  bool make_quick_move(bool settled) {
    bool delays_end = false;
    run_.move.reset();
    for (Index m = 0; m < n_moves() && !run_.move; ++m) {
      with_move<false>(m, [&](auto& move) {
        if (run_.iterations() >= move.barred_until && accept(move, settled))
          run_.move = m, delays_end = move.kDelaysEnd;
      });
    }
    return delays_end;
  }

  bool begin_trial() {
    for (Index m = 0; m < n_moves() && !run_.trial; ++m) {
      with_move<true>(m, [&](auto& move) {
        if (!move.exhausted && accept(move, true)) run_.trial = m, ++move.proposals;
      });
    }
    if (!run_.trial) return false;
    run_.bound = -kInfinity;
    run_.fallback.reset();
    for (Index m = 0; m < n_moves(); ++m) with_move<false>(m, [](auto& move) { move.forgive(); });
    if (!method_.comparable(run_.state, run_.best.state))
      run_.trial.reset(), run_.best.bound = -kInfinity;
    return true;
  }

  template <class Move>
  bool accept(Move& move, bool settled) {
    std::optional<State> proposed =
        move.propose(method_.problem, run_.state, {settled, run_.iterations(), run_.seed});
    if (proposed) run_.state = std::move(*proposed);
    return proposed.has_value();
  }

  void judge_trial(const Evaluated<State>& now, double gain) {
    Verdict verdict = Verdict::keep;
    with_move<true>(*run_.trial,
                    [&](auto& move) { verdict = move.judge(method_, now, run_.best, gain); });
    if (verdict == Verdict::undecided) return;
    if (verdict == Verdict::reject) reject_trial();
    run_.trial.reset();
  }

  void reject_trial() {
    go_back(run_.best.state, true);
    run_.bound = run_.best.bound;
    run_.trial.reset();
  }

  void take_back_step() {
    if (run_.move)
      with_move<false>(*run_.move, [&](auto& move) { move.rejected(run_.iterations()); });
    go_back(*run_.fallback, run_.move.has_value());
  }

  void go_back(State state, bool after_move) {
    run_.state = std::move(state);
    run_.recovering = after_move;
    run_.fallback.reset();
    run_.move.reset();
  }

  Index n_moves() const { return static_cast<Index>(run_.moves.size()); }

  const Method& method_;
  Run<Method>& run_;
};

}  // namespace bayesmf::detail
