#include "methods/gamma/method.hpp"

#include <algorithm>
#include <cmath>

#include "methods/gamma/dispersion.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The gain of a step. Momentum makes single gains uneven, so it is the mean of the last five.
double recent_gain(const std::vector<double>& bounds) {
  constexpr std::size_t kWindow = 5;
  if (bounds.size() <= kWindow) return kInfinity;
  const auto [least, most] = std::minmax_element(bounds.end() - kWindow - 1, bounds.end());
  return (*most - *least) / kWindow;
}

// Whether a typical count would be weighed much as before: within a tenth.
bool weigh_alike(const CountProblem& problem, const Dispersions& one, const Dispersions& other) {
  double change = 0.0;
  for (Index j = 0; j < one.columns.size(); ++j) {
    const double level = problem.model.levels[j];
    change += problem.model.shares[j] *
              std::log((1 + one.columns[j] * level) / (1 + other.columns[j] * level));
  }
  return std::abs(change) < 0.1;
}

// How many cells the search learns the dispersions from. One takes ten times as long as in a sweep.
double cells_for_noise(const CountProblem& problem) {
  return std::max(problem.data.nonzero / 10, 1e5);
}

// Where cells of gross misfit are weighed by a dispersion, each step can move scale from one factor
// to the other. This moves it back before it overflows.
CountState balanced(const CountProblem& problem, const CountState& state) {
  constexpr double kMostDrift = 1e6;
  const Matrix& scales = state.column_priors.mean;
  if (std::none_of(scales.data() + problem.n_known(), scales.row(1),
                   [](double scale) { return std::max(scale, 1 / scale) > kMostDrift; }))
    return state;
  CountState next =
      rearranged(problem, state, state.columns.mean, identity(state.rank()), all_of(state.rank()));
  next.bounds = state.bounds, next.rounds = state.rounds;
  return next;
}

}  // namespace

Iteration<CountState> GammaMethod::step(const CountState& state) const {
  auto [bound, next] = swept(problem, state);
  next.streak = !state.bounds.empty() && bound < state.bounds.back() ? 0 : state.streak + 1;
  next.bounds.push_back(bound);
  const double gain = recent_gain(next.bounds);
  const bool finite = std::isfinite(bound);
  if (!searches) return {{state, bound}, next, next, gain < tolerance() * cells(), true, finite};

  // The search decides by about a nat for each row and column, so a small share of that is enough.
  // It learns the noise anew after each round of steps, until both have settled.
  constexpr Index kStepsInRound = 40, kMostRounds = 5;
  const bool settled = gain < std::min(0.01 * problem.lines(), problem.options.tol * cells() / 2);
  const auto steps = static_cast<Index>(next.bounds.size());
  if (!state.assessment && finite &&
      (settled || steps >= std::min(kStepsInRound, problem.options.max_iter))) {
    next = assessed(problem, next);
    const bool done = settled && weigh_alike(problem, state.weights, next.weights) &&
                      std::abs(next.n_wild - state.n_wild) <= state.n_wild / 2;
    if (!done && ++next.rounds * steps < problem.options.max_iter && next.rounds < kMostRounds)
      next.assessment.reset(), next.bounds.clear();
  }
  if (!next.assessment) next = balanced(problem, next);
  return {{state, bound}, next, next, state.assessment.has_value(), true, finite};
}

CountState assessed(const CountProblem& problem, CountState state) {
  const Inspection found = inspect(problem, state, state.weights);
  state.assessment = {dispersions_of(problem, state, found, cells_for_noise(problem)),
                      found.score_totals, found.row_gram};
  // The counts of a component that is still lacking look wild, so the search leaves out none unless
  // some have taken components.
  if (state.restarts > 0 || state.n_wild > 0)
    screen(problem, state, state.assessment->dispersions, found.columns.covariance);
  state.weights = weights_for(problem, state.assessment->dispersions, state.weights);
  return state;
}

CountState first_posteriors(const CountProblem& problem, const CountState& points) {
  CountState state = without_surplus(problem, points);
  // A wild count has drawn its column toward itself, so a second screen follows a few sweeps.
  for (Index round = 0; round < 2 && problem.screens && (round == 0 || state.n_wild > 0); ++round) {
    for (Index s = 0; s < (round == 0 ? 1 : 5); ++s) state = swept(problem, state).next;
    const Inspection found = inspect(problem, state, state.weights);
    screen(problem, state, dispersions_of(problem, state, found, cells_for_noise(problem)),
           found.columns.covariance);
  }
  state = pared_to_markers(problem, state);
  state.variational = true;
  state.row_priors.shape = state.row_priors.most_shape;
  state.column_priors.shape = state.column_priors.most_shape;
  state.saturated = problem.executor->run(SurveyCounts{state.weights.columns}).saturated;
  state.bounds.clear();
  state.streak = 0;
  return swept(problem, state).next;
}

}  // namespace bayesmf::detail
