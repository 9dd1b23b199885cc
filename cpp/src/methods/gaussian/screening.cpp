#include "methods/gaussian/screening.hpp"

#include <algorithm>
#include <cmath>

#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "passes/screen.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

void screen_with(const Problem& problem, ScreenLimits limits, State& state) {
  Likelihood& likelihood = state.likelihood;
  const Profile& data = problem.data;
  const Sweep sweep = sweep_from(problem, state);
  Answer<ScreenSums> found = problem.executor->run(ScreenCells{sweep, sweep.prior, limits});
  // If most of a column seems wild, it is the fit that is wrong there, and it needs those cells. So
  // that column's limit is raised until it has half of them back.
  limits.slack = limits.slack.clone();
  for (const double times : {8.0, 512.0, 1e100}) {
    bool spares = false;
    for (Index j = 0; j < data.shape.columns; ++j) {
      if (2 * found.n_left_out[j] > data.n_observed[j] + 2)
        limits.slack[j] += times * limits.deviation, spares = true;
    }
    if (!spares) break;
    found = problem.executor->run(ScreenCells{sweep, sweep.prior, limits});
  }
  state.rows = found.rows;
  state.row_map = {};
  Screening& screening = likelihood.screening;
  screening.n_left_out = found.n_left_out;
  screening.deviations = {};
  screening.kept_energy = found.kept_energy.clone();
  for (Index j = 0; j < data.shape.columns; ++j)
    screening.kept_energy[j] /= square(likelihood.scales.weight(j));
  screening.bound = left_out_bound(found.n_left_out, limits.deviation, likelihood.scales.weights);
  if (!likelihood.scales.weights.empty())
    recount_columns(likelihood.scales, likelihood.kept(data.n_observed));

  // A cell that is moved onto the fit still counts in its row's covariance. That matters where a
  // cell has much leverage, and there the rows are short enough for exact weights to be cheap.
  constexpr double kMostLeverage = 0.25;
  // Nor would a column's loadings ever move if many of its cells only repeated the fit.
  constexpr double kMostOfColumn = 0.1;
  const double most =
      *std::max_element(found.n_left_out.data(), found.n_left_out.data() + data.shape.columns);
  const bool skips_zeros = data.shape.implicit_zeros && 4 * data.nonzero < data.observed;
  if (likelihood.uniform() && !skips_zeros && sum(found.n_left_out) > 0 &&
      (state.order() > kMostLeverage * data.shape.columns ||
       most > kMostOfColumn * data.shape.rows))
    likelihood.weighting = Weighting::masked;
}

// A factor that has followed the left-out cells of one column, or of one row, predicts nothing: it
// only makes room for them. Returns whether there was one.
bool drop_lone_factors(const Problem& problem, State& state) {
  constexpr double kLone = 0.97;  // of a side's sum of squares
  constexpr Index kMostRows = 5000;
  Random random(0, 7);
  const Fetch sample{state.row_source(),
                     stratified(state.n_rows, std::min(state.n_rows, kMostRows), random)};
  const Matrix scores = problem.executor->run(sample).mean;
  const auto is_lone = [&](Index k) {
    return largest_share(scores, state.row_sums, k) > kLone ||
           largest_share(state.columns.mean, state.column_sums, k) > kLone;
  };
  return drop_factors(state, is_lone, problem.threads);
}

}  // namespace

double largest_share(const Matrix& means, const FactorSums& sums, Index k) {
  double largest = 0.0;
  for (Index i = 0; i < means.rows(); ++i) largest = std::max(largest, square(means(i, k)));
  return largest > 0 ? largest / sums.means(k, k) : 0.0;
}

Matrix screen_deviations(const Likelihood& likelihood) {
  return scaled(inverses(likelihood.gains()), likelihood.screen_limits().deviation);
}

void screen(const Problem& problem, State& state) {
  if (!state.likelihood.screening.on) return;
  screen_with(problem, state.likelihood.screen_limits(), state);
  state.likelihood.screening.deviations = screen_deviations(state.likelihood);
}

void screen_first(const Problem& problem, State& state) {
  if (!state.likelihood.screening.on) return;
  const Profile& data = problem.data;
  ScreenLimits limits = state.likelihood.screen_limits();
  // Beyond its spread, a column's own heavy tail is mostly what the rest of the row predicts. With
  // one spread here, ten real tables were filled 1% worse.
  constexpr double kSpreads = 2.0;
  limits.deviation = 1.0;
  // What known components leave of a row may be far beyond its columns' spreads.
  if (state.coordinates.n_known() > 0) limits.most_row_factor = 1e30;
  limits.slack = data.tie_slack.clone();
  for (Index j = 0; j < data.shape.columns; ++j)
    limits.slack[j] =
        std::sqrt(square(limits.slack[j]) + std::max(square(kSpreads * data.spreads[j]) - 1, 0.0));
  screen_with(problem, limits, state);
}

void offer_left_out_cells(const Problem& problem, State& state) {
  // The pull doubles each time on cells that the factors follow. It takes a few sweeps for those to
  // stand out from the lone ones, and then it goes on until they are reached.
  constexpr int kFewestSweeps = 4, kMostSweeps = 28;
  if (sum(state.likelihood.screening.n_left_out) == 0) return;
  const bool learns = state.likelihood.learns;
  state.likelihood.screening.pull = 1.0;
  state.likelihood.learns = false;
  double pulled = 0.0;
  int steady = 0;  // sweeps: one alone may be the turn from rising to falling
  for (int sweep = 1; sweep <= kMostSweeps; ++sweep) {
    const Step step = take_step(problem, state);
    state = step.next;
    // Where that happens, the cells would be pulled on without end.
    if (step.pulled_squares > pulled && drop_lone_factors(problem, state)) {
      state.likelihood.screening.pull = 0.0;
      state = take_step(problem, state).next;
      state.likelihood.screening.pull = 1.0;
    }
    steady = std::abs(step.pulled_squares - pulled) <= 0.05 * pulled ? steady + 1 : 0;
    if (sweep >= kFewestSweeps && steady >= 2) break;
    pulled = step.pulled_squares;
  }
  state.likelihood.screening.pull = 0.0;
  state.likelihood.learns = learns;
  screen(problem, state);
}

}  // namespace bayesmf::detail
