#include "fit/summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "fit/priors.hpp"
#include "fit/step.hpp"
#include "fit/units.hpp"
#include "noise/density.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kQuantileSteps = 2000, kFewestErrors = 40;

// Each component's inner product with the whole low-rank part, over that part's sum of squares plus
// the bulk of the noise's. It holds for overlapping components, and holes and outliers do not
// count.
std::vector<double> explained_variance(const Problem& problem, const State& state,
                                       double noise_variance) {
  const Matrix columns = scaled_rows(state.columns.mean, state.feature_weights);
  const Matrix column_means = inner_products(columns, columns, problem.threads);
  std::vector<double> shares(state.rank);
  for (Index k = 0; k < state.rank; ++k) {
    for (Index l = 0; l < state.rank; ++l)
      shares[k] += state.row_sums.means(k, l) * column_means(k, l);
    shares[k] = std::max(shares[k], 0.0);
  }
  const Shape& shape = problem.data.shape;
  const double total =
      std::accumulate(shares.begin(), shares.end(), noise_variance * shape.rows * shape.columns);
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
    std::stable_sort(order.begin(), order.begin() + state.rank,
                     [&](Index a, Index b) { return shares[a] > shares[b]; });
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

// New rows get one prior, with the mean and the variance of all the training rows' together.
void pool_priors(const FactorFamily& rows, const Matrix& map, Frozen& frozen) {
  const Index order = map.rows(), means = rows.prior_mean.rows(),
              precisions = rows.prior_precision.rows();
  const Matrix mean = product(Matrix(1, means, 1.0 / means), rows.prior_mean);
  Matrix precision(1, order);
  for (Index k = 0; k < order; ++k) {
    double variance = 0.0;
    for (Index i = 0; i < means; ++i) variance += square(rows.prior_mean(i, k) - mean[k]) / means;
    for (Index i = 0; i < precisions; ++i)
      variance += 1 / (rows.prior_precision(i, k) * precisions);
    precision[k] = 1 / variance;
  }
  frozen.prior_mean = product(mean, map);
  frozen.prior_precision = product(precision, map);
  for (Index k = 0; k < order; ++k) frozen.prior_precision[k] = std::abs(frozen.prior_precision[k]);
}

Frozen frozen_from(const Problem& problem, const State& state, const Matrix& map) {
  const Profile& data = problem.data;
  Frozen frozen;
  frozen.feature_units = data.units;
  frozen.score_units = Matrix(1, state.order(), data.score_unit);
  if (problem.offsets() > 0) frozen.score_units[state.rank] = 1.0;
  if (problem.offsets() > 1) frozen.score_units[state.rank + 1] = square(data.score_unit);
  frozen.feature_weights = state.feature_weights;
  frozen.noise_terms = state.noise.terms();
  pool_priors(family_of(problem, state, Side::rows), map, frozen);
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
  return {
      family, described(state.noise, std::exp(mean_log)), scaled(scales, std::exp(-mean_log)), {}};
}

}  // namespace

Summary summarize(const Problem& problem, const State& state, NoiseFamily family) {
  Posterior posterior;
  posterior.n_components = state.rank;
  posterior.explained_variance_ratio =
      explained_variance(problem, state, bulk_variance(described(state.noise, 1.0)));
  const Matrix map = arrangement(problem, state, posterior.explained_variance_ratio);
  posterior.frozen = frozen_from(problem, state, map);
  posterior.components = in_units(state.columns, posterior.frozen, 1, map, problem.threads);
  posterior.noise = noise_from(problem, state, family);
  posterior.data = problem.data.summary;
  return {posterior, to_score_units(map, posterior.frozen)};
}

Matrix error_quantiles(const Problem& problem, const State& state, double variance_scale,
                       std::uint32_t seed) {
  const Matrix sample = sample_cells(problem, state, seed), terms = state.noise.terms();

  Matrix arrays(4, round_up(sample.rows(), kWidestPack));
  const Cells<double> cells{arrays.columns(), arrays.row(0), arrays.row(1), arrays.row(2),
                            arrays.row(3),    true,          nullptr,       nullptr};
  std::vector<Moments> errors(sample.rows());
  for (Index c = 0; c < sample.rows(); ++c) {
    const double weight = state.feature_weights.empty()
                              ? 1.0
                              : state.feature_weights[static_cast<Index>(sample(c, cell::column))];
    errors[c] = {
        std::clamp(weight * (sample(c, cell::value) - sample(c, sampled::mean)), -1e60, 1e60),
        square(weight) * sample(c, sampled::row_variance),
        square(weight) * sample(c, sampled::column_variance)};
    cells.values[c] = errors[c].mean;
    cells.variance[c] = errors[c].variance();
  }
  CellSums sums{Matrix(terms.rows(), tally::size)};
  weigh_cells(terms, problem.data.variance_floor, cells, sums);

  // Leaving a cell out takes its weight from its row's and its column's precision, and its pull
  // from their means.
  const double noise_variance = bulk_variance(described(state.noise, 1.0));
  std::vector<double> standardized;
  for (Index c = 0; c < sample.rows(); ++c) {
    const double row_rest = 1 - cells.weights[c] * errors[c].of_row,
                 column_rest = 1 - cells.weights[c] * errors[c].of_column;
    // Where the cell alone decides the fit, that cannot be undone to any accuracy.
    if (std::min(row_rest, column_rest) < 0.005) continue;
    const double variance =
        variance_scale * (errors[c].of_row / row_rest + errors[c].of_column / column_rest);
    standardized.push_back((errors[c].mean + variance * cells.values[c]) /
                           std::sqrt(noise_variance + variance));
  }
  const auto count = static_cast<Index>(standardized.size());
  if (count < kFewestErrors) return {};
  std::sort(standardized.begin(), standardized.end());
  Matrix quantiles(1, kQuantileSteps + 1);
  for (Index step = 0; step <= kQuantileSteps; ++step) {
    quantiles[step] = standardized[std::min(count * step / kQuantileSteps, count - 1)];
  }
  return quantiles;
}

}  // namespace bayesmf::detail
