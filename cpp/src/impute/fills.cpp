#include "impute/fills.hpp"

#include <algorithm>

#include "data/rows.hpp"
#include "impute/input.hpp"
#include "support/require.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {

bool Fills::is_empty(Index row) const {
  for (Index cell = row * cells.columns(); cell < (row + 1) * cells.columns(); ++cell) {
    if (!is_hole(screened.values[cell]) || cells.is_censored(cell)) return false;
  }
  return true;
}

double Fills::value(Index cell, double error) const {
  const Columns& columns = model.columns;
  const Index j = cell % cells.columns();
  double x = std::clamp(to_data(columns, j, blend.mean[cell] + error), columns.floor[j],
                        columns.ceiling[j]);
  if (cells.has_hard_bound(cell)) {
    const Bound& bound = cells.bounds[cell];
    x = bound.side < 0 ? std::min(x, bound.limit) : std::max(x, bound.limit);
  }
  return x;
}

bool Fills::is_skewed(Index cell) const {
  return cells.has_hard_bound(cell) || model.columns.two_valued[cell % cells.columns()] != 0;
}

double Fills::skewed_value(Index cell, double deviations) const {
  const Columns& columns = model.columns;
  const Index j = cell % cells.columns();
  if (!cells.has_hard_bound(cell)) {
    const double low = columns.floor[j], high = columns.ceiling[j];
    const double chance_of_high = (value(cell, 0.0) - low) / (high - low);
    return std::erfc(deviations / std::sqrt(2.0)) / 2 < chance_of_high ? high : low;
  }
  // The distance beyond the limit is taken to be Gamma, in the form of Wilson and Hilferty. No tail
  // of a Gaussian varies more than an exponential distribution.
  const Bound& bound = cells.bounds[cell];
  const double distance = bound.side * (blend.mean[cell] - to_working(columns, j, bound.limit));
  if (distance <= 0) return value(cell, 0.0);
  const double third = std::min(std::sqrt(blend.variance[cell]) / distance, 1.0) / 3;
  const double root = std::max(1 - square(third) + bound.side * deviations * third, 0.0);
  return value(cell, bound.side * distance * (root * square(root) - 1));
}

void check(const Imputer& model, const MatrixView& X, const SideData& sides) {
  check(model);
  const std::size_t width = check_table(X, sides).size();
  require(width == model.n_observed.size(), "X has ", width,
          " columns, but the imputer was fitted to ", model.n_observed.size(), ".");
}

void for_each_run(const Imputer& model, const Observations& X, const Workers& workers,
                  const std::function<void(const Fills&)>& use) {
  const Shape shape = shape_of(X.values);
  const Censoring censoring{model.detection_limits, model.missing_curve};
  const Index run = rows_at_once(shape.columns);
  const Predictors predictors(model);
  workers.run(divide_up(shape.rows, run), 4e3 * run * shape.columns, [&](Index r) {
    const Cells cells =
        cells_of(slice(X, {r * run, std::min(shape.rows, (r + 1) * run)}), censoring);
    Fills fills{model, r * run, cells, cells, {cells.rows(), cells.columns()}, {}};
    const double* values = cells.values.data();
    if (std::none_of(values, values + cells.values.size(), is_hole)) return use(fills);
    fills.screened = predictors.screened(cells);
    const Forecasts forecasts = predictors.forecasts(fills.screened);
    fills.linear = forecasts[predictor::linear].mean;
    for (Index cell = 0; cell < cells.values.size(); ++cell) {
      if (!is_hole(values[cell])) continue;
      const Moment blend =
          blended(opinions_at(forecasts, cell), model.weights, model.columns, cell % shape.columns);
      fills.blend.mean[cell] = blend.mean;
      fills.blend.variance[cell] = blend.variance;
    }
    use(fills);
  });
}

}  // namespace bayesmf::detail::imputer

namespace bayesmf {

using namespace detail;
using namespace detail::imputer;

Matrix impute(const Imputer& model, const MatrixView& X, const SideData& sides, int threads,
              const Callbacks& callbacks) {
  imputer::check(model, X, sides);
  Matrix filled = Matrix::uninitialized(shape_of(X).rows, shape_of(X).columns);
  for_each_run(
      model, {X, sides}, {available_threads(threads), callbacks.poll}, [&](const Fills& fills) {
        double* out = filled.row(fills.first_row);
        for (Index cell = 0; cell < fills.cells.values.size(); ++cell) {
          out[cell] = fills.cells.values[cell];
          if (!is_hole(out[cell])) continue;
          const bool either_or = fills.is_skewed(cell) && !fills.cells.has_hard_bound(cell);
          out[cell] = either_or ? fills.skewed_value(cell, 0.0) : fills.value(cell, 0.0);
        }
      });
  return filled;
}

Interval predict_interval(const Imputer& model, const MatrixView& X, double level,
                          const SideData& sides, int threads, const Callbacks& callbacks) {
  require(level > 0 && level < 1, "level is ", level,
          ", but must lie between 0 and 1, as 0.95 does.");
  imputer::check(model, X, sides);
  const Shape shape = shape_of(X);
  Interval interval{Matrix::uninitialized(shape.rows, shape.columns),
                    Matrix::uninitialized(shape.rows, shape.columns)};
  // An interval always holds its fill.
  const double below = std::min(error_quantile(model.calibration, (1 - level) / 2), 0.0);
  const double above = std::max(error_quantile(model.calibration, (1 + level) / 2), 0.0);
  const double gaussian = gaussian_quantile((1 + level) / 2);
  for_each_run(
      model, {X, sides}, {available_threads(threads), callbacks.poll}, [&](const Fills& fills) {
        double *lower = interval.lower.row(fills.first_row),
               *upper = interval.upper.row(fills.first_row);
        for (Index i = 0, cell = 0; i < fills.cells.rows(); ++i) {
          // Held-out cells say little of a row that has none, so it gets at least its columns'
          // spread.
          const double least_reach = fills.is_empty(i) ? gaussian : 0.0;
          for (Index j = 0; j < shape.columns; ++j, ++cell) {
            if (!is_hole(fills.cells.values[cell])) {
              lower[cell] = upper[cell] = fills.cells.values[cell];
            } else if (model.n_observed[j] == 0) {
              lower[cell] = -(upper[cell] = kInfinity);
            } else if (fills.is_skewed(cell)) {
              lower[cell] = fills.skewed_value(cell, -gaussian);
              upper[cell] = fills.skewed_value(cell, gaussian);
            } else {
              const double unit =
                  error_unit(model.calibration, model.columns, j, fills.blend.variance[cell]);
              const double least = least_reach * model.columns.deviation[j];
              lower[cell] = fills.value(cell, std::min(below * unit, -least));
              upper[cell] = fills.value(cell, std::max(above * unit, least));
            }
          }
        }
      });
  return interval;
}

}  // namespace bayesmf
