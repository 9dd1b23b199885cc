#include "methods/gamma/search.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "factors/gamma_posterior.hpp"
#include "fit/monitor.hpp"
#include "methods/gamma/dispersion.hpp"
#include "methods/gamma/rank.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kFirstWidth = 8;  // learned components; it doubles until some are spare
constexpr Index kSpare = 2;
constexpr Index kSurplus = 4;  // the components that a start may have beyond the final rank
// The steps of one ascent of the start. Few are needed where no decision rests on it.
constexpr Index kSettleSteps = 30, kTrialSteps = 60, kMergeSteps = 5;
// The start goes to this share of `tol`, since it decides the rank by small differences.
constexpr double kStartTolerance = 0.1;
// Momentum makes single gains uneven, so convergence is judged over this many steps.
constexpr Index kWindow = 5;
// A rank has settled when the weights change by less than this, or after this many ascents.
constexpr double kSettledWeights = 0.1;
constexpr Index kMostRounds = 4;

constexpr double kPatience = 200;  // steps

Index room(const CountProblem& problem) {
  return std::min(problem.data.shape.rows, problem.data.shape.columns);
}

// The most learned components that the result may have.
Index most_learned(const CountProblem& problem) {
  const CountOptions& options = problem.options;
  if (options.n_components) return *options.n_components - problem.n_known();
  if (problem.total == 0) return 0;
  return std::min(options.max_components.value_or(kDefaultMostRank), room(problem));
}

Index most_width(const CountProblem& problem) {
  const Index most = most_learned(problem);
  return most == 0 ? 0 : std::min(most + kSurplus, room(problem));
}

Index learned_in(const CountProblem& problem, const CountState& state) {
  return state.rank() - problem.n_known();
}

void begin(const CountProblem& problem, CountSearch& search, CountPhase phase, CountState state,
           Index steps) {
  search.phase = phase;
  search.ascent = {};
  search.ascent.state = std::move(state);
  search.ascent.most_steps = std::min(steps, problem.options.max_iter);
}

double recent_gain(const Ascent& ascent) {
  return ascent.steps() > kWindow
             ? ascent.bounds.back() - ascent.bounds[ascent.steps() - 1 - kWindow]
             : kInfinity;
}

void climb(const CountProblem& problem, Ascent& ascent) {
  CountStep taken = step(problem, ascent.state, momentum_after(ascent.streak));
  if (!std::isfinite(taken.bound)) {
    throw std::runtime_error("The fit turned non-finite at iteration " +
                             std::to_string(ascent.steps() + 1) + ".");
  }
  // Without scores there is no bound yet.
  if (!ascent.state.rows) taken.bound = std::numeric_limits<double>::lowest();
  ascent.streak = taken.bound < ascent.last ? 0 : ascent.streak + 1;
  ascent.last = taken.bound;
  const bool is_best = !ascent.best || taken.bound > ascent.bounds.back();
  if (is_best) ascent.best = ascent.state.rows ? ascent.state : taken.next;
  ascent.bounds.push_back(is_best ? taken.bound : ascent.bounds.back());
  ascent.state = std::move(taken.next);

  const double enough = kWindow * problem.options.tol * std::max(problem.data.nonzero, 1.0) *
                        (ascent.state.variational ? 1 : kStartTolerance);
  ascent.converged = recent_gain(ascent) < enough;
}

// The d by which the final factors weigh cells. Poisson factors keep each row's and column's total,
// and follow large counts closely. So they are kept if that can put them at most 14% off.
double final_weighing(const CountProblem& problem, double dispersion) {
  constexpr double kMildDispersion = 0.02;
  return problem.options.dispersion.value_or(dispersion > kMildDispersion ? dispersion : 0.0);
}

void begin_final(const CountProblem& problem, CountSearch& search, CountState state) {
  search.incumbent.reset();

  set_dispersion(problem, state, final_weighing(problem, state.dispersion));
  state.variational = true;
  state.row_priors.shape = state.column_priors.shape = Matrix(1, state.rank(), 1.0);
  search.saturated = saturated_likelihood(problem, state.dispersion);
  // The first step turns the points into posteriors.
  begin(problem, search, CountPhase::final, step(problem, state, 0.0).next,
        problem.options.max_iter);
}

// If nearly all components were needed, there may be more to find.
bool must_widen(const CountProblem& problem, const CountSearch& search, const CountState& state) {
  return learned_in(problem, state) + kSpare > search.widest && search.widest < most_width(problem);
}

// A wider search starts afresh, because components that are added to a settled fit wither.
void grow_or_finish(const CountProblem& problem, CountSearch& search, const CountState& state) {
  if (!must_widen(problem, search, state)) return begin_final(problem, search, state);
  search.widest = std::min(2 * search.widest, most_width(problem));
  search.rounds = 0;
  search.incumbent.reset();
  const std::uint64_t seed = search.seed + (static_cast<std::uint64_t>(search.widest) << 32);
  begin(problem, search, CountPhase::settle, first_state(problem, search.widest, seed),
        kSettleSteps);
}

// The mean of the cell that holds a typical count.
double typical_level(const CountProblem& problem) {
  return dot(problem.model.shares, problem.model.levels);
}

// A trial ends before its fit is within 0.3% of every cell. Huge counts have less noise than that,
// and a spare component would be kept for mending the rest.
double least_dispersion(const CountProblem& problem) {
  constexpr double kUnfinished = 1e-5;
  return kUnfinished * typical_level(problem) > kSettledWeights ? kUnfinished : 0.0;
}

// Whether that cell would be weighed much as before.
bool is_settled(const CountProblem& problem, double before, double after) {
  const double level = typical_level(problem);
  return std::abs(std::log((1 + after * level) / (1 + before * level))) < kSettledWeights;
}

void try_fewer(const CountProblem& problem, CountSearch& search, const CountState& state,
               const Inspection& found) {
  if (learned_in(problem, state) == 0 || state.rank() == 1)
    return begin_final(problem, search, state);
  search.incumbent = state;
  search.rounds = 0;
  begin(problem, search, CountPhase::trial, shrunk(problem, state, found), kTrialSteps);
}

// Settles again if the dispersion has moved, and otherwise goes on to a lower rank or to the end.
void after_settling(const CountProblem& problem, CountSearch& search, CountState state,
                    Inspection found) {
  const bool fixed = problem.options.n_components.has_value();
  double dispersion = dispersion_of(problem, found, state.dispersion);
  if (fixed) dispersion = final_weighing(problem, dispersion);
  const bool settled = is_settled(problem, state.dispersion, dispersion) &&
                       (fixed || search.ascent.converged || search.rounds > 0);
  if (!settled && ++search.rounds < kMostRounds) {
    set_dispersion(problem, state, dispersion);
    return begin(problem, search, CountPhase::settle, state, fixed ? kSettleSteps : kTrialSteps);
  }
  const Index surplus = learned_in(problem, state) - most_learned(problem);
  if (surplus > 0) {
    return begin(problem, search, CountPhase::settle, shrunk(problem, state, found),
                 fixed || surplus > 1 ? kMergeSteps : kTrialSteps);
  }
  if (fixed) return begin_final(problem, search, state);
  try_fewer(problem, search, state, found);
}

// By Akaike's criterion a component must gain a nat for each effective parameter. The best
// component of pure noise gains about that, give or take half the root of it. It gains up to a
// third more where the prior holds most of it, as it has then chosen its rows and columns among
// many. The floor and the surcharge cover that: see docs/counts.md.
bool is_needed(const CountProblem& problem, const Inspection& with, const Inspection& without,
               double dispersion) {
  constexpr double kLeastShare = 0.25, kSurcharge = 0.45;
  const Profile& data = problem.data;
  const auto lines = static_cast<double>(data.shape.rows + data.shape.columns -
                                         data.summary.empty_rows - data.summary.empty_columns);
  const double cost = std::max(with.parameters - without.parameters, kLeastShare * lines);
  const double gain = without.loss - with.loss;
  // A dispersion of a few per cent in large counts is more often many weak components than noise,
  // and the final factors will not be weighed by it. A doubtful component is then kept.
  if (final_weighing(problem, dispersion) == 0 && dispersion > least_dispersion(problem) &&
      dispersion * typical_level(problem) > 1)
    return gain > cost;
  return gain > cost * (1 + kSurcharge * std::max(1 - cost / lines, 0.0)) + std::sqrt(cost);
}

void after_trial(const CountProblem& problem, CountSearch& search, CountState state,
                 Inspection found) {
  // A component that fits noise makes the dispersion look smaller, and so its own gain larger. Both
  // fits are therefore judged by the dispersion that is left without it.
  const double dispersion =
      std::max(dispersion_of(problem, found, state.dispersion), least_dispersion(problem));
  if (dispersion != state.dispersion) {
    set_dispersion(problem, state, dispersion);
    found = inspect(problem, state);
  }
  CountState larger = *search.incumbent;
  set_dispersion(problem, larger, dispersion);
  const Inspection of_larger = inspect(problem, larger);
  if (!is_needed(problem, of_larger, found, dispersion))
    return try_fewer(problem, search, state, found);
  // A trial that would draw level at its present pace gets more time.
  Ascent& ascent = search.ascent;
  if (!ascent.converged && ascent.steps() < problem.options.max_iter &&
      recent_gain(ascent) / kWindow * kPatience > found.loss - of_larger.loss) {
    ascent.most_steps = std::min(ascent.steps() + kTrialSteps, problem.options.max_iter);
    return;
  }
  larger = *search.incumbent;
  if (++search.rounds > 1 || learned_in(problem, larger) == 1 ||
      must_widen(problem, search, larger))
    return grow_or_finish(problem, search, larger);
  begin(problem, search, CountPhase::trial, shrunk(problem, larger, of_larger, true), kTrialSteps);
}

void after_ascent(const CountProblem& problem, CountSearch& search, bool hurry) {
  if (search.phase == CountPhase::final) {
    search.phase = CountPhase::done;
    search.ascent.state = *search.ascent.best;
    return;
  }
  CountState state = *search.ascent.best;
  while (hurry && learned_in(problem, state) > most_learned(problem))
    state = shrunk(problem, state, inspect(problem, state));
  if (hurry) return begin_final(problem, search, state);

  (search.phase == CountPhase::settle ? after_settling : after_trial)(problem, search, state,
                                                                      inspect(problem, state));
}

}  // namespace

CountSearch begin_search(const CountProblem& problem, std::uint32_t seed) {
  CountSearch search;
  search.seed = seed;
  search.widest = most_width(problem);
  if (!problem.options.n_components) search.widest = std::min(search.widest, kFirstWidth);
  begin(problem, search, CountPhase::settle, first_state(problem, search.widest, seed),
        kSettleSteps);
  return search;
}

void advance(const CountProblem& problem, CountSearch& search, bool hurry) {
  const bool has_result = search.ascent.best.has_value();
  if (has_result && (hurry || search.ascent.finished()))
    return after_ascent(problem, search, hurry);
  climb(problem, search.ascent);
  search.start_steps += search.phase != CountPhase::final;
}

}  // namespace bayesmf::detail
