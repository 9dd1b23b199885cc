#include "methods/gaussian/trim.hpp"

#include <algorithm>

#include "result/stored.hpp"
#include "result/unusual_rows.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// The rows that are furthest by `sizes`, as far as they are beyond `least`, in increasing order.
std::vector<Index> furthest(const std::vector<double>& sizes, Index most,
                            double least = -kInfinity) {
  std::vector<Index> rows = all_of(static_cast<Index>(sizes.size()));
  std::stable_sort(rows.begin(), rows.end(), [&](Index a, Index b) { return sizes[a] > sizes[b]; });
  rows.resize(std::min<Index>(
      most, std::count_if(sizes.begin(), sizes.end(), [&](double s) { return s > least; })));
  std::sort(rows.begin(), rows.end());
  return rows;
}

std::vector<double> sizes_of(const Matrix& distances, const std::vector<Index>& trimmed,
                             bool fitted) {
  std::vector<double> sizes;
  for (Index i = 0; i < distances.rows(); ++i) {
    const bool trained = fitted && !std::binary_search(trimmed.begin(), trimmed.end(), i);
    sizes.push_back(distances(i, distance::n_observed) > 0 ? unusualness(distances.row(i), trained)
                                                           : -kInfinity);
  }
  return sizes;
}

// Each row's distance from the columns' medians, in their spreads.
Matrix distances_from_medians(Executor& executor, const Profile& data) {
  MeasureRows request;
  request.rows.start.mean = Matrix(1, 1, 1.0);
  request.columns.mean = transposed(data.medians);
  request.cells.gains = data.gains;
  request.prior.fixed = {0};
  request.slack = data.tie_slack;
  return executor.run(request).cells;
}

// Scores every row, the trimmed ones too, and leaves them in the state.
State with_all_rows(Executor& executor, const Posterior& model, int threads) {
  State state = held_state(model, threads);
  executor.censor(state.likelihood.censoring);
  const ColumnUnits& columns = state.likelihood.columns;
  const Profile data = profile_in_units(executor, columns.units, columns.deviation_units);
  choose_weighting(state, data.gaussian_weighting());
  state.rows = executor.run(settle_from(state, data.rounding(), false, threads)).rows;
  return state;
}

}  // namespace

Fitted trimmed_fit(Executor& executor, const RobustOptions& options,
                   const FitWithout& fit_without) {
  constexpr int kConcentrationSteps = 2;
  // In spreads of the rows' unusualness. Clean real tables have few rows beyond this.
  constexpr double kForeign = 6.0;
  const int threads = available_threads(options.threads);
  executor.censor({options.detection_limits, {}});
  const Profile data = profile_of(executor, true, threads);
  const auto most = static_cast<Index>(options.trim * (data.shape.rows - data.summary.empty_rows));
  std::vector<double> sizes = sizes_of(distances_from_medians(executor, data), {}, false);

  RobustOptions rough = options;
  rough.noise = NoiseFamily::gaussian;
  rough.scale = Scale::features;
  rough.screen = Screen::on;
  rough.outlier_grid.reset();
  rough.n_init = 1;
  rough.tol = std::max(options.tol, 1e-3);
  for (int step = 0; step < kConcentrationSteps; ++step) {
    const std::vector<Index> trimmed = furthest(sizes, most);
    const State state =
        with_all_rows(executor, fit_without(rough, trimmed, false).posterior, threads);
    sizes = sizes_of(executor.run(measure_from(state)).cells, trimmed, true);
  }

  // Rows that are only the tail of the others come back.
  std::vector<double> sorted = sizes;
  const double middle = median(sorted), spread = (middle - quantile(sorted, 0.16));
  Fitted fitted =
      fit_without(options, furthest(sizes, most, middle + kForeign * std::max(spread, 1.0)), true);
  Posterior& model = fitted.posterior;
  model.data.n_missing = data.summary.n_missing;
  model.data.empty_rows = data.summary.empty_rows;
  const State state = with_all_rows(executor, model, threads);
  const bool has_scales = state.likelihood.scales.row_prior.has_value();
  const Answer<Factor> stored =
      executor.run(Store{{state.rows, score_map(model)}, has_scales, model.components.groups});
  if (has_scales) model.noise.sample_scales = transposed(stored.noise_scales);
  return {model, stored.rows};
}

}  // namespace bayesmf::detail
