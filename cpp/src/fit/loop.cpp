#include "fit/loop.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "model/step.hpp"
#include "result/calibration.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kPatience = 15;
// In the order in which they are asked.

constexpr Move kMoves[] = {{drop_factors, 0},
                           {merge_noise, 0},
                           {extrapolate, 0},
                           {move_constant_into_noise, kPatience},
                           {restart_stuck_lines, kPatience},
                           {add_factors, kPatience}};

// A gain below which trials begin and end, in nats for each observed cell.
constexpr double kNearlySettled = 1e-3;

void require_finite(const Step& step, Index iteration) {
  double total = sum(step.next.row_sums.means) + sum(step.next.column_sums.means) +
                 step.cells.log_evidence + step.next.noise.divergence;
  if (!std::isnan(step.bound)) total += step.bound;
  if (std::isfinite(total)) return;
  throw std::runtime_error("The fit turned non-finite at iteration " + std::to_string(iteration) +
                           ". Look for extreme cells or priors, or pass the data as float64.");
}

// Keeps the state if it is the best so far. Returns its gain (NaN if it has no ELBO).
double record(const Problem& problem, Run& run, const Evaluated& now) {
  double gain = now.bound - run.bound;
  const double lead = run.trial ? lead_over(problem, now, run.best) : now.bound - run.best.bound;
  if (problem.grid) {
    // A grid's votes are no part of the model, so its ELBO is only a guide. It may fall, and the
    // labels may flip back and forth for ever.
    gain = std::abs(gain);
    if (run.iterations() >= 2)
      gain = std::min(gain, std::abs(now.bound - run.best_bounds.end()[-2]));
    if (!run.trial && !std::isnan(lead)) run.best = now;
  } else if (lead > 0) {
    // The history never falls, and ends at the ELBO of the result.
    for (double& earlier : run.best_bounds) earlier = std::min(earlier, now.bound);
  }
  if (lead > 0) run.best = now;
  run.best_bounds.push_back(
      std::isinf(run.best.bound) && run.iterations() > 0 ? run.best_bounds.back() : run.best.bound);
  return gain;
}

void cool(const Problem& problem, State& state) {
  double narrowest = kInfinity;
  for (const Component& c : state.noise.components) narrowest = std::min(narrowest, c.deviation);
  state.annealing.cool();
  const double negligible = std::max(
      {0.05 * square(narrowest), problem.data.variance_floor, problem.data.least_variance});
  if (state.annealing.variance < negligible) state.annealing.variance = 0.0;
}

// Makes the first move that is proposed, among the trials or among the others. Returns which.
std::optional<Index> make_move(const Problem& problem, Run& run, bool trials, bool settled) {
  for (Index m = 0; m < static_cast<Index>(std::size(kMoves)); ++m) {
    if ((kMoves[m].patience > 0) != trials) continue;
    MoveHistory& history = run.histories[m];
    auto proposed =
        kMoves[m].propose({problem, run.state, settled, run.iterations(), run.seed}, history);
    if (!proposed) continue;
    ++history.proposals;

    run.state = std::move(*proposed);
    return m;
  }
  return std::nullopt;
}

void go_back(Run& run, State state, bool after_move) {
  run.state = std::move(state);
  run.recovering = after_move;
  run.fallback.reset();
  run.move.reset();
}

// Each failure doubles the wait before the move is tried again.
void take_back_step(Run& run) {
  if (run.move) {
    MoveHistory& history = run.histories[*run.move];
    history.barred_until = run.iterations() + (Index{2} << std::min<Index>(++history.failures, 8));
  }
  go_back(run, *run.fallback, run.move.has_value());
}

bool begin_trial(const Problem& problem, Run& run) {
  run.trial = make_move(problem, run, true, true);
  if (!run.trial) return false;
  run.bound = -kInfinity;
  run.fallback.reset();
  for (MoveHistory& history : run.histories) history.failures = history.barred_until = 0;
  // The ELBOs of full and of diagonal covariances cannot be compared.
  if (run.state.diagonal != run.best.state.diagonal) run.trial.reset(), run.best.bound = -kInfinity;
  return true;
}

void judge_trial(Run& run, double lead, double gain) {
  if (lead < 0 && kMoves[*run.trial].patience * gain > -lead) return;
  if (lead < 0) {
    go_back(run, run.best.state, true);
    run.bound = run.best.bound;
  }
  run.trial.reset();
}

}  // namespace

Run run_from(State state, std::uint32_t seed) {
  Run run;
  run.best.state = run.state = std::move(state);
  run.seed = seed;
  run.histories.resize(std::size(kMoves));
  return run;
}

void advance(const Problem& problem, Run& run) {
  const Step step = take_step(problem, run.state);
  require_finite(step, run.iterations() + 1);
  const Evaluated now =
      run.state.cellwise()
          ? Evaluated{run.state, step.bound, variance_scale(problem, run.state, step.cells)}
          : Evaluated{step.next, step.bound};
  const double gain = record(problem, run, now);
  if (gain < 0 && run.fallback) return take_back_step(run);

  const State before = std::exchange(run.state, step.next);
  const bool unsteady = std::exchange(run.recovering, false) || before.annealing.variance > 0 ||
                        before.noise_only_steps > 0;
  cool(problem, run.state);
  if (std::isnan(step.bound)) return;
  // After a change of weighting, the next ELBO is rounded differently and cannot be compared.
  run.bound = run.state.weighting == before.weighting ? step.bound : -kInfinity;
  run.fallback = step.cautious;

  const double cells = problem.data.observed;
  run.move = make_move(problem, run, false, gain < kNearlySettled * cells);
  if (unsteady || std::isinf(run.bound) || (run.move && kMoves[*run.move].propose != extrapolate))
    return;
  if (gain > std::max(problem.tol, kNearlySettled) * cells) return;
  if (run.trial) return judge_trial(run, lead_over(problem, now, run.best), gain);
  run.converged = !begin_trial(problem, run) && gain <= problem.tol * cells;
}

double lead_over(const Problem& problem, const Evaluated& one, const Evaluated& other) {
  return (one.bound - unearned_bound(problem, one.state)) -
         (other.bound - unearned_bound(problem, other.state));
}

void Monitor::report(const char* stage, const Problem& problem, const Run& run) {
  const double bound = std::isfinite(run.bound) ? run.bound + problem.data.log_jacobian() : kNaN;
  tell({stage, run.iterations(), run.state.rank, bound});
}

void Monitor::report(const char* stage, const State& state) { tell({stage, 0, state.rank, kNaN}); }

void Monitor::tell(const Progress& progress) {
  if (callbacks_.progress && !stopped_) stopped_ = callbacks_.progress(progress);
}

void converge(const Problem& problem, Run& run, Index most, const char* stage, Monitor& monitor) {
  while (!run.converged && run.iterations() < most && !monitor.stopped()) {
    advance(problem, run);
    monitor.report(stage, problem, run);
  }
}

}  // namespace bayesmf::detail
