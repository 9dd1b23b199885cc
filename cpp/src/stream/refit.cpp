#include "stream/refit.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "methods/gaussian/fit.hpp"
#include "online/background.hpp"
#include "support/linalg.hpp"
#include "support/nonnegative_solver.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// These bound the time of a search for new factors. Later batches refine what it finds, and later
// searches find the rest.
constexpr Index kMostCells = 30'000, kFewestRows = 16, kMostIterations = 20;

template <class Options>
Posterior fit_rows(const MatrixView& X, const Options& options, const StreamCall& call) {
  LocalExecutor executor(X, options.threads, call.poll);
  const Fitted fitted = fit_batch(executor, options, {nullptr, call.poll});
  Posterior posterior = fitted.posterior;
  posterior.scores = row_state(fitted.scores).factor;
  return posterior;
}

Posterior first_fit(const MatrixView& X, bool screens, const StreamCall& call) {
  const StreamSettings& settings = call.options;
  BatchOptions common;
  static_cast<CommonOptions&>(common) = settings;
  common.noise = *settings.noise;
  common.scale = *settings.scale;
  common.screen = screens ? Screen::on : Screen::off;
  NmfOptions nonnegative;
  RobustOptions real;
  static_cast<BatchOptions&>(nonnegative) = static_cast<BatchOptions&>(real) = common;
  nonnegative.component_prior = settings.component_prior;
  nonnegative.score_prior = settings.score_prior;
  real.center = Center::features;
  real.outlier_grid = settings.outlier_grid;
  return settings.nonnegative ? fit_rows(X, nonnegative, call) : fit_rows(X, real, call);
}

// Outliers make it more than 1.
double usual_error(const Scored& scored, double noise_variance) {
  std::vector<double> errors;
  for (std::size_t i = 0; i < scored.errors.size(); ++i)
    errors.push_back(scored.errors[i] / scored.cells[i]);
  return std::max(median(errors) / noise_variance, 1.0);
}

// The largest eigenvalue of noise in so many rows.
double noise_edge(const RunningModel& m, Index rows) {
  return m.noise_variance() * square(std::sqrt(rows) + std::sqrt(m.columns()));
}

// The factors that stay as they are. A non-negative factor from a few rows is too narrow to hold
// the next ones. So one that only the held rows have is found anew, and so is one that has died.
std::vector<Index> settled_factors(const RunningModel& m, const StreamOptions& options) {
  if (!m.nonnegative) return all_of(m.rank());
  const State state = state_of(m, options);
  const std::vector<double> worth = state.row_prior->relevance(state, false);
  // The spare factors of a given rank never quite die. They live on a little of the others' level.
  const double least = options.n_components ? 2 * noise_edge(m, std::lround(m.total.rows)) : 0.0;
  std::vector<Index> settled;
  for (Index k = 0; k < m.rank(); ++k) {
    const bool lives =
        worth[k] >= 0 && state.row_sums.means(k, k) * state.column_sums.means(k, k) >= least;
    if (lives && m.of_held->scores.means(k, k) < (1 - 1e-6) * m.total.scores.means(k, k))
      settled.push_back(k);
  }
  return settled;
}

// Evenly spaced ones, with a bounded number of cells.
Matrix some_held_rows(const StreamMemory& m, const std::vector<Index>& among) {
  const Index size = static_cast<Index>(among.size()),
              count = std::min(size, std::max(kFewestRows, kMostCells / m.columns()));
  KeptRows some;
  for (Index c = 0; c < count; ++c) some.rows.push_back(m.held.rows[among[c * size / count]]);
  return working_rows(m, matrix_of(some, m.columns(), false).view);
}

// Factors of some rows, with a row of `scores` and of `loadings` for each.
struct NewFactors {
  Matrix scores, loadings;
  Index count() const { return loadings.rows(); }
};

// So many non-negative factors, which with the known ones make up these complete and clean rows.
// Each begins as the row that is fitted worst, so that they end no wider than they must.
NewFactors nonnegative_factors(const Matrix& rows, const Matrix& known, Index count) {
  Matrix fresh(0, rows.columns()), own, rest;
  for (Index step = 0; step < count + kMostIterations; ++step) {
    const Matrix all = stacked(known, fresh);
    const Matrix scores = nonnegative_least_squares(pack_symmetric(product_transposed(all, all)),
                                                    product_transposed(rows, all));
    own = columns_of(scores, known.rows(), fresh.rows());
    rest = rows.clone();
    if (step >= count) {
      add(rest, product(columns_of(scores, 0, known.rows()), known), -1.0);
      fresh = transposed(nonnegative_least_squares(pack_symmetric(inner_products(own, own)),
                                                   inner_products(rest, own)));
      continue;
    }
    add(rest, product(scores, all), -1.0);
    const Matrix errors = product_transposed(rest, rest);
    Index worst = 0;
    for (Index i = 1; i < rows.rows(); ++i) worst = errors(i, i) > errors(worst, worst) ? i : worst;
    fresh = stacked(fresh, rows.slice(worst, worst + 1));
    for (Index c = 0; c < fresh.size(); ++c) fresh[c] = std::max(fresh[c], 0.0);
  }
  return {transposed(own), fresh};
}

// For each column, 1 less its leverage among these factors' loadings.
std::vector<double> unexplained_shares(const Matrix& loadings) {
  std::vector<double> shares(loadings.columns(), 1.0);
  if (loadings.empty()) return shares;
  const Matrix solved = solve_positive(product_transposed(loadings, loadings), loadings);
  for (Index c = 0; c < solved.size(); ++c) shares[c % shares.size()] -= solved[c] * loadings[c];
  return shares;
}

// The directions that stand out of the noise even without the column that they lean on most. If
// that column has changed on its own, a factor would hide its faults for good.
NewFactors shared_factors(const NewFactors& found, const Matrix& known, double edge,
                          double least_share) {
  if (found.count() == 0) return found;
  const std::vector<double> before = unexplained_shares(known),
                            after = unexplained_shares(stacked(known, found.loadings));
  std::size_t freest = 0;
  for (std::size_t j = 1; j < after.size(); ++j)
    freest = after[j] * before[freest] < after[freest] * before[j] ? j : freest;
  Matrix old = known.clone(), fresh = found.loadings.clone();
  for (Matrix* loadings : {&old, &fresh}) {
    for (Index k = 0; k < loadings->rows(); ++k) (*loadings)(k, Index(freest)) = 0.0;
  }
  if (!old.empty()) {
    const Matrix shares =
        solve_positive(product_transposed(old, old), product_transposed(old, fresh));
    add(fresh, inner_products(shares, old), -1.0);
  }
  const Matrix gram = product_transposed(found.scores, found.scores), sizes = cholesky(gram);
  const Decomposition axes =
      symmetric_eigenvalues(congruence(sizes, product_transposed(fresh, fresh)));
  // The rows were held for fitting badly, so their noise passes the edge too.
  const double least = std::max(2 * edge, least_share * axes.values[0]);
  const Index count = std::count_if(axes.values.begin(), axes.values.end(),
                                    [&](double value) { return value > least; });
  if (count == found.count()) return found;
  if (count == 0) return {};
  const Matrix map = product(sizes, columns_of(axes.left, 0, count));
  return shared_factors({inner_products(solve_positive(gram, map), found.scores),
                         inner_products(map, found.loadings)},
                        known, edge, least_share);
}

// A real-valued fit beside the known components tells how many more there are, and cleans the rows.
NewFactors further_factors(const StreamMemory& m, const Matrix& rows, const Matrix& known,
                           Index most, const StreamCall& call) {
  RobustOptions options;
  options.threads = call.options.threads;
  options.seed = call.options.seed;
  options.max_components = std::min(most, rows.rows() / 2);
  options.max_iter = kMostIterations;
  options.noise = NoiseFamily::gaussian;
  options.scale = Scale::global;
  options.screen = m.screens ? Screen::on : Screen::off;
  options.known_components = known.empty() ? Matrix() : known;
  const Posterior fit = fit_rows(view_of(rows), options, call);
  const Index count = fit.n_components - known.rows();
  if (count == 0) return {};
  const Matrix &scores = fit.scores.mean, &loadings = fit.components.mean;
  // One that is a fifth as large as another may be only its error, and waits for a later search.
  // Non-negative factors need every direction at once, to span the rows' cone.
  const double least_share = m.nonnegative ? 0.0 : 0.04;
  const NewFactors found = shared_factors({transposed(columns_of(scores, known.rows(), count)),
                                           transposed(columns_of(loadings, known.rows(), count))},
                                          known, noise_edge(m, rows.rows()), least_share);
  if (!m.nonnegative || found.count() == 0) return found;
  return nonnegative_factors(product_transposed(scores, loadings), known, found.count());
}

// All of these rows but the run of `burst` that fits worst.
std::vector<Index> without_burst(const Scored& scored, Index burst) {
  std::vector<Index> rows = all_of(static_cast<Index>(scored.errors.size()));
  const auto error = [&](Index first) {
    return std::accumulate(&scored.errors[first], &scored.errors[first] + burst, 0.0);
  };
  const auto worst = std::max_element(rows.begin(), rows.end() - std::max<Index>(burst - 1, 0),
                                      [&](Index a, Index b) { return error(a) < error(b); });
  rows.erase(worst, worst + burst);
  return rows;
}

}  // namespace

void refit(StreamMemory& m, const StreamCall& call) {
  const OwnedMatrix held = matrix_of(m.held, m.units.size(), call.single_precision);
  const Posterior fitted = first_fit(held.view, m.screens, call);
  const double rows = 1.0 * m.held.size(), weight = m.of_held ? m.of_held->rows / rows : 1.0;
  const double cells = rows * m.units.size() - fitted.data.n_missing;
  adopt(m, fitted, cells, call.options);
  m.converged = fitted.converged;
  m.row_quantiles = fitted.row_quantiles;
  m.error_quantiles = fitted.likelihood->error_quantiles;
  // The fit's own scores and noise set the priors under which the rows are scored.
  const Scored scored = score_rows(m, held.view, call);
  m.usual_error = usual_error(scored, m.noise_variance());
  m.of_held = m.total = combined(weight, scored.evidence, 0, scored.evidence);
  m.squared_error *= std::max(sum(m.total.cells), 1.0) / cells;
  update_columns(m, call.options, call.rounding(), false);
}

bool add_factors(StreamMemory& memory, const StreamCall& call, Index burst) {
  const StreamSettings& options = call.options;
  if (options.names_components()) return false;
  std::vector<Index> kept = settled_factors(memory, options);
  const auto rank = static_cast<Index>(kept.size());
  const Index most =
      std::min(options.n_components.value_or(options.max_components.value_or(kDefaultMostRank)),
               memory.columns() - 1);
  if (rank >= most) return false;
  const Matrix known = transposed(product(memory.components.mean, selection(memory.order(), kept)));
  const OwnedMatrix held = matrix_of(memory.held, memory.columns(), call.single_precision);
  RunningModel m = memory;
  m.of_latest.reset();
  keep_factors(m, kept);
  const Scored before = score_rows(m, held.view, call);
  const std::vector<Index> rows = without_burst(before, burst);
  const NewFactors found =
      further_factors(memory, some_held_rows(memory, rows), known, most - rank, call);
  if (found.count() == 0) return false;

  kept = all_of(rank);
  kept.resize(m.nonnegative && options.n_components ? *options.n_components : rank + found.count(),
              -1);
  keep_factors(m, kept);
  // For now the priors are as if all rows had the new factors, with scores as large as loadings.
  RunningModel trial = m;
  trial.total.scores.means = m.total.scores.means.clone();
  for (Index k = 0; k < found.count(); ++k) {
    const Matrix u = found.scores.slice(k, k + 1), v = found.loadings.slice(k, k + 1);
    const double of_scores = dot(u, u) / u.size(), of_loadings = dot(v, v) / v.size();
    if (!(of_scores * of_loadings > 0)) return false;
    const double balance = std::pow(of_scores / of_loadings, 0.25);
    trial.total.scores.means(rank + k, rank + k) = m.total.rows * of_scores / square(balance);
    for (Index j = 0; j < m.columns(); ++j) trial.components.mean(j, rank + k) = v[j] * balance;
  }
  const Scored scored = score_rows(trial, held.view, call);
  double gain = 0.0;
  for (const Index i : rows) gain += before.errors[i] - scored.errors[i];
  // A wild cell's error counts only up to its limit, so a fit of many that were wild may gain none.
  const bool tames = before.wild.size() > 2 * scored.wild.size() + rows.size();
  if (!tames && gain < found.count() * noise_edge(m, memory.held.size())) return false;

  const double cells = std::max(sum(m.total.cells), 1.0);
  const Evidence past = combined(1, m.total, -1, *m.of_held);
  m.components = trial.components;
  // Rows that waited outside the sums have not faded.
  m.of_held = combined(burst > 0 ? 1.0 : m.of_held->rows / memory.held.size(), scored.evidence, 0,
                       scored.evidence);
  m.total = combined(1, past, 1, *m.of_held);
  m.squared_error *= std::max(sum(m.total.cells), 1.0) / cells;
  update_columns(m, options, call.rounding(), false);
  static_cast<RunningModel&>(memory) = m;
  return true;
}

}  // namespace bayesmf::detail
