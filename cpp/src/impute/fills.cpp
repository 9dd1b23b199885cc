#include "impute/fills.hpp"

#include "data/rows.hpp"
#include "impute/input.hpp"
#include "impute/truncation.hpp"
#include "support/require.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

const Imputer& checked(const Imputer& model, const MatrixView& X, const SideData& sides) {
  check(model);
  const std::size_t width = check_table(X, sides).size();
  require(width == model.n_observed.size(), "X has ", width,
          " columns, but the imputer was fitted to ", model.n_observed.size(), ".");
  return model;
}

// Whether a cell is known to lie between 0 and a limit.
bool is_trace(const Fills& fills, Index cell) {
  return fills.cells.has_hard_bound(cell) && fills.cells.bounds[cell].side < 0 &&
         fills.cells.bounds[cell].limit > 0 &&
         fills.model.columns.floor[cell % fills.cells.columns()] >= 0;
}

// The quantile of a Gamma distribution, in the form of Wilson and Hilferty. No tail of a Gaussian
// varies more than an exponential distribution.
double gamma_quantile(double mean, double deviation, double deviations) {
  // No held-out cell lies beyond a limit, so none can calibrate these deviations. Where limits are
  // put on complete tables, the true errors are about this many times as large.
  constexpr double kInflation = 1.5;
  if (mean <= 0) return 0.0;
  const double third = std::min(kInflation * deviation / mean, 1.0) / 3;
  return mean * std::pow(std::max(1 - square(third) + deviations * third, 0.0), 3);
}

}  // namespace

Moment Fills::moment(Index cell) const {
  const Columns& columns = model.columns;
  const Index j = cell % cells.columns();
  const Opinions opinions = opinions_at(forecasts, cell);
  Moment fill = blended(opinions, model, columns, j);
  if (!is_trace(*this, cell)) return fill;
  // Where 0 is within reach of the limit, only the logarithm's predictions keep clear of it.
  const bool is_near_zero = cells.bounds[cell].limit < 3 * columns.unit[j] * columns.deviation[j];
  if (is_near_zero && is_log_of_value(columns, j)) return opinions[predictor::logarithmic];
  const Bound positive{1, to_working(columns, j, 0.0)};
  fill.mean += fill.variance * truncation(fill.mean, fill.variance, positive).shift;
  return fill;
}

double Fills::unit(Index cell, Moment moment) const {
  const Index j = cell % cells.columns();
  const double unit = error_unit(model.calibration, model.columns, j, moment.variance);
  // Held-out cells cannot calibrate a column that has a handful, where the others have many.
  const auto n = static_cast<double>(model.n_learned[j]);
  if (n >= 10 || (n > 2 && n * kRare > model.n_rows_learned)) return unit;
  // Two cells fit any line. The factor is about what Student's t asks for a sample of n.
  const double least = n > 2 ? 0.0 : model.columns.deviation[j];
  return std::max(unit, least) * (n < 2 ? 1.0 : 1 + 3 / (n - 1.5));
}

double Fills::value(Index cell, double z) const {
  const Columns& columns = model.columns;
  const Index j = cell % cells.columns();
  const double x = to_data(columns, j, z),
               inside = std::clamp(x, columns.floor[j], columns.ceiling[j]);
  if (!cells.has_hard_bound(cell)) return inside;
  const double limit = cells.bounds[cell].limit;
  if (is_trace(*this, cell)) return std::clamp(x, limit * 1e-6, limit * (1 - 1e-6));
  return cells.bounds[cell].side < 0 ? std::min(inside, limit) : std::max(inside, limit);
}

bool Fills::is_skewed(Index cell) const {
  return cells.has_hard_bound(cell) || model.columns.two_valued[cell % cells.columns()] != 0;
}

double Fills::skewed_value(Index cell, double deviations) const {
  const Columns& columns = model.columns;
  const Index j = cell % cells.columns();
  const Moment fill = moment(cell);
  const double mean = value(cell, fill.mean),
               deviation = columns.unit[j] * std::sqrt(fill.variance);
  if (!cells.has_hard_bound(cell)) {
    const double low = columns.floor[j], high = columns.ceiling[j];
    return std::erfc(deviations / std::sqrt(2.0)) / 2 < (mean - low) / (high - low) ? high : low;
  }
  // The distance beyond the limit is taken to be Gamma: in logarithms, if the value is positive.
  const auto& [side, limit, softness, random_share] = cells.bounds[cell];
  double x = limit + side * gamma_quantile(side * (mean - limit), deviation, side * deviations);
  if (is_trace(*this, cell)) {
    const double variance = std::log1p(square(deviation / mean));
    const double distance = std::log(limit / mean) + variance / 2;
    x = limit * std::exp(-gamma_quantile(distance, std::sqrt(variance), -deviations));
  }
  return value(cell, to_working(columns, j, x));
}

std::vector<double> Fills::chances(Index cell, Index n_levels) const {
  return level_chances([&](Index k) { return opinions_at(forecasts, cell + k); }, n_levels, model,
                       model.columns, cell % cells.columns());
}

Filler::Filler(const Imputer& fitted, const MatrixView& X, const SideData& sides, int threads,
               const Callbacks& callbacks)
    : model(checked(fitted, X, sides)),
      table(X, sides),
      workers{available_threads(threads), callbacks.poll},
      layout(model),
      screen(model),
      predictors(model, needs_of(model)) {
  if (!is_time_series(model)) return;
  const Cells all = cells_of(table, model, layout);
  series.emplace(model, trusted_in_time(model.columns, all, screen.screened(all)), workers);
}

void Filler::for_each_run(const std::function<void(Range, const Fills&)>& use) const {
  workers.for_each_run(shape_of(table.values).rows, layout.width(), [&](Range rows) {
    const Cells cells = cells_of(slice(table, rows), model, layout);
    Fills fills{model, cells, cells, {}};
    if (count_missing(cells.values) > 0) {
      fills.screened = screen.screened(cells);
      fills.forecasts = predictors.forecasts(fills.screened);
    }
    if (series) fills.forecasts[predictor::time] = rows_of(series->forecast(), indices(rows));
    use(rows, fills);
  });
}

void Filler::fill(Range rows, const Fills& fills, double* out,
                  const std::function<void(double&, Index, Index)>& visit) const {
  const Index width = layout.table_width();
  for (Index i = 0; i < rows.size(); ++i, out += width) {
    std::fill_n(out, width, kNaN);
    for_each_observed(table.values, rows.begin + i, [&](Index j, double x) { out[j] = x; });
    for (Index j = 0; j < width; ++j) {
      const Index cell = i * layout.width() + layout.first(j);
      if (is_missing(out[j]) || fills.cells.is_censored(cell)) visit(out[j], j, cell);
    }
  }
}

}  // namespace bayesmf::detail::imputer

namespace bayesmf {

using namespace detail;
using namespace detail::imputer;

Matrix impute(const Imputer& model, const MatrixView& X, const SideData& sides, int threads,
              const Callbacks& callbacks) {
  const Filler filler(model, X, sides, threads, callbacks);
  Matrix filled = Matrix::uninitialized(shape_of(X).rows, shape_of(X).columns);
  filler.for_each_run([&](Range rows, const Fills& fills) {
    filler.fill(rows, fills, filled.row(rows.begin), [&](double& out, Index j, Index cell) {
      if (const std::vector<double>* levels = filler.layout.levels(j)) {
        const std::vector<double> chances = fills.chances(cell, levels->size());
        out = (*levels)[std::max_element(chances.begin(), chances.end()) - chances.begin()];
      } else if (fills.is_skewed(cell) && !fills.cells.has_hard_bound(cell)) {
        out = fills.skewed_value(cell, 0.0);
      } else {
        out = fills.value(cell, fills.moment(cell).mean);
      }
    });
  });
  return filled;
}

Interval predict_interval(const Imputer& model, const MatrixView& X, double level,
                          const SideData& sides, int threads, const Callbacks& callbacks) {
  require(level > 0 && level < 1, "level is ", level,
          ", but must lie between 0 and 1, as 0.95 does.");
  const Filler filler(model, X, sides, threads, callbacks);
  const Shape shape = shape_of(X);
  Interval interval{Matrix::uninitialized(shape.rows, shape.columns),
                    Matrix::uninitialized(shape.rows, shape.columns)};
  const double gaussian = gaussian_quantile((1 + level) / 2);
  filler.for_each_run([&](Range rows, const Fills& fills) {
    const Index width = fills.cells.columns();
    // Held-out cells say little of a row that has none, so it gets at least its columns' spread.
    std::vector<bool> is_blank;
    for (Index i = 0; i < rows.size(); ++i)
      is_blank.push_back(!filler.series &&
                         count_missing(fills.screened.values.slice(i, i + 1)) == width);
    for (const double side : {-1.0, 1.0}) {
      Matrix& ends = side < 0 ? interval.lower : interval.upper;
      // An interval always holds its fill.
      const double reach =
          std::max(side * error_quantile(model.calibration, (1 + side * level) / 2), 0.0);
      filler.fill(rows, fills, ends.row(rows.begin), [&](double& out, Index j, Index cell) {
        if (model.n_observed[j] == 0) {
          out = side * kInfinity;
        } else if (fills.is_skewed(cell)) {
          out = fills.skewed_value(cell, side * gaussian);
        } else {
          const Moment fill = fills.moment(cell);
          const bool is_unknown = is_blank[cell / width] && !fills.cells.is_censored(cell);
          const double least = is_unknown * gaussian * model.columns.deviation[cell % width];
          out =
              fills.value(cell, fill.mean + side * std::max(reach * fills.unit(cell, fill), least));
        }
      });
      for (const Category& category : model.categories) {
        for (Index i = rows.begin; i < rows.end; ++i) ends(i, category.column) = kNaN;
      }
    }
  });
  return interval;
}

Matrix level_probabilities(const Imputer& model, const MatrixView& X, Index column,
                           const SideData& sides, int threads, const Callbacks& callbacks) {
  const Filler filler(model, X, sides, threads, callbacks);
  require(column >= 0 && column < shape_of(X).columns && filler.layout.levels(column), "Column ",
          column, " is not one of the imputer's categories.");
  const Index n = filler.layout.levels(column)->size();
  Matrix all(shape_of(X).rows, n);
  filler.for_each_run([&](Range rows, const Fills& fills) {
    for (Index i = 0; i < rows.size(); ++i) {
      const Index cell = i * fills.cells.columns() + filler.layout.first(column);
      double* out = all.row(rows.begin + i);
      if (is_missing(fills.cells.values[cell])) {
        std::copy_n(fills.chances(cell, n).begin(), n, out);
      } else {
        std::copy_n(fills.cells.values.data() + cell, n - 1, out + 1);
        out[0] = std::count(out + 1, out + n, 1.0) == 0;
      }
    }
  });
  return all;
}

}  // namespace bayesmf
