#include "fit/summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/priors.hpp"
#include "fit/step.hpp"
#include "fit/units.hpp"
#include "noise/density.hpp"
#include "support/knob.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSampledCells = 8000;
constexpr Index kQuantileSteps = 2000;

// Each component's inner product with the whole low-rank part, over that part's sum of squares plus
// the bulk of the noise's. It holds for overlapping components, and holes and outliers do not count.
std::vector<double> explained_variance(const Problem& problem, const State& state, double noise_variance) {
  const Matrix columns = scaled_rows(state.columns.mean, state.feature_weights);
  const Matrix column_means = inner_products(columns, columns, problem.threads);
  std::vector<double> shares(state.rank);
  for (Index k = 0; k < state.rank; ++k) {
    for (Index l = 0; l < state.rank; ++l) shares[k] += state.row_sums.means(k, l) * column_means(k, l);
    shares[k] = std::max(shares[k], 0.0);
  }
  const Shape& shape = problem.data.shape;
  const double total = std::accumulate(shares.begin(), shares.end(), noise_variance * shape.rows * shape.columns);
  for (double& share : shares) share /= total;
  return shares;
}

// Components that have priors of their own keep their places.
bool is_guided(const Problem& problem) {
  const auto varies = [](const std::optional<FixedPrior>& prior) {
    return prior && std::max(prior->mean.columns(), prior->precision.columns()) > 1;
  };
  return varies(problem.row_prior) || varies(problem.column_prior);
}

// Orders the components, and makes each one's largest loading positive.
Matrix arrangement(const Problem& problem, const State& state, std::vector<double>& shares) {
  std::vector<Index> order(state.order());
  std::iota(order.begin(), order.end(), 0);
  if (!is_guided(problem)) {
    std::stable_sort(order.begin(), order.begin() + state.rank, [&](Index a, Index b) { return shares[a] > shares[b]; });
    std::sort(shares.rbegin(), shares.rend());
  }
  Matrix map = selection(state.order(), order);
  for (Index k = 0; k < state.rank && !state.nonnegative; ++k) {
    double largest = 0.0;
    for (Index j = 0; j < state.columns.mean.rows(); ++j) {
      const double loading = state.columns.mean(j, order[k]) * problem.data.units[j];
      if (std::abs(loading) > std::abs(largest)) largest = loading;
    }
    if (largest < 0) map(order[k], k) = -1.0;
  }
  return map;
}

// New rows get the average of the training rows' priors.
Matrix averaged(const Matrix& prior) { return product(Matrix(1, prior.rows(), 1.0 / prior.rows()), prior); }

Frozen frozen_from(const Problem& problem, const State& state, const Matrix& map) {
  const Profile& data = problem.data;
  Frozen frozen;
  frozen.feature_units = data.units;
  frozen.score_units = Matrix(1, state.order(), data.score_unit);
  if (problem.offsets() > 0) frozen.score_units[state.rank] = 1.0;
  if (problem.offsets() > 1) frozen.score_units[state.rank + 1] = square(data.score_unit);
  frozen.feature_weights = state.feature_weights;
  frozen.noise_terms = state.noise.terms();
  const FactorFamily rows = family_of(problem, state, Side::rows);
  frozen.prior_mean = product(averaged(rows.prior_mean), map);
  frozen.prior_precision = product(averaged(rows.prior_precision), map);
  for (Index k = 0; k < state.order(); ++k) frozen.prior_precision[k] = std::abs(frozen.prior_precision[k]);
  frozen.bulk_variance = bulk_variance(described(state.noise, 1.0));
  frozen.variance_floor = data.variance_floor;
  frozen.first_corner = data.first_corner;
  frozen.nonnegative = state.nonnegative;
  frozen.center = problem.center;
  frozen.outlier_grid = problem.grid;
  return frozen;
}

Noise noise_from(const Problem& problem, const State& state, NoiseFamily family) {
  const Matrix& units = problem.data.units;
  Matrix scales(1, units.size(), 1.0);
  if (state.feature_weights.empty()) return {family, described(state.noise, units[0]), scales, {}};
  double mean_log = 0.0;
  for (Index j = 0; j < scales.size(); ++j) {
    scales[j] = units[j] / state.feature_weights[j];
    mean_log += std::log(scales[j]) / static_cast<double>(scales.size());
  }
  return {family, described(state.noise, std::exp(mean_log)), scaled(scales, std::exp(-mean_log)), {}};
}

}  // namespace

Summary summarize(const Problem& problem, const State& state, NoiseFamily family) {
  Posterior posterior;
  posterior.n_components = state.rank;
  posterior.explained_variance_ratio = explained_variance(problem, state, bulk_variance(described(state.noise, 1.0)));
  const Matrix map = arrangement(problem, state, posterior.explained_variance_ratio);
  posterior.frozen = frozen_from(problem, state, map);
  posterior.components = in_units(state.columns, posterior.frozen, 1, map, problem.threads);
  posterior.noise = noise_from(problem, state, family);
  posterior.data = problem.data.summary;
  return {posterior, to_score_units(map, posterior.frozen)};
}

Matrix error_quantiles(const Problem& problem, const State& state, double variance_scale, std::uint32_t seed) {
  Pass pass = sweep_from(problem, state);
  pass.task = Task::residuals;
  pass.spacing = std::max(1.0, problem.data.observed / kSampledCells);
  pass.seed = seed;
  const Matrix sample = problem.executor->run(pass).statistics.cells;
  if (sample.empty()) return {};

  Matrix arrays(4, round_up(sample.rows(), kWidestPack));
  const Cells<double> cells{arrays.columns(), arrays.row(0), arrays.row(1), arrays.row(2), arrays.row(3), true, nullptr, nullptr};
  std::vector<Moments> errors(sample.rows());
  for (Index c = 0; c < sample.rows(); ++c) {
    const double weight = state.feature_weights.empty() ? 1.0 : state.feature_weights[static_cast<Index>(sample(c, cell::column))];
    cells.values[c] = errors[c].mean = std::clamp(weight * (sample(c, cell::value) - sample(c, sampled::mean)), -1e60, 1e60);
    cells.variance[c] = errors[c].variance = square(weight) * sample(c, sampled::variance);
  }
  CellSums sums{Matrix(pass.terms.rows(), tally::size)};
  weigh_cells(pass.terms, pass.floor, cells, sums);

  // Leaving a cell out takes its weight from the fit's precision there, and its pull from the mean.
  const double noise_variance = bulk_variance(described(state.noise, 1.0));
  std::vector<double> standardized;
  for (Index c = 0; c < sample.rows(); ++c) {
    const double variance = errors[c].variance / (1 - std::min(cells.weights[c] * errors[c].variance, knob("LEV", 0.8)));
    standardized.push_back((errors[c].mean + variance * cells.values[c]) / std::sqrt(noise_variance + variance_scale * variance));
  }
  std::sort(standardized.begin(), standardized.end());
  Matrix quantiles(1, kQuantileSteps + 1);
  for (Index step = 0; step <= kQuantileSteps; ++step) {
    quantiles[step] = standardized[std::min(sample.rows() * step / kQuantileSteps, sample.rows() - 1)];
  }
  return quantiles;
}

}  // namespace bayesmf::detail
