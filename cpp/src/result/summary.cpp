#include "result/summary.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "model/given.hpp"
#include "model/priors/prior.hpp"
#include "model/rotation.hpp"
#include "model/units.hpp"
#include "noise/density.hpp"
#include "result/given.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Each component's inner product with the whole low-rank part, over that part's sum of squares plus
// the bulk of the noise's. It holds for overlapping components, and holes and outliers do not
// count. Columns count in their own units, and not by their weights, or the quietest would decide.
std::vector<double> explained_variance(const Problem& problem, const State& state,
                                       double noise_variance) {
  Matrix inverse_weights(1, problem.data.shape.columns);
  for (Index j = 0; j < inverse_weights.size(); ++j)
    inverse_weights[j] = 1 / state.scales.weight(j);
  const Matrix columns = scaled_rows(state.columns.mean, inverse_weights);
  const Matrix column_means = inner_products(columns, columns, problem.threads);
  const std::vector<Index> components = component_coordinates(problem, state);
  std::vector<double> shares(state.order());
  for (const Index k : components) {
    for (const Index l : components)
      shares[k] += (state.row_sums.means(k, l) + state.row_sums.spread(k, l)) * column_means(k, l);
    shares[k] = std::max(shares[k], 0.0);
  }
  const double noise =
      noise_variance * problem.data.shape.rows * dot(inverse_weights, inverse_weights);
  const double total = std::accumulate(shares.begin(), shares.end(), noise);
  // As in PCA, a component also explains the noise that lies along it: as much as its scores are
  // uncertain, and no more than one of the matrix's directions holds.
  const double most = noise / std::max<double>(problem.data.shape.columns, components.size());
  for (const Index k : components)
    shares[k] =
        (shares[k] + std::min(state.row_sums.spread(k, k) * column_means(k, k), most)) / total;
  return shares;
}

// Components that have priors of their own keep their places.
bool is_guided(const Problem& problem) {
  const auto varies = [](const std::optional<FixedPrior>& prior) {
    return prior && std::max(prior->mean.columns(), prior->precision.columns()) > 1;
  };
  return varies(problem.row_prior) || varies(problem.column_prior);
}

// Orders the learned components, and makes each one's largest loading positive.
Matrix arrangement(const Problem& problem, const State& state, std::vector<double>& shares) {
  std::vector<Index> order(state.order());
  std::iota(order.begin(), order.end(), 0);
  if (!is_guided(problem)) {
    std::stable_sort(order.begin(), order.begin() + state.rank,
                     [&](Index a, Index b) { return shares[a] > shares[b]; });
    std::sort(shares.begin(), shares.begin() + state.rank, std::greater());
  }
  Matrix map = selection(state.order(), order);
  for (Index k = 0; k < state.rank && symmetry_of(problem, state) == Symmetry::rotation; ++k) {
    double largest = 0.0;
    for (Index j = 0; j < state.columns.mean.rows(); ++j) {
      const double loading =
          state.columns.mean(j, order[k]) * problem.data.units[j] / state.scales.weight(j);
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
  Matrix deviations(1, order);
  for (Index k = 0; k < order; ++k) {
    double variance = 0.0;
    for (Index i = 0; i < means; ++i) variance += square(rows.prior_mean(i, k) - mean[k]) / means;
    for (Index i = 0; i < precisions; ++i)
      variance += 1 / (rows.prior_precision(i, k) * precisions);
    deviations[k] = std::sqrt(variance);
  }
  frozen.prior_mean = product(mean, map);
  frozen.prior_precision = product(deviations, map);
  for (Index k = 0; k < order; ++k)
    frozen.prior_precision[k] = 1 / square(frozen.prior_precision[k]);
}

Frozen frozen_from(const Problem& problem, const State& state, const Matrix& map) {
  const Profile& data = problem.data;
  Frozen frozen;
  frozen.feature_units = data.units.clone();
  for (Index j = 0; j < data.shape.columns; ++j) frozen.feature_units[j] /= state.scales.weight(j);
  frozen.score_units = product(score_units_of(problem, state), known_first(problem, state));
  pool_priors(family_of(problem, state, Side::rows), map, frozen);

  frozen.variance_floor = data.variance_floor;
  frozen.feature_floors = state.scales.floors(data);
  frozen.sample_scale_prior = state.scales.row_prior;
  frozen.nonnegative = state.nonnegative;
  if (const auto& simplex = state.simplex)
    frozen.brightness = {simplex->mean_brightness, simplex->brightness.deviation};
  frozen.center = problem.center;
  frozen.deviation_units = data.deviation_units;
  frozen.typical_deviations = data.typical_deviations;
  frozen.detection_limits = problem.censoring.limits;
  frozen.missing_curve = problem.censoring.curve;
  frozen.outlier_grid = problem.grid;
  return frozen;
}

// The geometric mean of the units of the columns that vary.
double typical_unit(const Profile& data, const Matrix& units) {
  std::vector<double> logs;
  for (Index j = 0; j < units.size(); ++j) {
    if (data.constant.empty() || !data.constant[j]) logs.push_back(std::log(units[j] / units[0]));
  }
  return units[0] * std::exp(mean(logs));
}

}  // namespace

Summary summarize(const Problem& problem, State state, NoiseFamily family, double variance_scale) {
  State shown = state;
  shown.row_map = identity(state.order());
  to_singular_axes(problem, shown);
  const Matrix turn = shown.row_map;
  // Factors that died come back as zeros, if the rank was given.
  Matrix axes = turn;
  if (problem.fixed_rank && state.rank < problem.most_rank) {
    const Index alive = state.rank;
    keep_first_factors(problem, shown, problem.most_rank);
    state.row_map = {};
    keep_first_factors(problem, state, problem.most_rank);
    axes = identity(state.order());
    for (Index i = 0; i < alive; ++i) std::copy_n(turn.row(i), alive, axes.row(i));
  }
  const double row_scale = state.scales.typical_row_scale();
  Posterior posterior;
  posterior.n_known = problem.known.columns();
  posterior.n_components = posterior.n_known + state.rank;
  std::vector<double> shares =
      explained_variance(problem, shown, bulk_variance(described(state.noise, row_scale)));
  const Matrix lead = known_first(problem, state),
               map = product(arrangement(problem, shown, shares), lead);
  for (const Index k : component_coordinates(problem, state))
    posterior.explained_variance_ratio.push_back(shares[k]);
  Frozen& frozen = posterior.frozen = frozen_from(problem, state, state.learns_mean ? lead : map);
  if (state.learns_mean) frozen.prior_axes = inner_products(lead, product(axes, map));
  posterior.components = in_units(shown.columns, frozen, 1, map, problem.threads);
  posterior.variance_scale = variance_scale;
  report_known(problem, shown, map, posterior);
  report_effects(problem, state, posterior);
  posterior.data = problem.data.summary;

  // The noise is reported for a cell whose row and column are of typical scale.
  Matrix noise_units = frozen.feature_units.clone();
  // Those of deviations are in proportion to the columns' own, so that only the weights differ.
  for (Index j = 0; j < frozen.deviation_units.size(); ++j)
    noise_units[j] = problem.data.units[0] / frozen.deviation_units[0] / state.scales.weight(j);
  const double unit = typical_unit(problem.data, noise_units);
  posterior.noise.family = family;
  posterior.noise.sample_scales = Matrix(1, 0);
  posterior.noise.components = described(state.noise, unit * row_scale);
  for (Index j = 0; j < noise_units.size(); ++j) noise_units[j] /= unit;
  posterior.noise.feature_scales = noise_units;
  if (frozen.sample_scale_prior) frozen.sample_scale_prior->mean *= square(row_scale);
  return {posterior, to_score_units(product(shown.row_map, map), frozen), 1 / row_scale};
}

}  // namespace bayesmf::detail
