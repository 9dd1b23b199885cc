#include "stream/refit.hpp"

#include <algorithm>
#include <cmath>

#include "bayesmf/fit.hpp"
#include "methods/gaussian/fit.hpp"
#include "support/linalg.hpp"
#include "support/nonnegative_solver.hpp"

namespace bayesmf::detail {
namespace {

// After the warm-up a batch waits for the refit, and later batches refine its components anyway.
// So it has few iterations, and at most so many cells each of the held rows and of the sample.
constexpr Index kMostIterations = 100, kMostCells = 1'000'000;

// Adds evenly spaced rows of `from` to `to`: as many as those cells allow, or `fewest`.
void add_some(const KeptRows& from, Index fewest, KeptRows& to) {
  Index cells = 1;
  for (const Matrix& row : from.rows) cells += row.rows() - 1;
  const Index count = std::min(from.size(), std::max(fewest, from.size() * kMostCells / cells));
  for (Index c = 0; c < count; ++c) to.rows.push_back(from.rows[c * from.size() / count]);
}

std::optional<Posterior> fit_rows(const MatrixView& X, const BatchOptions& common,
                                  const StreamSettings& settings,
                                  const std::function<void()>& poll) {
  LocalExecutor executor(X, settings.threads, poll);
  if (profile_in_units(executor, Matrix(1, shape_of(X).columns, 1.0)).observed == 0)
    return std::nullopt;
  NmfOptions nonnegative;
  RobustOptions real;
  static_cast<BatchOptions&>(nonnegative) = static_cast<BatchOptions&>(real) = common;
  nonnegative.component_prior = settings.component_prior;
  nonnegative.score_prior = settings.score_prior;
  real.center = Center::features;
  real.outlier_grid = settings.outlier_grid;
  const Fitted fitted = settings.nonnegative ? fit_batch(executor, nonnegative, {nullptr, poll})
                                             : fit_batch(executor, real, {nullptr, poll});
  Posterior posterior = fitted.posterior;
  posterior.scores = row_state(fitted.scores).factor;
  return posterior;
}

// The rows, with their probable outliers under a fit of them alone made missing.
KeptRows without_outliers(const MatrixView& X, const Posterior& fitted, int threads) {
  const Matrix probability = outlier_probability(fitted, fitted.scores, X, threads);
  RowList wild(cell::size);
  for (Index i = 0; i < probability.rows(); ++i) {
    for (Index j = 0; j < probability.columns(); ++j) {
      if (probability(i, j) > 0.5) wild.push({1.0 * i, 1.0 * j, 0.0});
    }
  }
  const OwnedMatrix rest = with_missing(X, wild.take());
  KeptRows kept;
  for (Index i = 0; i < probability.rows(); ++i) kept.rows.push_back(kept_row(rest.view, i));
  return kept;
}

}  // namespace

std::optional<Posterior> fit_kept_rows(const StreamMemory& m, bool young, bool single_precision,
                                       const StreamSettings& settings,
                                       const std::function<void()>& poll) {
  BatchOptions options;
  static_cast<CommonOptions&>(options) = settings;
  options.noise = *settings.noise;
  options.scale = *settings.scale;
  options.screen = m.screens ? Screen::on : Screen::off;
  KeptRows kept = young ? m.held : KeptRows();
  if (!young) {
    for (const KeptRows* rows : {&m.held, &m.sample}) add_some(*rows, 20 + 2 * m.order(), kept);
    options.max_iter = std::min(options.max_iter, kMostIterations);
    options.noise = m.mixture ? m.mixture->family : NoiseFamily::gaussian;
    if (options.scale == Scale::automatic) {
      options.scale = m.row_scale_prior ? (m.column_scales ? Scale::both : Scale::samples)
                                        : (m.column_scales ? Scale::features : Scale::global);
    }
  }
  const auto rows = [&] { return matrix_of(kept, m.units.size(), single_precision); };
  if (!m.stand_ins.empty() && m.screens) {
    // The stand-ins are far larger than real rows, and would look wild. So the real rows are
    // screened on their own first.
    const OwnedMatrix real = rows();
    if (const auto alone = fit_rows(real.view, options, settings, poll)) {
      kept = without_outliers(real.view, *alone, settings.threads);
      // Nor can the stand-ins tell whether columns differ in their noise.
      const Matrix& scales = alone->noise.feature_scales;
      const bool differ = std::any_of(scales.data(), scales.data() + scales.size(),
                                      [](double scale) { return scale != 1; });
      if (options.scale == Scale::automatic)
        options.scale = differ || m.column_scales ? Scale::features : Scale::global;
    }
    options.screen = Screen::off;
    if (*settings.noise == NoiseFamily::automatic && !settings.outlier_grid)
      options.noise = NoiseFamily::gaussian;
  }
  keep_all(m.stand_ins, kept);
  return fit_rows(rows().view, options, settings, poll);
}

// Each old factor is taken to be the combination of the new ones that comes closest to it. A column
// counts by how much of the past it was observed in.
Evidence translated(const Evidence& past, const RunningModel& before, const RunningModel& now) {
  const Index columns = now.columns();
  Matrix factors(1, columns), weights(1, columns);
  for (Index j = 0; j < columns; ++j) {
    factors[j] = before.units[j] / now.units[j];
    for (Index k = 0; k < before.order(); ++k)
      weights[j] += row_or_shared(past.gram, j)[packed(k, k)];
  }
  Matrix old = scaled_rows(before.components.mean, factors).clone();
  for (Index j = 0; j < columns && !now.nonnegative; ++j)
    old(j, before.rank()) -= now.components.mean(j, now.rank());
  const Matrix fresh = columns_of(now.components.mean, 0, now.rank());
  const Matrix weighted =
      scaled_rows(fresh, scaled(weights, columns / std::max(sum(weights), 1e-300)));
  const Matrix gram = inner_products(weighted, fresh), rhs = inner_products(old, weighted);
  if (now.nonnegative)
    return mapped(rescaled(past, factors), nonnegative_least_squares(pack_symmetric(gram), rhs));
  Matrix map(before.order(), now.order());
  if (now.rank() > 0) {
    map = product(transposed(solve_positive(gram, transposed(rhs))),
                  top_left(identity(now.order()), now.rank(), now.order()));
  }
  map(before.rank(), now.rank()) = 1.0;
  return mapped(rescaled(past, factors), map);
}

double typical_noise(const Likelihood& likelihood) {
  const Matrix& units = likelihood.columns.units;
  double logs = 0.0;
  for (Index j = 0; j < units.size(); ++j) logs += std::log(units[j]);
  return std::sqrt(likelihood.bulk_variance()) * std::exp(logs / units.size());
}

}  // namespace bayesmf::detail
