#include "impute/predictors.hpp"

#include <algorithm>

#include "impute/linear.hpp"
#include "impute/screening.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail::imputer {
namespace {

constexpr double kLeastResponsibility = 1e-3;  // a component with less does not move a forecast
// A local model is trusted this share of a column's range beyond it.
constexpr double kMostExtrapolation = 0.25;

double within_reach(const Columns& columns, Index j, double z) {
  const double margin = kMostExtrapolation * (columns.highest[j] - columns.lowest[j]);
  return std::clamp(z, columns.lowest[j] - margin, columns.highest[j] + margin);
}

}  // namespace

void hole_moments(const Columns& columns, View view, const std::vector<Index>& group,
                  const std::vector<Index>& holes,
                  const std::vector<ComponentPosterior>& posteriors, std::vector<double>& means,
                  std::vector<double>& variances) {
  means.clear();
  variances.clear();
  for (std::size_t a = 0; a < holes.size(); ++a) {
    double total = 0.0, first = 0.0, second = 0.0;
    for (const ComponentPosterior& posterior : posteriors) {
      double mean = posterior.mean(a), variance = posterior.scale * posterior.covariance(a, a);
      moments_from_view(columns, view, group[holes[a]], mean, variance);
      total += posterior.responsibility;
      first += posterior.responsibility * mean;
      second += posterior.responsibility * (variance + square(mean));
    }
    means.push_back(first / total);
    variances.push_back(std::max(second / total - square(first / total), 0.0));
  }
}

Predictors::Predictors(const Imputer& model) : model_(model) {
  for (const ColumnGroup& group : model.groups) {
    screens_.emplace_back(group.logarithmic.global);
    auto& [plain, logarithmic] = local_.emplace_back();
    for (const LocalMixture& mixture : group.plain.local) plain.emplace_back(mixture);
    for (const LocalMixture& mixture : group.logarithmic.local) logarithmic.emplace_back(mixture);
  }
  if (model.donors.values.rows() > 0) neighbours_.emplace(model.donors);
}

Cells Predictors::screened(const Cells& cells) const {
  Cells kept{cells.values.clone(), cells.bounds};
  for (std::size_t g = 0; g < screens_.size(); ++g) {
    const ColumnGroup& group = model_.groups[g];
    const Matrix seen =
        in_view(model_.columns, View::logarithmic, {cells.values, {}}, group.columns).values;
    const auto hide = [&](Index cell) {
      kept.values(cell / seen.columns(), group.columns[cell % seen.columns()]) = kNaN;
    };
    for (const Index cell : wild_cells(group.logarithmic.global, screens_[g], seen)) hide(cell);
    for (Index cell = 0; cell < seen.size(); ++cell) {
      if (is_hole(seen[cell])) hide(cell);
    }
  }
  return kept;
}

Forecast Predictors::of_mixtures(View view, const Cells& cells) const {
  Forecast forecast(cells.rows(), cells.columns());  // first with mean squares for variances
  std::vector<double> means, variances;
  for (std::size_t g = 0; g < local_.size(); ++g) {
    const std::vector<Index>& group = model_.groups[g].columns;
    const Cells seen = in_view(model_.columns, view, cells, group);
    const auto& mixtures = local_[g][static_cast<std::size_t>(view)];
    for (const PreparedMixture& mixture : mixtures) {
      Conditional conditional(mixture);
      for (Index i = 0; i < seen.rows(); ++i) {
        const double* row = seen.values.row(i);
        if (std::none_of(row, row + seen.columns(), is_hole)) continue;
        const auto& posteriors = conditional.given(row, seen.bounds_of(i), kLeastResponsibility);
        hole_moments(model_.columns, view, group, conditional.holes(), posteriors, means,
                     variances);
        for (std::size_t a = 0; a < means.size(); ++a) {
          const Index j = group[conditional.holes()[a]];
          const double mean = cells.is_censored(i * cells.columns() + j)
                                  ? means[a]
                                  : within_reach(model_.columns, j, means[a]);
          forecast.mean(i, j) += mean / mixtures.size();
          forecast.variance(i, j) += (variances[a] + square(mean)) / mixtures.size();
        }
      }
    }
  }
  for (Index cell = 0; cell < forecast.mean.size(); ++cell)
    forecast.variance[cell] = std::max(forecast.variance[cell] - square(forecast.mean[cell]), 0.0);
  return forecast;
}

Forecast of_both_views(const Forecasts& forecasts) {
  const Forecast &plain = forecasts[predictor::plain],
                 &logarithmic = forecasts[predictor::logarithmic];
  Forecast both;
  for (const Forecast* view : {&plain, &logarithmic}) {
    add(both.mean, view->mean, 0.5);
    add(both.variance, view->variance, 0.5);
  }
  return both;
}

Donors as_donors(const Columns& columns, const Cells& cells, const Matrix& fills) {
  Donors donors{Matrix(cells.rows(), cells.columns()), Matrix(cells.rows(), cells.columns())};
  for (Index cell = 0; cell < cells.values.size(); ++cell) {
    const Index j = cell % cells.columns();
    const bool observed = !is_hole(cells.values[cell]);
    const double z = observed ? to_working(columns, j, cells.values[cell])
                              : std::clamp(fills[cell], columns.lowest[j], columns.highest[j]);
    donors.values[cell] = to_view(columns, View::logarithmic, j, z);
    donors.observed[cell] = observed;
  }
  return donors;
}

void Predictors::add_neighbours(const Neighbours& neighbours, const Cells& cells,
                                Forecasts& forecasts) const {
  const Forecast both = of_both_views(forecasts);
  const Donors start = as_donors(model_.columns, cells, both.mean);
  Matrix values = start.values.clone();
  Neighbours::Predictions found{values.clone(), values.clone(), values.clone()};
  for (Index cell = 0; cell < values.size(); ++cell) {
    if (start.observed[cell] == 0) values[cell] = kNaN;
  }
  neighbours.predict(values, found);
  forecasts[predictor::duplicates].mean = found.duplicates;
  forecasts[predictor::rough].mean = found.rough;
  forecasts[predictor::smooth].mean = found.smooth;

  for (Index cell = 0; cell < values.size(); ++cell) {
    if (!is_hole(values[cell])) continue;

    for (const std::size_t p : predictor::of_neighbours) {
      double& own = forecasts[p].mean[cell];
      // Neighbours know nothing of a cell's bound.
      own = cells.is_censored(cell)
                ? both.mean[cell]
                : from_view(model_.columns, View::logarithmic, cell % values.columns(), own);
    }
  }
  for (const std::size_t p : predictor::of_neighbours) forecasts[p].variance = both.variance;
}

Forecasts Predictors::forecasts(const Cells& cells) const {
  Forecasts all;
  if (model_.linear)
    all[predictor::linear] = linear_forecast(*model_.linear, model_.columns, cells);
  if (!neighbours_) return all;
  all[predictor::plain] = of_mixtures(View::plain, cells);
  all[predictor::logarithmic] = of_mixtures(View::logarithmic, cells);
  add_neighbours(*neighbours_, cells, all);
  return all;
}

}  // namespace bayesmf::detail::imputer
