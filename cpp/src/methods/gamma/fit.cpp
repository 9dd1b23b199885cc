#include "methods/gamma/fit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "methods/gamma/dispersion.hpp"
#include "methods/gamma/search.hpp"
#include "model/checks.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {

// The starts, and the one that is under way.
struct CountStarts {
  Fingerprint data;
  Index attempt = 0;
  std::optional<CountSearch> search, best;
};
BAYESMF_RECORD(CountStarts, s.data, s.attempt, s.search, s.best)

namespace {

template <class Value, class T>
OwnedMatrix sparse_copy(const DenseView<T>& X, Index stored) {
  struct Storage {
    std::vector<Value> values;
    std::vector<std::int32_t> indices;
    std::vector<Index> offsets;
  };
  const auto copy = std::make_shared<Storage>();
  copy->values.resize(stored + 1), copy->indices.resize(stored + 1), copy->offsets = {0};
  for (Index i = 0, next = 0; i < X.rows; ++i) {
    for (Index j = 0; j < X.columns; ++j) {
      const T x = X.values[i * X.columns + j];
      copy->values[next] = static_cast<Value>(x);
      copy->indices[next] = static_cast<std::int32_t>(j);
      next += x != 0;
    }
    copy->offsets.push_back(next);
  }
  return {SparseView<Value>{copy->values.data(), copy->indices.data(), copy->offsets.data(), X.rows,
                            X.columns},
          copy};
}

// A pass has to find the counts among a dense matrix's zeros. If at least half are zeros, a sparse
// copy does that once, and is no larger than the matrix.
template <class T>
OwnedMatrix without_zeros(const DenseView<T>& X) {
  Index stored = 0, inexact = 0;
  for (Index c = 0; c < X.rows * X.columns; ++c) {
    stored += X.values[c] != 0;
    inexact += static_cast<float>(X.values[c]) != X.values[c];
  }
  if (2 * stored > X.rows * X.columns) return {X, nullptr};
  return inexact > 0 ? sparse_copy<T>(X, stored) : sparse_copy<float>(X, stored);
}

template <class T>
OwnedMatrix without_zeros(const SparseView<T>& X) {
  return {X, nullptr};
}

double bound_of(const CountSearch& search) {
  return search.ascent.bounds.back() + search.saturated;
}

CountSearch best_search(const CountProblem& problem, const Callbacks& callbacks,
                        const Checkpoints& checkpoints) {
  const Profile& data = problem.data;
  CountStarts starts{Fingerprint::of(data), 0, {}, {}};
  if (checkpoints.resume) {
    starts = from_record<CountStarts>(*checkpoints.resume);
    starts.data.require_same(data);
  }
  bool stopped = false;
  for (; starts.attempt < problem.options.n_init && !stopped; ++starts.attempt) {
    const auto seed = problem.options.seed + static_cast<std::uint32_t>(starts.attempt);
    if (!starts.search) starts.search = begin_search(problem, seed);
    CountSearch& search = *starts.search;
    while (search.phase != CountPhase::done) {
      if (!stopped && checkpoints.due && checkpoints.due()) checkpoints.save(to_record(starts));
      advance(problem, search, stopped);
      const Ascent& ascent = search.ascent;
      if (stopped || !callbacks.progress || !ascent.best || search.phase == CountPhase::done)
        continue;
      stopped = callbacks.progress(
          search.phase == CountPhase::final
              ? Progress{"fit", ascent.steps(), ascent.state.rank(), bound_of(search)}
              : Progress{"start", search.start_steps, ascent.state.rank(), kNaN});
    }
    if (!starts.best || bound_of(search) > bound_of(*starts.best)) starts.best = search;
    starts.search.reset();
  }
  return *starts.best;
}

// For the caller's eyes: the noise of a cell of the mean count.
Noise typical_noise(const CountProblem& problem, double dispersion) {
  const Shape& shape = problem.data.shape;
  const double mean = problem.model.mean_depth / shape.columns;
  NoiseComponent typical;
  typical.deviation = std::sqrt(mean + dispersion * square(mean));
  return {NoiseFamily::gaussian,
          {typical},
          Matrix(1, shape.columns, 1.0),
          {},
          Matrix(1, shape.rows, 1.0)};
}

// The known components, and then the others by their counts. An automatic rank leaves out any that
// the variational updates have emptied.
std::vector<Index> arranged(const CountProblem& problem, const Matrix& counts) {
  constexpr double kFewestCounts = 3;
  std::vector<Index> order(counts.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin() + problem.n_known(), order.end(),
                   [&](Index a, Index b) { return counts[a] > counts[b]; });
  const auto fewest = static_cast<std::size_t>(std::max<Index>(problem.n_known(), 1));
  while (!problem.options.n_components && order.size() > fewest &&
         counts[order.back()] < kFewestCounts)
    order.pop_back();
  return order;
}

Fitted result_of(const CountProblem& problem, const CountSearch& search) {
  CountState state = search.ascent.state;
  const double fitted_with = state.dispersion;
  Inspection found = inspect(problem, state);
  const double dispersion = dispersion_of(problem, found, fitted_with);
  const Matrix fitted_cellwise = state.cellwise;
  set_dispersion(problem, state, dispersion);
  if (dispersion != fitted_with) found = inspect(problem, state);

  // Learned components sum to 1, and known ones are as they were given.
  const Matrix counts = counts_of(state, found);
  const std::vector<Index> order = arranged(problem, counts);
  const Index rank = static_cast<Index>(order.size()), known = problem.n_known(),
              columns = problem.data.shape.columns;
  const Matrix& given = problem.options.known_components;
  // E[x^2] = m + (1 + d) m^2, and the m^2 is what the fit explains. Components share it as they do
  // the counts.
  const double squares = sum(problem.data.energy);
  const double explained =
      squares > problem.total ? (1 - problem.total / squares) / (1 + dispersion) : 0.0;
  Posterior posterior;
  Matrix of_columns(state.rank(), rank), of_rows(state.rank(), rank);
  for (Index k = 0; k < rank; ++k) {
    of_columns(order[k], k) =
        k < known ? sum(given.slice(k, k + 1)) : found.score_totals[order[k]] / counts[order[k]];
    of_rows(order[k], k) = 1 / of_columns(order[k], k);
    posterior.explained_variance_ratio.push_back(explained * counts[order[k]] / sum(counts));
  }
  posterior.n_components = rank;
  posterior.n_known = known;
  posterior.components = mapped(found.columns, of_columns, problem.threads);
  for (Index k = 0; k < known; ++k) {
    for (Index j = 0; j < columns; ++j) posterior.components.mean(j, k) = given(k, j);
  }

  CountModel& model = posterior.counts.emplace(model_of(problem, state));
  model.dispersion = dispersion;
  model.weight_dispersion = fitted_with;
  if (fitted_with > 0) model.cellwise = fitted_cellwise;
  model.geometric = product(model.geometric, of_columns, problem.threads);
  model.prior_mean = product(model.prior_mean, of_rows);
  model.prior_shape = product(model.prior_shape, selection(state.rank(), order));
  for (const double bound : search.ascent.bounds)
    posterior.lower_bounds.push_back(bound + search.saturated);
  posterior.converged = search.ascent.converged;
  posterior.data = problem.data.summary;
  posterior.nonnegative = true;
  posterior.noise = typical_noise(problem, dispersion);
  return {posterior, problem.executor->run(Store{{found.rows, of_rows}}).rows};
}

}  // namespace

Fitted fit_batch(Executor& executor, const CountOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints) {
  const CountProblem problem = count_problem(executor, options);
  return result_of(problem, best_search(problem, callbacks, checkpoints));
}

}  // namespace bayesmf::detail

namespace bayesmf {

CountPosterior fit(const MatrixView& X, const CountOptions& options, const Callbacks& callbacks) {
  using namespace detail;
  check(X);
  check(options, shape_of(X));
  const OwnedMatrix cells = std::visit([](const auto& view) { return without_zeros(view); }, X);
  LocalExecutor executor(cells.view, available_threads(options.threads), callbacks.poll);
  const Fitted fitted = fit_batch(executor, options, callbacks);
  CountPosterior result{fitted.posterior};
  result.scores = row_state(fitted.scores).factor;
  return result;
}

}  // namespace bayesmf
