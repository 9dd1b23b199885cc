#include "methods/gaussian/start/structured.hpp"

#include "methods/gaussian/method.hpp"
#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/step.hpp"
#include "model/axes.hpp"
#include "model/rotation.hpp"
#include "priors/spike_slab.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kDirections = 8;  // that are probed in a view at once
// Over the edge of the noise's spectrum. At 1, a real study of five assays grew to 50 factors,
// which took several times as long and predicted little better.
constexpr double kMargin = 1.5;
constexpr double kRoughTolerance = 1e-3;  // the last stage settles fully

// A factor can fit a column with one or two carriers, such as a rare mutation, by giving those rows
// huge scores. That predicts nothing, and throws their fills in the other views far out of range.
bool is_rare(const Profile& data, Index column) {
  return data.n_nonzero[column] <= std::min(4.0, data.n_observed[column] / 10);
}

// A small view's own factors are lost in the noise of a large one, so each view's residuals are
// probed alone, and failing that, all together. Returns whether that found any.
bool add_factors_of_views(const Problem& problem, const Views& prior, State& state,
                          Random& random) {
  const Shape& shape = problem.data.shape;
  const Index full = std::min(shape.rows, shape.columns) - problem.coordinates.n_fixed() - 1;
  const State before = state;
  const auto add_from = [&](const std::vector<Index>& columns) {
    const Spectrum spectrum = probe(problem, before, kDirections, random, columns);
    grow(problem, state, spectrum, std::min(spectrum.clear_by(kMargin), full - state.rank));
  };
  for (Index view = 0; view < prior.n_views; ++view) {
    if (const auto columns = prior.columns_in(view); !columns.empty()) add_from(columns);
  }
  if (state.rank == before.rank) add_from({});
  if (state.rank == before.rank) return false;
  offer_left_out_cells(problem, state);
  return true;
}

// If there are too many factors, those stay that explain most of some view, whatever its size.
void keep_to_most_rank(const Problem& problem, const Views& prior, State& state) {
  if (state.rank <= problem.most_rank) return;
  const Matrix shares = prior.explained_variance(state);
  const auto best = [&](Index k) {
    return *std::max_element(shares.row(k), shares.row(k) + shares.columns());
  };
  std::vector<Index> kept = all_of(state.rank);
  std::stable_sort(kept.begin(), kept.end(), [&](Index a, Index b) { return best(a) > best(b); });
  kept.resize(problem.most_rank);
  keep_factors(state, kept, problem.threads);
}

}  // namespace

State structured_start(Problem problem, const RobustOptions& options, State state,
                       Monitor& monitor) {
  if (options.views.empty() && !options.sparse) return state;
  problem.tol = std::max(problem.tol, kRoughTolerance);
  const auto settle = [&] {
    state = converged(problem, state, options.max_iter, options.seed, monitor);
  };
  const Index most_rank = problem.most_rank;
  const bool has_views =
      std::any_of(options.views.begin(), options.views.end(), [](Index view) { return view > 0; });
  if (has_views) problem.most_rank = state.rank;  // it grows below, view by view
  settle();
  problem.most_rank = most_rank;
  // Both priors need full covariances.
  state.row_prior.own().form.descends = state.column_prior.own().form.descends = false;
  if (state.columns.form != Covariance::full) {
    state.columns = means_of(state.columns);
    state = take_step(problem, state).next;
  }
  state.columns = with_covariance(state.columns, Covariance::full, false);

  SpikeSlab sparse;
  Views& views = sparse;
  views.hyperprior = problem.factor_prior;
  views.views = options.views;
  views.views.resize(problem.data.shape.columns);
  views.n_views = 1 + *std::max_element(views.views.begin(), views.views.end());
  for (Index j = 0; j < problem.data.shape.columns; ++j)
    views.muted.push_back(has_views && is_rare(problem.data, j));
  if (has_views) {
    ViewScores scores;
    scores.form = state.row_prior->form, scores.hyperprior = problem.factor_prior;
    state.row_prior = scores;
    state.column_prior = Views(views);
    rotate(state, problem.threads);  // before any view is switched off, which holds the axes
    Random random(options.seed, 2000);
    for (Index rank = -1; state.rank > rank && rank < most_rank && !monitor.stopped();) {
      rank = state.rank;
      if (add_factors_of_views(problem, views, state, random)) settle();
    }
    keep_to_most_rank(problem, views, state);
  }
  state.column_prior = options.sparse ? AnyPrior(sparse) : Views(views);
  if (options.sparse && state.rank > 0) turn(state, sparse.first_axes(state), problem.threads);
  return take_step(problem, state).next;
}

State with_uncharged_scores(const Problem& problem, State state) {
  if (!is_charged(state)) return state;
  state.row_prior = Ard(state.row_prior->form, problem.factor_prior);
  // Each step leaves only the missing share of the gap in the scores' learned variance.
  constexpr int kSteps = 3;
  for (int step = 0; step < kSteps; ++step) state = take_step(problem, state).cautious;
  return state;
}

}  // namespace bayesmf::detail
