#include "impute/input.hpp"

#include <utility>

#include "data/rows.hpp"
#include "impute/predictors.hpp"
#include "impute/series.hpp"
#include "model/checks.hpp"
#include "support/linalg.hpp"
#include "support/require.hpp"

namespace bayesmf::detail::imputer {
namespace {

bool is_finite(const Matrix& a) {
  return std::all_of(a.data(), a.data() + a.size(), [](double x) { return std::isfinite(x); });
}

bool has_shape(const Matrix& a, Index rows, Index columns) {
  return a.rows() == rows && a.columns() == columns;
}

void check(const LocalMixture& mixture, Index order) {
  constexpr Index kMostComponents = 512;  // so that one always has a responsibility that counts
  const Index n = mixture.means.rows();
  require(n > 0 && n <= kMostComponents && mixture.means.columns() == order &&
              mixture.weights.size() == n && mixture.covariances.rows() == n &&
              mixture.covariances.columns() == packed_size(order),
          "A mixture's arrays do not fit together.");
  require(mixture.degrees_of_freedom > 0 && is_finite(mixture.weights) &&
              is_finite(mixture.means) && is_finite(mixture.covariances),
          "A mixture holds numbers that are out of range.");
}

void check(const ColumnGroup& group, const Imputer& model) {
  const Index order = group.columns.size();
  for (const View view : kViews) {
    const Ensemble& ensemble = ensemble_of(group, view);
    check(ensemble.global, order);
    require(ensemble.global.means.rows() == 1 && order > 0, "A group has the wrong mixtures.");
    for (const LocalMixture& mixture : ensemble.local) check(mixture, order);
  }
  require(group.dynamics.has_value() == is_time_series(model), "A group lacks its dynamics.");
  require(!group.dynamics || (has_shape(group.dynamics->precision, order, order) &&
                              has_shape(group.dynamics->coefficients, order,
                                        count_regressors(order, model.periods.size()))),
          "A group's dynamics have the wrong shape.");
}

void check(const Blend& blend, const Imputer& model, bool has_donors) {
  require(has_shape(blend.weights, model.n_learned.size(), predictor::weighted) &&
              blend.calibration.column_factors.size() == model.n_learned.size() &&
              blend.held_out_error.size() == model.n_observed.size() &&
              blend.calibration.error_quantiles.size() > 1,
          "The imputer lacks its weights or its calibration.");
  const Needs needs = needs_of(blend);
  require((model.linear || !needs[predictor::linear]) && (has_donors || !needs[predictor::kriging]),
          "The imputer lacks a predictor that has weight.");
}

}  // namespace

std::vector<Index> check_table(const MatrixView& X, const SideData& sides) {
  require(
      std::holds_alternative<DenseView<double>>(X) || std::holds_alternative<DenseView<float>>(X),
      "The imputer needs a dense X, with NaN where values are missing. For a sparse one use "
      "RobustMF.");
  detail::check(X);
  require(!sides.deviations && sides.covariates.empty(),
          "The imputer takes neither std nor covariates. Use RobustMF.");
  prepared({X, sides}, {});
  const Shape shape = shape_of(X);
  std::vector<Index> counts(shape.columns);
  Index infinite = 0, first = 0;
  for (Index i = 0; i < shape.rows; ++i) {
    for_each_observed(X, i, [&](Index j, double x) {
      ++counts[j];
      if (std::isinf(x) && infinite++ == 0) first = i * shape.columns + j;
    });
  }
  require(infinite == 0, "X holds ", infinite, " infinite value(s), the first in row ",
          first / shape.columns, ", column ", first % shape.columns,
          ". Replace infinity with NaN to have it filled.");
  return counts;
}

void check(const Imputer& model) {
  const std::size_t table_width = model.n_observed.size();
  Index previous = -1, n_levels = 0;
  for (const Category& category : model.categories) {
    require(category.column > std::exchange(previous, category.column) &&
                category.column < static_cast<Index>(table_width) && !category.levels.empty(),
            "The imputer's categories do not fit its columns.");
    n_levels += category.levels.size();
  }
  const Columns& c = model.columns;
  const Index width = Layout(model).width();
  for (const auto* part :
       {&c.center, &c.unit, &c.floor, &c.ceiling, &c.two_valued, &c.whole, &c.deviation, &c.spread,
        &c.log_sign, &c.log_origin, &c.log_center, &c.log_unit, &c.log_limit})
    require(width > 0 && static_cast<Index>(part->size()) == width &&
                model.n_learned.size() == part->size() &&
                model.held_out_error_of_mean.size() == table_width,
            "The imputer's arrays differ in their number of columns.");
  for (Index j = 0; j < width; ++j)
    require(c.unit[j] > 0 && c.floor[j] <= c.ceiling[j], "The imputer's column ", j,
            " is out of range.");
  require(n_levels == 0 || has_shape(model.softmax, n_levels, width + 1),
          "The imputer's softmax regression has the wrong shape.");
  const Donors& donors = model.donors;
  require(
      donors.values.empty() || (donors.values.columns() == width && model.blend_without_donors &&
                                has_shape(donors.observed, donors.values.rows(), width)),
      "The donors' arrays do not fit together.");
  check(model, model, !donors.values.empty());
  if (model.blend_without_donors) check(*model.blend_without_donors, model, false);
  std::vector<Index> grouped;
  for (const ColumnGroup& group : model.groups) {
    grouped.insert(grouped.end(), group.columns.begin(), group.columns.end());
    check(group, model);
  }
  std::sort(grouped.begin(), grouped.end());
  require(grouped == indices({0, width}), "The groups do not hold each column once.");
  for (const Index period : model.periods) require(period > 1, "The imputer has a period under 2.");
  check_limits(model.detection_limits, table_width);
  const MissingCurve& curve = model.missing_curve;
  require(curve.thresholds.empty() || (curve.thresholds.size() == static_cast<Index>(table_width) &&
                                       curve.widths.size() == curve.thresholds.size()),
          "The curve of missing cells has the wrong number of columns.");
  if (!model.linear) return;
  detail::check(*model.linear);
  require(model.linear->components.mean.rows() == width,
          "The linear fit has the wrong number of columns.");
}

Cells cells_of(const Observations& X, const Imputer& model, const Layout& layout) {
  const Observations marked = prepared(X, {model.detection_limits, model.missing_curve});
  Cells cells{Matrix(shape_of(X.values).rows, layout.width(), kNaN), {}};
  if (marked.has_sides()) cells.bounds.resize(cells.values.size());
  for (Index i = 0; i < cells.rows(); ++i) {
    for_each_observed(marked.values, i, [&](Index j, double x) {
      if (layout.levels(j)) return;
      const Index cell = i * layout.width() + layout.first(j);
      const int side = cells.bounds.empty() ? 0 : marked.side(side_array::censored, i, j);
      if (side == 0) {
        cells.values[cell] = x;
        return;
      }
      const double softness = marked.side(side_array::blur, i, j);
      cells.bounds[cell] = {side, x, softness,
                            softness > 0 ? model.missing_curve.random_share : 0.0};
    });
    // No limit applies to the numbers that name levels.
    for_each_observed(X.values, i, [&](Index j, double x) {
      const std::vector<double>* levels = layout.levels(j);
      if (!levels) return;
      const auto found = std::find(levels->begin(), levels->end(), x);
      if (found != levels->end()) layout.set_level(j, found - levels->begin(), cells.values.row(i));
    });
  }
  return cells;
}

}  // namespace bayesmf::detail::imputer
