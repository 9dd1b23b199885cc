#include "impute/predictors.hpp"

#include "impute/linear.hpp"
#include "impute/mixtures.hpp"

namespace bayesmf::detail::imputer {

Needs needs_of(const Blend& blend) {
  Needs needs;
  for (Index cell = 0; cell < blend.weights.size(); ++cell) {
    if (blend.weights[cell] > 0) needs.set(cell % predictor::weighted);
  }
  if (needs[predictor::duplicates] || needs[predictor::kriging])
    needs.set(predictor::kriging).set(predictor::plain).set(predictor::logarithmic);
  return needs;
}

void missing_moments(const Columns& columns, View view, const std::vector<Index>& group,
                     const std::vector<Index>& missing,
                     const std::vector<ComponentPosterior>& posteriors, std::vector<double>& means,
                     std::vector<double>& variances) {
  means.clear();
  variances.clear();
  for (std::size_t a = 0; a < missing.size(); ++a) {
    double total = 0.0, first = 0.0, second = 0.0;
    for (const ComponentPosterior& posterior : posteriors) {
      double mean = posterior.mean(a), variance = posterior.scale * posterior.covariance(a, a);
      moments_from_view(columns, view, group[missing[a]], mean, variance);
      total += posterior.responsibility;
      first += posterior.responsibility * mean;
      second += posterior.responsibility * (variance + square(mean));
    }
    means.push_back(first / total);
    variances.push_back(std::max(second / total - square(first / total), 0.0));
  }
}

Matrix of_both_views(const Forecasts& forecasts) {
  Matrix both = scaled(forecasts[predictor::plain].mean, 0.5);
  add(both, forecasts[predictor::logarithmic].mean, 0.5);
  return both;
}

Donors as_donors(const Columns& columns, const Cells& cells, const Matrix& fills) {
  Cells filled{cells.values.clone(), {}};
  Matrix observed(cells.rows(), cells.columns());
  for (Index cell = 0; cell < observed.size(); ++cell) {
    const Index j = cell % cells.columns();
    observed[cell] = !is_missing(cells.values[cell]);
    if (observed[cell] == 0)
      filled.values[cell] =
          std::clamp(to_data(columns, j, fills[cell]), columns.floor[j], columns.ceiling[j]);
  }
  return {in_view(columns, View::logarithmic, filled, indices({0, cells.columns()})).values,
          observed};
}

void add_neighbours(const Neighbours& neighbours, const Columns& columns, const Cells& cells,
                    Forecasts& forecasts) {
  const Matrix both = of_both_views(forecasts);
  const Donors start = as_donors(columns, cells, both);
  Matrix values = start.values.clone(), duplicates = values.clone(), kriging = values.clone();
  Matrix variance = scaled(forecasts[predictor::plain].variance, 0.5);
  add(variance, forecasts[predictor::logarithmic].variance, 0.5);
  for (Index cell = 0; cell < values.size(); ++cell) {
    if (start.observed[cell] == 0) values[cell] = kNaN;
  }
  for (Index i = 0; i < values.rows(); ++i) {
    if (std::any_of(values.row(i), values.row(i + 1), is_missing))
      neighbours.predict(values.row(i), duplicates.row(i), kriging.row(i));
  }
  for (Index cell = 0; cell < values.size(); ++cell) {
    if (!is_missing(values[cell])) continue;
    // Neighbours know nothing of a cell's bound.
    for (double* own : {&duplicates[cell], &kriging[cell]})
      *own = cells.is_censored(cell)
                 ? both[cell]
                 : from_view(columns, View::logarithmic, cell % values.columns(), *own);
  }
  forecasts[predictor::duplicates] = {duplicates, variance};
  forecasts[predictor::kriging] = {kriging, variance};
}

Forecast softmax_features(const Imputer& model, const Cells& cells) {
  Forecast features{Matrix(cells.rows(), cells.columns() + 1, 1.0),
                    Matrix(cells.rows(), cells.columns() + 1)};
  for (const ColumnGroup& group : model.groups) {
    const Cells seen = in_view(model.columns, View::logarithmic, cells, group.columns);
    const Forecast part = completed(group.logarithmic.global, seen);
    put_columns(part.mean, group.columns, features.mean);
    put_columns(part.variance, group.columns, features.variance);
  }
  return features;
}

Predictors::Predictors(const Imputer& model, Needs needs) : model_(model), needs_(needs) {
  // A view whose mixtures had no weight has only its global model left.
  const auto prepared = [](const Ensemble& ensemble) {
    std::vector<PreparedMixture> all;
    for (const LocalMixture& mixture : ensemble.local) all.push_back(prepare(mixture));
    if (all.empty()) all.push_back(prepare(ensemble.global));
    return all;
  };
  for (const ColumnGroup& group : model.groups) {
    global_.push_back({prepare(group.plain.global)});
    plain_.push_back(prepared(group.plain));
    logarithmic_.push_back(prepared(group.logarithmic));
  }
  if (needs[predictor::kriging]) neighbours_.emplace(model.donors);
}

Forecast Predictors::averaged(const Mixtures& mixtures, View view, const Cells& cells) const {
  constexpr double kLeastResponsibility = 1e-3;  // a component with less does not move a forecast
  Forecast forecast = Forecast::zeros(cells.rows(), cells.columns());  // first with mean squares
  std::vector<double> means, variances;
  for (std::size_t g = 0; g < mixtures.size(); ++g) {
    const std::vector<Index>& group = model_.groups[g].columns;
    const Cells seen = in_view(model_.columns, view, cells, group);
    const double share = 1.0 / mixtures[g].size();
    for (const PreparedMixture& mixture : mixtures[g]) {
      const auto conditional = mixture->workspace();
      for (Index i = 0; i < seen.rows(); ++i) {
        const double* row = seen.values.row(i);
        if (std::none_of(row, row + seen.columns(), is_missing)) continue;
        const auto& posteriors = conditional->given(row, seen.bounds_of(i), kLeastResponsibility);
        missing_moments(model_.columns, view, group, conditional->missing(), posteriors, means,
                        variances);
        for (std::size_t a = 0; a < means.size(); ++a) {
          const Index j = group[conditional->missing()[a]];
          forecast.mean(i, j) += share * means[a];
          forecast.variance(i, j) += share * (variances[a] + square(means[a]));
        }
      }
    }
  }
  for (Index cell = 0; cell < forecast.mean.size(); ++cell)
    forecast.variance[cell] = std::max(forecast.variance[cell] - square(forecast.mean[cell]), 0.0);
  return forecast;
}

Forecasts Predictors::forecasts(const Cells& cells) const {
  Forecasts all;
  if (needs_[predictor::linear])
    all[predictor::linear] = linear_forecast(*model_.linear, model_.columns, cells);
  if (needs_[predictor::global]) all[predictor::global] = averaged(global_, View::plain, cells);
  if (needs_[predictor::plain]) all[predictor::plain] = averaged(plain_, View::plain, cells);
  if (needs_[predictor::logarithmic] || !cells.bounds.empty())
    all[predictor::logarithmic] = averaged(logarithmic_, View::logarithmic, cells);
  if (neighbours_) add_neighbours(*neighbours_, model_.columns, cells, all);
  if (!model_.categories.empty())
    all[predictor::softmax] = {
        softmax_chances(Layout(model_), model_.softmax, softmax_features(model_, cells)),
        Matrix(cells.rows(), cells.columns())};
  return all;
}

}  // namespace bayesmf::detail::imputer
