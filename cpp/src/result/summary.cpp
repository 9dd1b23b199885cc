#include "result/summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "likelihoods/density.hpp"
#include "model/rotation.hpp"
#include "result/effects.hpp"
#include "result/stored.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Each component's inner product with the whole low-rank part, over that part's sum of squares plus
// the bulk of the noise's. It holds for overlapping components, and missing values and outliers do
// not count. Columns count in their own units, and not by their weights, or the quietest would
// decide.
std::vector<double> explained_variance(const State& state, const Matrix& inverse_weights,
                                       double noise_variance, int threads) {
  const Matrix columns = scaled_rows(state.columns.mean, inverse_weights);
  const Matrix column_means = inner_products(columns, columns, threads);
  const std::vector<Index> components = state.coordinates.components(state.rank);
  std::vector<double> shares(state.order());
  for (const Index k : components) {
    for (const Index l : components)
      shares[k] += (state.row_sums.means(k, l) + state.row_sums.spread(k, l)) * column_means(k, l);
    shares[k] = std::max(shares[k], 0.0);
  }
  const double noise = noise_variance * state.n_rows * dot(inverse_weights, inverse_weights);
  const double total = std::accumulate(shares.begin(), shares.end(), noise);
  // As in PCA, a component also explains the noise that lies along it: as much as its scores are
  // uncertain, and no more than one of the matrix's directions holds.
  const double most = noise / std::max<double>(state.items(Side::columns), components.size());
  for (const Index k : components)
    shares[k] =
        (shares[k] + std::min(state.row_sums.spread(k, k) * column_means(k, k), most)) / total;
  return shares;
}

// Orders the learned components, and makes each one's largest loading positive.
Matrix arrangement(const State& state, std::vector<double>& shares) {
  std::vector<Index> order = all_of(state.order());
  if (!state.row_prior->fixes_order() && !state.column_prior->fixes_order()) {
    std::stable_sort(order.begin(), order.begin() + state.rank,
                     [&](Index a, Index b) { return shares[a] > shares[b]; });
    std::sort(shares.begin(), shares.begin() + state.rank, std::greater());
  }
  Matrix map = selection(state.order(), order);
  for (Index k = 0; k < state.rank && !state.row_prior->form.nonnegative; ++k) {
    double largest = 0.0;
    for (Index j = 0; j < state.columns.mean.rows(); ++j) {
      const double loading = state.columns.mean(j, order[k]) * state.likelihood.columns.units[j] /
                             state.likelihood.scales.weight(j);
      if (std::abs(loading) > std::abs(largest)) largest = loading;
    }
    if (largest < 0) map(order[k], k) = -1.0;
  }
  return map;
}

// New rows get one prior, with the mean and the variance of all the training rows' together.
ScorePrior stored_prior(const State& state, const Matrix& map) {
  const ItemPrior rows = state.item_prior(Side::rows);
  const Coordinates& coordinates = state.coordinates;
  const Index order = map.rows(), means = rows.mean.rows(), precisions = rows.precision.rows();
  const Matrix mean = product(Matrix(1, means, 1.0 / means), rows.mean);
  Matrix deviations(1, order);
  for (Index k = 0; k < order; ++k) {
    double variance = 0.0;
    for (Index i = 0; i < means; ++i) variance += square(rows.mean(i, k) - mean[k]) / means;
    for (Index i = 0; i < precisions; ++i) variance += 1 / (rows.precision(i, k) * precisions);
    deviations[k] = std::sqrt(variance);
  }
  ScorePrior prior{
      product(coordinates.score_units(state.rank), coordinates.components_first(state.rank)),
      product(mean, map),
      product(deviations, map),
      {}};
  for (Index k = 0; k < order; ++k) prior.precision[k] = 1 / square(prior.precision[k]);
  if (rows.brightness) prior.brightness = {coordinates.score_unit, rows.brightness->deviation};
  return prior;
}

CellLikelihood stored_likelihood(const Likelihood& likelihood) {
  const ColumnUnits& columns = likelihood.columns;
  CellLikelihood stored;
  stored.feature_units = columns.units.clone();
  for (Index j = 0; j < columns.units.size(); ++j)
    stored.feature_units[j] /= likelihood.scales.weight(j);
  stored.variance_floor = columns.variance_floor;
  stored.feature_floors = likelihood.scales.floors;
  stored.sample_scale_prior = likelihood.scales.row_prior;
  if (stored.sample_scale_prior)
    stored.sample_scale_prior->mean *= square(likelihood.scales.typical_row_scale());
  stored.outlier_grid = likelihood.grid;
  stored.deviation_units = columns.deviation_units;
  stored.typical_deviations = columns.typical_deviations;
  stored.detection_limits = likelihood.censoring.limits;
  stored.missing_curve = likelihood.censoring.curve;
  stored.tie_slack = likelihood.slack();
  return stored;
}

// The geometric mean of the units of the columns that vary.
double typical_unit(const ColumnUnits& data, const Matrix& units) {
  std::vector<double> logs;
  for (Index j = 0; j < units.size(); ++j) {
    if (data.constant.empty() || !data.constant[j]) logs.push_back(std::log(units[j] / units[0]));
  }
  return units[0] * std::exp(mean(logs));
}

// The noise of a cell whose row and column are of typical scale.
Noise reported_noise(const Likelihood& likelihood, const Matrix& feature_units) {
  const ColumnUnits& columns = likelihood.columns;
  Matrix scales = feature_units.clone();
  // The units of deviations are in proportion to the columns' own, so only the weights differ.
  for (Index j = 0; j < columns.deviation_units.size(); ++j)
    scales[j] = columns.units[0] / columns.deviation_units[0] / likelihood.scales.weight(j);
  const double unit = typical_unit(columns, scales);
  for (Index j = 0; j < scales.size(); ++j) scales[j] /= unit;
  return {likelihood.noise.family,
          described(likelihood.noise, unit * likelihood.scales.typical_row_scale()),
          scales,
          {},
          Matrix(1, 0)};
}

// The caller's covariates are not centred, so subtract the effects of their means from the offsets.
void uncenter_covariates(const Coordinates& coordinates, Posterior& posterior, Matrix& score_map,
                         int threads) {
  if (coordinates.n_offsets() == 0 || coordinates.n_covariates() == 0) return;
  const Index offset = posterior.n_components, first = offset + coordinates.n_offsets();
  Matrix of_scores = identity(score_map.columns()), of_loadings = of_scores.clone();
  for (Index c = 0; c < coordinates.n_covariates(); ++c) {
    of_scores(offset, first + c) = coordinates.covariate_means[c] / coordinates.covariate_gains[c];
    of_loadings(first + c, offset) = -of_scores(offset, first + c);
  }
  score_map = product(score_map, of_scores);
  posterior.components = mapped(posterior.components, of_loadings, threads);
}

}  // namespace

Summary summarize(State state, Index rank, int threads, bool in_data_units) {
  // From the columns' weighted units to their own, or to one that is common to all.
  const Matrix& units = state.likelihood.columns.units;
  const double common = typical_unit(state.likelihood.columns, units);
  Matrix unweigh(1, units.size());
  for (Index j = 0; j < units.size(); ++j)
    unweigh[j] = (in_data_units ? units[j] / common : 1.0) / state.likelihood.scales.weight(j);

  RowSource scores = state.row_source();
  State shown = state;  // in the axes that the caller gets
  shown.row_map = identity(state.order());
  to_singular_axes(shown, in_data_units ? unweigh : Matrix(), threads);
  Matrix axes = shown.row_map;
  if (const Index alive = state.rank; alive < rank) {
    const Matrix turn = axes;
    keep_first_factors(shown, rank, threads);
    keep_first_factors(state, rank, threads);
    axes = identity(state.order());
    for (Index i = 0; i < alive; ++i) std::copy_n(turn.row(i), alive, axes.row(i));
  }
  const Coordinates& coordinates = state.coordinates;
  const Likelihood& likelihood = state.likelihood;
  const ItemForm& form = state.row_prior->form;
  const double row_scale = likelihood.scales.typical_row_scale();
  std::vector<double> shares = explained_variance(
      shown, unweigh, bulk_variance(described(likelihood.noise, row_scale)), threads);
  const Matrix lead = coordinates.components_first(rank),
               map = product(arrangement(shown, shares), lead);

  Posterior posterior;
  posterior.n_known = coordinates.n_known();
  posterior.n_components = posterior.n_known + rank;
  posterior.nonnegative = form.nonnegative;
  posterior.screens = likelihood.screening.on;
  posterior.center = coordinates.center;
  for (const Index k : coordinates.components(rank))
    posterior.explained_variance_ratio.push_back(shares[k]);
  const bool turned = form.learns_mean || in_data_units;
  posterior.score_prior = stored_prior(state, turned ? lead : map);
  if (turned) posterior.score_prior->axes = inner_products(lead, product(axes, map));
  posterior.likelihood = stored_likelihood(likelihood);
  posterior.noise = reported_noise(likelihood, posterior.likelihood->feature_units);
  posterior.components = in_units(shown.columns, posterior, 1, map, threads);
  posterior.variance_scale = likelihood.variance_scale;
  report_known(shown, map, posterior);
  report_effects(state, posterior);
  Matrix order = columns_of(map, 0, posterior.n_components).clone();
  for (Index c = 0; c < order.size(); ++c) order[c] = std::abs(order[c]);
  shown.column_prior->report(shown, order, posterior);

  Matrix last = to_score_units(product(shown.row_map, map), *posterior.score_prior);
  uncenter_covariates(coordinates, posterior, last, threads);
  scores.map = scores.map.rows() + scores.map.columns() > 0 ? product(scores.map, last) : last;
  scores.scale_factor = 1 / row_scale;
  return {posterior, scores};
}

}  // namespace bayesmf::detail
