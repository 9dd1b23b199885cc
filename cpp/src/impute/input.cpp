#include "impute/input.hpp"

#include <algorithm>
#include <numeric>

#include "data/rows.hpp"
#include "impute/predictors.hpp"
#include "model/checks.hpp"
#include "support/linalg.hpp"
#include "support/require.hpp"

namespace bayesmf::detail::imputer {
namespace {

bool is_finite(const Matrix& a) {
  return std::all_of(a.data(), a.data() + a.size(), [](double x) { return std::isfinite(x); });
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

}  // namespace

std::vector<Index> check_table(const MatrixView& X, const SideData& sides) {
  require(
      std::holds_alternative<DenseView<double>>(X) || std::holds_alternative<DenseView<float>>(X),
      "The imputer needs a dense X, with NaN for its holes. For a sparse one use RobustMF.");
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
  const Columns& c = model.columns;
  const std::size_t width = model.n_observed.size();
  for (const auto* part :
       {&c.center, &c.unit, &c.floor, &c.ceiling, &c.two_valued, &c.whole, &c.deviation, &c.lowest,
        &c.highest, &c.fence, &c.log_sign, &c.log_origin, &c.log_center, &c.log_unit,
        &model.held_out_error, &model.held_out_error_of_mean, &model.calibration.column_factors})
    require(width > 0 && part->size() == width && model.n_learned.size() == width,
            "The imputer's arrays differ in their number of columns.");
  for (std::size_t j = 0; j < width; ++j) {
    require(c.unit[j] > 0 && c.floor[j] <= c.ceiling[j] && c.lowest[j] <= c.highest[j] &&
                c.fence[j] >= 0,
            "The description of column ", j, " is out of range.");
  }
  require(model.weights.rows() == static_cast<Index>(width) &&
              model.weights.columns() == predictor::count &&
              model.calibration.error_quantiles.size() > 1,
          "The imputer lacks its weights or its quantiles.");
  const Donors& donors = model.donors;
  const bool has_local = donors.values.rows() > 0;
  require(has_local || model.linear, "The imputer has no predictor.");
  require(!has_local || (donors.values.columns() == static_cast<Index>(width) &&
                         donors.observed.rows() == donors.values.rows() &&
                         donors.observed.columns() == donors.values.columns()),
          "The donors' arrays do not fit together.");
  std::vector<Index> grouped;
  for (const ColumnGroup& group : model.groups) {
    grouped.insert(grouped.end(), group.columns.begin(), group.columns.end());
    for (const Ensemble* ensemble : {&group.plain, &group.logarithmic}) {
      check(ensemble->global, group.columns.size());
      require(ensemble->global.means.rows() == 1 && ensemble->local.empty() != has_local &&
                  !group.columns.empty(),
              "A group of columns has the wrong mixtures.");
      for (const LocalMixture& mixture : ensemble->local) check(mixture, group.columns.size());
    }
  }
  std::sort(grouped.begin(), grouped.end());
  require(grouped == indices({0, static_cast<Index>(width)}),
          "The groups do not hold each column once.");
  check_limits(model.detection_limits, width);
  const MissingCurve& curve = model.missing_curve;
  require(curve.thresholds.empty() || (curve.thresholds.size() == static_cast<Index>(width) &&
                                       curve.widths.size() == curve.thresholds.size()),
          "The curve of missing cells has the wrong number of columns.");
  if (!model.linear) return;
  detail::check(*model.linear);
  require(model.linear->components.mean.rows() == static_cast<Index>(width),
          "The linear fit has the wrong number of columns.");
}

Cells cells_of(const Observations& X, const Censoring& censoring) {
  const Observations marked = prepared(X, censoring);
  const Shape shape = shape_of(X.values);
  Cells cells{Matrix(shape.rows, shape.columns, kNaN), {}};
  if (marked.has_sides()) cells.bounds.resize(cells.values.size());
  for (Index i = 0; i < shape.rows; ++i) {
    for_each_observed(marked.values, i, [&](Index j, double x) {
      const auto side = static_cast<int>(marked.side(side_array::censored, i, j));
      if (side == 0) {
        cells.values(i, j) = x;
        return;
      }
      const double softness = marked.side(side_array::blur, i, j);
      cells.bounds[i * shape.columns + j] = {side, x, softness,
                                             softness > 0 ? censoring.curve.random_share : 0.0};
    });
  }
  return cells;
}

Cells rows_of(const Cells& cells, const std::vector<Index>& rows) {
  Cells chosen{detail::rows_of(cells.values, rows), {}};
  for (std::size_t i = 0; i < rows.size() && !cells.bounds.empty(); ++i)
    chosen.bounds.insert(chosen.bounds.end(), cells.bounds_of(rows[i]),
                         cells.bounds_of(rows[i] + 1));
  return chosen;
}

std::vector<Index> indices(Range range) {
  std::vector<Index> all(range.size());
  std::iota(all.begin(), all.end(), range.begin);
  return all;
}

Index rows_at_once(Index columns) { return std::clamp<Index>((1 << 16) / columns, 16, 256); }

}  // namespace bayesmf::detail::imputer
