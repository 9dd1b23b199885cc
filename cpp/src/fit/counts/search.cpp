#include "fit/counts/search.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "factors/gamma_posterior.hpp"
#include "fit/counts/dispersion.hpp"
#include "fit/counts/knob.hpp"
#include "fit/counts/rank.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kDefaultMostRank = 50;
constexpr Index kFirstWidth = 8;  // learned components; it doubles until some are spare
constexpr Index kSpare = 2;
// The steps of one ascent of the start. Few are needed where no decision rests on it.
#define kSettleSteps Index(KNOB("SS", 30))
#define kTrialSteps Index(KNOB("TS", 60))
#define kMergeSteps Index(KNOB("MS", 5))
// Momentum makes single gains uneven, so convergence is judged over this many steps.
constexpr Index kWindow = 5;
// A rank has settled when the weights change by less than this, or after this many ascents.
constexpr double kSettledWeights = 0.1;
constexpr Index kMostRounds = 4;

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
  return most == 0 ? 0 : std::min(most + Index(KNOB("SP", kSpare)), room(problem));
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

  const Index steps = ascent.steps();
  const double enough = kWindow * problem.options.tol * std::max(problem.data.nonzero, 1.0) *
                        (ascent.state.variational ? 1 : KNOB("ST", 1));
  ascent.converged =
      steps > kWindow && ascent.bounds.back() - ascent.bounds[steps - 1 - kWindow] < enough;
}

void begin_final(const CountProblem& problem, CountSearch& search, CountState state) {
  search.incumbent.reset();
  search.dispersion = state.dispersion;
  if (!problem.options.dispersion && state.dispersion < KNOB("MILD", 0.02))
    set_dispersion(problem, state, 0.0);
  state.variational = true;
  state.row_priors.shape = state.column_priors.shape = Matrix(1, state.rank(), 1.0);
  search.saturated = saturated_likelihood(problem, state.dispersion);
  // The first step turns the points into posteriors.
  begin(problem, search, CountPhase::final, step(problem, state, 0.0).next,
        problem.options.max_iter);
}

// The rank can go no lower. If nearly all components were needed there may be more to find.
void grow_or_finish(const CountProblem& problem, CountSearch& search, const CountState& state) {
  const Index learned = learned_in(problem, state);
  if (learned + kSpare <= search.widest || search.widest == most_width(problem))
    return begin_final(problem, search, state);
  search.widest = std::min(2 * search.widest, most_width(problem));
  search.rounds = 0;
  search.incumbent.reset();
  const std::uint64_t seed = search.seed + (static_cast<std::uint64_t>(search.widest) << 32);
  begin(problem, search, CountPhase::settle,
        grown(problem, state, problem.n_known() + search.widest, seed), kTrialSteps);
}

// Whether the cell that holds a typical count would be weighed much as before.
bool is_settled(const CountProblem& problem, double before, double after) {
  double level = 0.0;
  const CountModel& model = problem.model;
  for (Index j = 0; j < model.levels.size(); ++j) level += model.shares[j] * model.levels[j];
  return std::abs(std::log((1 + after * level) / (1 + before * level))) < kSettledWeights;
}

void after_settling(const CountProblem& problem, CountSearch& search, CountState state,
                    const Inspection& found) {
  const double dispersion = dispersion_of(problem, found, state.dispersion);
  const Index learned = learned_in(problem, state), most = most_learned(problem);
  const bool fixed = problem.options.n_components.has_value();
  if (KNOB("V", 0))
    std::printf("settle K %ld steps %ld/%ld d %.4f -> %.4f\n", state.rank(), search.ascent.steps(),
                search.start_steps, state.dispersion, dispersion);
  const bool settled = is_settled(problem, state.dispersion, dispersion) &&
                       (fixed || search.ascent.converged || search.rounds > 0);
  if (!settled && ++search.rounds < kMostRounds) {
    set_dispersion(problem, state, dispersion);
    if (!fixed || learned == most || search.rounds == 1)
      return begin(problem, search, CountPhase::settle, state, fixed ? kSettleSteps : kTrialSteps);
  }
  if (learned > most) {
    return begin(problem, search, CountPhase::settle, shrunk(problem, state, found.row_gram),
                 fixed || learned > most + 1 ? kMergeSteps : kTrialSteps);
  }
  if (fixed || learned == 0 || state.rank() == 1) return begin_final(problem, search, state);
  search.incumbent = Incumbent{state, found.loss, found.parameters};
  begin(problem, search, CountPhase::trial, shrunk(problem, state, found.row_gram), kTrialSteps);
}

// By Akaike's criterion a component must gain a nat for each effective parameter. The best
// component of pure noise gains nearly that, give or take half the root of it, so there is a
// margin. A component with few parameters has chosen its rows and columns among many, hence the
// floor.
bool is_needed(const CountProblem& problem, const Incumbent& with, const Inspection& without) {
  const Shape& shape = problem.data.shape;
  const double lines =
      static_cast<double>(shape.rows + shape.columns - problem.data.summary.empty_rows -
                          problem.data.summary.empty_columns);
  const double cost = std::max(with.parameters - without.parameters, lines * KNOB("FL", 0.25));
  if (KNOB("V", 0))
    std::printf("  trial K %ld gain %.1f dof %.1f cost %.1f\n", with.state.rank(),
                without.loss - with.loss, with.parameters - without.parameters, cost);
  return without.loss - with.loss > cost * KNOB("CO", 1) + KNOB("MA", 1) * std::sqrt(cost);
}

void after_ascent(const CountProblem& problem, CountSearch& search, bool hurry) {
  if (search.phase == CountPhase::final) {
    search.phase = CountPhase::done;
    search.ascent.state = *search.ascent.best;
    return;
  }
  CountState state = *search.ascent.best;
  search.ascent.best.reset();
  search.ascent.state = {};
  while (hurry && learned_in(problem, state) > most_learned(problem))
    state = shrunk(problem, state, inspect(problem, state).row_gram);
  if (hurry) return begin_final(problem, search, state);

  const Inspection found = inspect(problem, state);
  if (search.phase == CountPhase::trial) {
    if (is_needed(problem, *search.incumbent, found))
      return grow_or_finish(problem, search, CountState(search.incumbent->state));
    search.rounds = 1;
  }
  after_settling(problem, search, state, found);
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
