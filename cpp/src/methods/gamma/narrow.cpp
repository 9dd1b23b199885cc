#include "methods/gamma/narrow.hpp"

#include <algorithm>

#include "methods/gamma/dispersion.hpp"
#include "methods/gamma/method.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The squares of a component's loadings, or those over the columns' shares, as in chi-square.
Matrix squared_loadings(const CountProblem& problem, const CountState& state, Index k,
                        bool over_shares) {
  Matrix squares(1, state.columns.mean.rows());
  for (Index j = 0; j < squares.size(); ++j)
    squares[j] = square(state.columns.mean(j, k)) / (over_shares ? problem.model.shares[j] : 1.0);
  return squares;
}

double peaks_among(const Matrix& squares) { return square(sum(squares)) / dot(squares, squares); }

// Empties these components. They may have held the ordinary counts of some columns, so the others
// get this much of each column's share.
void empty(const CountProblem& problem, CountState& state, const std::vector<Index>& emptied,
           const Matrix& handed_over) {
  const Matrix &totals = state.assessment->score_totals, &shares = problem.model.shares;
  Matrix components = transposed(state.columns.mean);
  for (Index k = problem.n_known(); k < state.rank(); ++k) {
    Matrix own = components.slice(k, k + 1);
    const double total = sum(own);
    const bool goes = std::count(emptied.begin(), emptied.end(), k) > 0;
    for (Index j = 0; j < shares.size(); ++j)
      own[j] = goes ? shares[j] / totals(0, k) : own[j] + total * shares[j] * handed_over[j];
  }
  state.columns.mean = transposed(components);
}

// That leaves a rough fit, so each mean is taken to be uncertain by a half.
void screen_roughly(const CountProblem& problem, CountState& state, const Dispersions& noise) {
  Matrix variances = scaled(state.columns.mean, 0.5);
  for (Index c = 0; c < variances.size(); ++c) variances[c] *= variances[c];
  screen(problem, state, noise, variances);
}

// The state without a component. The column that it rests on, if any, is taken to be noisy.
CountState without(const CountProblem& problem, CountState state, Index k, Index column) {
  constexpr double kMostWildRows = 10;  // more peaks in one column are its noise
  const Matrix own = columns_of(state.columns.mean, k, 1);
  empty(problem, state, {k},
        scaled(own, 0.5 / *std::max_element(own.data(), own.data() + own.size())));
  Dispersions noise = without_misfit(problem, state.assessment->dispersions, 0.0);
  if (column >= 0) {
    noise = with_noisy_column(problem, noise, column, 1.0);
    state.weights = with_noisy_column(problem, state.weights, column, 1.0);
  }
  if (problem.screens &&
      (state.n_wild > 0 || peaks_of(state.assessment->score_totals, k) < kMostWildRows))
    screen_roughly(problem, state, noise);
  std::vector<Index> kept = all_of(state.rank());
  kept.erase(kept.begin() + k);
  const Matrix chosen = selection(state.rank(), kept);
  return rearranged(problem, state, product(state.columns.mean, chosen, problem.threads), chosen,
                    kept);
}

// The shape of a rare component's scores, lowered until the rows that lack it take no more than a
// hundredth of the counts of those that have it, as the dispersions weigh them.
double shape_under_weights(const CountProblem& problem, const CountState& state, Index k) {
  constexpr double kMostTaken = 0.01;  // in effect a few times that, since noise widens the share
  // That shape is (10 s)^2 for a share s of the rows, and all is affordable from a tenth on.
  const double shape = state.row_priors.most_shape[k], share = std::sqrt(shape) / 10;
  if (share >= 0.1) return shape;
  const double score = state.row_priors.mean[k] * problem.model.mean_depth / share;
  double counts = 0.0;
  for (Index j = 0; j < state.columns.mean.rows(); ++j) {
    const double mean = score * state.columns.mean(j, k);
    counts += mean / (1 + state.weights.columns[j] * mean);
  }
  return std::clamp(kMostTaken * share * counts / (1 - 10 * share), shape / 10, shape);
}

}  // namespace

CountState pared_to_markers(const CountProblem& problem, const CountState& state) {
  constexpr double kFaint = 0.1;  // of the peaks, for loadings over their columns' shares
  constexpr double kKept = 0.02;
  if (state.weights.typical == 0) return state;
  Matrix means = state.columns.mean.clone(), of_rows = identity(state.rank());
  const Matrix& shares = problem.model.shares;
  for (Index k = problem.n_known(); k < state.rank(); ++k) {
    if (state.row_priors.most_shape[k] == 1) continue;
    double squares = 0.0, total = 0.0, handed_over = 0.0;
    for (Index j = 0; j < means.rows(); ++j)
      total += means(j, k), squares += square(means(j, k)) / shares[j];
    for (Index j = 0; j < means.rows(); ++j) {
      if (means(j, k) / shares[j] >= kFaint * squares / total) continue;
      handed_over += (1 - kKept) * means(j, k);
      means(j, k) *= kKept;
    }
    for (Index l = 0; l < state.rank(); ++l) {
      if (l != k) of_rows(k, l) = handed_over * state.row_priors.mean[l];
    }
  }
  CountState pared = rearranged(problem, state, means, of_rows, all_of(state.rank()));
  for (Index k = problem.n_known(); k < state.rank(); ++k)
    pared.row_priors.most_shape[k] = shape_under_weights(problem, pared, k);
  return pared;
}

std::optional<CountState> RestartWithoutWildCounts::propose(const CountProblem& problem,
                                                            const CountState& state,
                                                            const Occasion& now) {
  // A component is lone if each factor has one or two peaks, and those hold a good part of its
  // scores. A restart has no trial and can lose rare types, so a few are left to the next move.
  constexpr double kFewestPeaks = 2.5, kMostRows = 50;
  constexpr Index kMostRestarts = 5;
  constexpr std::size_t kFewestLone = 4;
  if (!problem.screens || state.variational || state.restarts == kMostRestarts ||
      problem.data.observed < 3 * problem.lines())
    return std::nullopt;
  const Matrix& totals = state.assessment->score_totals;
  std::vector<Index> lone;
  for (Index k = problem.n_known(); k < state.rank(); ++k) {
    const double columns = peaks_among(squared_loadings(problem, state, k, false));
    if (std::max(peaks_of(totals, k), columns) < kFewestPeaks && span_of(totals, k) < kMostRows)
      lone.push_back(k);
  }
  if (lone.size() < kFewestLone) return std::nullopt;
  CountState blunted = state;
  empty(problem, blunted, lone, Matrix(1, problem.model.shares.size(), 0.5));
  screen_roughly(problem, blunted, without_misfit(problem, state.assessment->dispersions, 0.0));
  if (blunted.n_wild == 0) return std::nullopt;
  ++blunted.restarts;
  return random_start(problem, state.width, now.seed, blunted);
}

std::optional<CountState> DropNarrowComponent::propose(const CountProblem& problem,
                                                       const CountState& state, const Occasion&) {
  // A component is narrow if a factor has one peak, or up to three once counts have proved wild.
  // Those that are estimated to lose little are left to DropComponents.
  constexpr double kOnePeak = 1.5, kFewPeaks = 3, kLeastLoss = 3;
  if (const Index now = search_of(problem, state); search != now) search = now, tried.clear();
  // The removal of the last surplus component would get no trial.
  const Index surplus = state.rank() - problem.n_known() - problem.most_learned;
  if (state.variational || state.rank() < 2 || surplus == 1 ||
      (problem.options.n_components && surplus <= 0) || problem.data.observed < 3 * problem.lines())
    return std::nullopt;
  const bool wild = state.restarts > 0;
  // Poisson factors of overdispersed counts are meant to follow the large ones, and while the
  // search is too narrow a component holds more than its column.
  const bool weighs_noise =
      (state.weights.typical > 0 || state.assessment->dispersions.typical == 0) &&
      (problem.options.n_components || !must_widen(problem, state));
  for (Index k = problem.n_known(); k < state.rank(); ++k) {
    const Matrix squares = squared_loadings(problem, state, k, true);
    const Index top = std::max_element(squares.data(), squares.row(1)) - squares.data();
    const double rows = peaks_of(state.assessment->score_totals, k), columns = peaks_among(squares);
    rests_on_column = columns < kOnePeak && !problem.options.dispersion;
    const bool of_wild_counts =
        problem.screens && (wild ? std::min(rows, columns) < kFewPeaks
                                 : rows < kOnePeak || (rows < kFewPeaks && columns < kOnePeak));
    if (!(of_wild_counts || (rests_on_column && weighs_noise)) ||
        std::count(tried.begin(), tried.end(), top) > 0 ||
        estimated_loss(problem, state, k) < (wild ? 1 : kLeastLoss) * problem.lines())
      continue;
    tried.push_back(top);
    return without(problem, state, k, rests_on_column ? top : -1);
  }
  return std::nullopt;
}

// What a component gains in the column that it rests on does not count.
Verdict DropNarrowComponent::judge(const GammaMethod& method, const Evaluated<CountState>& now,
                                   const Evaluated<CountState>& best, double) {
  if (!are_spare(method.problem, best.state, now.state, rests_on_column ? tried.back() : -1))
    return Verdict::reject;
  tried.pop_back();
  return Verdict::keep;
}

}  // namespace bayesmf::detail
