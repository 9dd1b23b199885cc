#include "fit/loop.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "fit/rescue.hpp"
#include "model/spectrum.hpp"
#include "model/step.hpp"
#include "noise/density.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// In nats for each observed cell.
constexpr double kNearlySettled =
    1e-3;                              // a gain below which the rank and the constant are examined
constexpr double kAlike = 0.05;        // a distance below which noise components are merged
constexpr double kWorthProbing = 0.1;  // progress after which weaker factors may have surfaced
constexpr double kBlurredEdge = 0.02;  // the most that a constant gains from the blur of an edge

void require_finite(const Step& step, Index iteration) {
  double total = sum(step.next.row_sums.means) + sum(step.next.column_sums.means) +
                 step.cells.log_evidence + step.next.noise.divergence;
  if (!std::isnan(step.bound)) total += step.bound;
  if (std::isfinite(total)) return;
  throw std::runtime_error("The fit turned non-finite at iteration " + std::to_string(iteration) +
                           ". Look for extreme cells or priors, or pass the data as float64.");
}

// The weights overstate what a cell tells us: its information is the mean squared score. Fitting
// shrinks the residuals, and so the scores, by the share of cells that the factors use up.
double variance_scale(const Problem& problem, const State& state, const CellSums& cells) {
  const auto& components = state.noise.components;
  if (components.size() == 1 && components[0].kind != NoiseKind::asymmetric_laplace) return 1.0;
  const Shape& shape = problem.data.shape;
  const double used =
      state.rank * (shape.rows + shape.columns - state.rank) / problem.data.observed;
  const double ratio = std::max(1 - used, 0.5) * cells.weight / cells.squared_score;
  // At a sharp edge of the noise, or its exact peak, the fit also pushes cells out of where their
  // scores are large. On planted exponential noise, the error then grows as the ratio's fourth
  // root.
  constexpr double kTrusted = 3.5;
  return ratio < kTrusted ? std::max(ratio, 1.0)
                          : kTrusted * std::pow(std::min(ratio / kTrusted, 100.0), 0.25);
}

void cool(const Problem& problem, State& state) {
  double narrowest = kInfinity;
  for (const Component& c : state.noise.components) narrowest = std::min(narrowest, c.deviation);
  state.cooling *= square(state.cooling_rate);
  const double negligible = std::max(
      {0.05 * square(narrowest), problem.data.variance_floor, problem.data.least_variance});
  if (state.cooling < negligible) state.cooling = 0.0;
}

// Non-negative factors creep, so push the columns further along their last step.
bool extrapolate(Run& run) {
  const Matrix before = run.last_columns, now = run.state.columns.mean;
  run.last_columns = now;
  if (!run.state.nonnegative || run.state.weighting == Weighting::cellwise) return false;
  if (before.empty() || before.columns() != now.columns()) return false;
  Matrix pushed = Matrix::uninitialized(now.rows(), now.columns());
  for (Index i = 0; i < now.size(); ++i)
    pushed[i] = std::max(now[i] + run.momentum * (now[i] - before[i]), 0.0);
  run.state.columns.mean = pushed;
  run.momentum = std::min(run.momentum * 1.1, 0.95);
  return true;
}

Move make_move(const Problem& problem, Run& run) {
  const auto allowed = [&](Move move) {
    return run.iterations() >= run.barred_until[static_cast<int>(move)];
  };
  State& state = run.state;
  const bool drop_failed = run.failures[static_cast<int>(Move::drop)] > 0;
  if (state.bounded && allowed(Move::drop) && drop_weak_factors(problem, state, drop_failed))
    return Move::drop;
  if (state.cooling == 0 && state.noise.components.size() > 1 && !state.noise_frozen &&
      allowed(Move::merge)) {
    // A lone outlier may not stand out until the fit has settled, so a component is kept for it.
    const bool settled = run.gain < kNearlySettled * problem.data.observed;
    const auto simpler = simplified(state.noise, kAlike, problem.noise_prior);
    if (simpler && (settled || simpler->components.size() > 1)) {
      state.noise = *simpler;
      return Move::merge;
    }
  }
  return extrapolate(run) ? Move::extrapolate : Move::none;
}

void take_back_move(Run& run) {
  const int move = static_cast<int>(run.move);
  run.barred_until[move] =
      run.iterations() + (Index{2} << std::min<Index>(++run.failures[move], 8));
  if (run.move == Move::extrapolate) run.momentum /= 1.5;
  // After a failed move, a small gain from the cautious state says nothing of convergence.
  run.recovering = run.move != Move::none;
  run.state = *run.fallback;
  run.fallback.reset();
  run.move = Move::none;
}

void begin_trial(Run& run, State changed, Trial trial) {
  run.trial = trial;
  run.rank_before_trial = run.state.rank;
  run.state = std::move(changed);
  run.bound = -kInfinity;
  run.fallback.reset();
  std::fill(run.failures.begin(), run.failures.end(), 0);
  std::fill(run.barred_until.begin(), run.barred_until.end(), 0);
}

bool try_growth(const Problem& problem, Run& run) {
  const Index room = problem.most_rank - run.state.rank;
  if (room <= 0 || run.state.nonnegative ||
      run.bound < run.probed_at + kWorthProbing * problem.data.observed)
    return false;
  Random random(run.seed, 100 + run.iterations());
  const Spectrum spectrum =
      probe(problem, run.state,
            std::min(room + 2, round_up(run.state.rank / 2 + 1, 8) + (run.grew ? 8 : 0)), random);
  const Index count = std::min(room, spectrum.clear_by(1.0));
  if (count == 0) {
    run.probed_at = run.bound;
    return false;
  }
  if (!run.state.diagonal && suits_descent(problem, run.state, run.state.rank + count)) {
    // Diagonal covariances have a lower bound, so the trial must wait for a rival of its own kind.
    State diagonal = run.state;
    set_diagonal(diagonal, true);
    begin_trial(run, diagonal, Trial::none);
    run.best.bound = -kInfinity;
    return true;
  }
  State grown = run.state;
  grow(problem, grown, spectrum, count);
  begin_trial(run, grown, Trial::growth);
  return true;
}

// A factor that is near enough to a constant, and small enough, to be the noise's mean.
std::optional<Constant> leaked_constant(const Problem& problem, const State& state) {
  const auto constant = constant_factor(problem, state);
  if (constant && square(constant->value) > 6 * bulk_variance(described(state.noise, 1.0)))
    return std::nullopt;
  return constant;
}

bool try_moving_constant(const Problem& problem, Run& run) {
  const auto& components = run.state.noise.components;
  const auto can_hold = [](const Component& c) { return c.learns_asymmetry || c.asymmetry != 0.5; };
  if (run.constant_tried || std::none_of(components.begin(), components.end(), can_hold))
    return false;
  const auto constant = leaked_constant(problem, run.state);
  if (!constant) return false;
  run.constant_tried = true;
  State moved = run.state;
  move_into_noise(problem, moved, *constant);
  begin_trial(run, moved, Trial::other);
  return true;
}

bool try_rescue(const Problem& problem, Run& run) {
  if (run.rescues_left == 0) return false;
  const std::optional<State> moved =
      rescued(problem, run.state, run.seed + static_cast<std::uint32_t>(run.rescues_left--));
  if (!moved) {
    run.rescues_left = 0;
    return false;
  }
  begin_trial(run, *moved, Trial::other);
  return true;
}

// A trial that is behind goes on while it may still catch up.
void judge_trial(Run& run, double lead) {
  if (lead < 0 && 15 * run.gain > -lead) return;
  if (lead < 0) {
    run.state = run.best.state;
    run.bound = run.best.bound;
    run.fallback.reset();
    run.move = Move::none;
    run.recovering = true;
  }
  if (std::exchange(run.trial, Trial::none) != Trial::growth) return;
  run.grew = run.state.rank > run.rank_before_trial;
  if (!run.grew) run.probed_at = run.bound;
}

// Keeps the state if it is the best so far. Returns its gain (NaN if it has no bound).
double record(const Problem& problem, Run& run, const Evaluated& now) {
  double gain = now.bound - run.bound;
  // A grid's votes are no part of the model, so its bound is only a guide. It may fall, and the
  // labels may flip back and forth for ever.
  if (problem.grid && run.iterations() >= 2)
    gain = std::min(std::abs(gain), std::abs(now.bound - run.best_bounds.end()[-2]));
  const double lead =
      run.trial == Trial::none ? now.bound - run.best.bound : lead_over(problem, now, run.best);
  if (lead > 0 || (problem.grid && run.trial == Trial::none && !std::isnan(lead))) run.best = now;
  // The history never falls, and ends at the bound of the result.
  for (double& earlier : run.best_bounds) {
    if (!problem.grid && std::isfinite(run.best.bound)) earlier = std::min(earlier, run.best.bound);
  }
  run.best_bounds.push_back(run.best.bound);
  return problem.grid ? std::abs(gain) : gain;
}

}  // namespace

Run run_from(State state, std::uint32_t seed) {
  Run run;
  run.best.state = run.state = std::move(state);
  run.seed = seed;
  return run;
}

void advance(const Problem& problem, Run& run) {
  const Step step = take_step(problem, run.state);
  require_finite(step, run.iterations() + 1);
  const bool cellwise = run.state.weighting == Weighting::cellwise;
  const Evaluated now{cellwise ? run.state : step.next, step.bound,
                      cellwise ? variance_scale(problem, run.state, step.cells) : 1.0};
  const double gain = record(problem, run, now);
  if (gain < 0 && run.fallback) return take_back_move(run);

  const State before = std::exchange(run.state, step.next);

  const bool unsettled =
      std::exchange(run.recovering, false) || before.cooling > 0 || before.noise_only_steps > 0;

  cool(problem, run.state);
  if (std::isnan(step.bound)) return;
  // After a change of weighting, the next bound is rounded differently and cannot be compared.
  run.bound = run.state.weighting == before.weighting ? step.bound : -kInfinity;
  run.gain = gain;
  run.fallback = step.cautious;

  run.move = make_move(problem, run);
  if (unsettled || std::isinf(run.bound) || run.move == Move::drop || run.move == Move::merge)
    return;
  if (gain > std::max(problem.tol, kNearlySettled) * problem.data.observed) return;
  if (run.trial != Trial::none) return judge_trial(run, lead_over(problem, now, run.best));
  if (try_moving_constant(problem, run) || try_rescue(problem, run) || try_growth(problem, run))
    return;
  run.converged = gain <= problem.tol * problem.data.observed;
}

// The fit's own errors blur a sharp edge of the noise, and the bound pays a little for a constant
// that lifts the fit clear of the blur. That constant is no part of the data.
double lead_over(const Problem& problem, const Evaluated& one, const Evaluated& other) {
  const auto unearned = [&](const State& state) {
    const bool lifted = learned_skew(state.noise) > kSharpEdge && leaked_constant(problem, state);
    return lifted ? kBlurredEdge * problem.data.observed : 0.0;
  };
  return (one.bound - unearned(one.state)) - (other.bound - unearned(other.state));
}

void Monitor::report(const char* stage, const Problem& problem, const Run& run) {
  if (!callbacks_.progress || stopped_) return;
  const double bound = std::isfinite(run.bound) ? run.bound + problem.data.log_jacobian() : kNaN;
  stopped_ = callbacks_.progress({stage, run.iterations(), run.state.rank, bound});
}

void converge(const Problem& problem, Run& run, Index most, const char* stage, Monitor& monitor) {
  while (!run.converged && run.iterations() < most && !monitor.stopped()) {
    advance(problem, run);
    monitor.report(stage, problem, run);
  }
}

}  // namespace bayesmf::detail
