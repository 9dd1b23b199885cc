#include "model/profile.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/spreads.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {

// All that does not depend on the choice of units.
struct Survey {
  ColumnTotals totals;
  Profile profile;  // in the data's units, with a spread of 0 for a column that has none
  Matrix own_units;
};

namespace {

// The mean square of working cells beyond which float sums would lose the noise.
constexpr double kLargestFloatLevel = 1e3;

Matrix part(const ColumnTotals& found, Index row) { return found.sums.slice(row, row + 1).clone(); }

const double* peak_of(const ColumnTotals& found) {
  Index best = 0;
  for (Index c = 1; c < found.largest.rows(); ++c) {
    if (found.largest(c, cell::value) > found.largest(best, cell::value)) best = c;
  }
  return found.largest.row(best);
}

Profile counted(const Shape& shape, const ColumnTotals& found) {
  Profile p;
  p.shape = shape;
  p.peak_row = static_cast<Index>(peak_of(found)[cell::row]);
  p.peak_column = static_cast<Index>(peak_of(found)[cell::column]);
  require(found.infinite_cells == 0, "X contains infinity in ", found.infinite_cells,
          " cell(s), the first at row ", p.peak_row, ", column ", p.peak_column,
          ". Replace them with NaN to treat them as missing.");
  p.n_observed = part(found, column_sum::count);
  p.energy = part(found, column_sum::squares);
  p.checksum = part(found, column_sum::checksum);
  p.observed = sum(p.n_observed);
  p.n_nonzero = part(found, column_sum::nonzero);
  p.nonzero = sum(p.n_nonzero);
  p.peak = peak_of(found)[cell::value];
  p.single_precision = shape.single_precision;
  p.summary.n_samples = shape.rows;
  p.summary.n_missing = shape.rows * shape.columns - static_cast<Index>(p.observed);
  p.summary.empty_rows = found.empty_rows;
  p.summary.empty_columns =
      std::count(p.n_observed.data(), p.n_observed.data() + shape.columns, 0.0);
  p.covariates = found.covariates;
  p.n_censored = part(found, column_sum::censored);
  p.summary.n_censored = static_cast<Index>(sum(p.n_censored));
  for (Index j = 0; j < shape.columns; ++j)
    p.summary.censored_columns += p.n_censored[j] > 0 && p.n_censored[j] == p.n_observed[j];
  const double mass = sum(part(found, column_sum::magnitude));
  if (mass > 0) p.summary.negative_share = sum(part(found, column_sum::negative)) / mass;
  return p;
}

bool is_in_float_range(const Profile& p) {
  const auto [least, most] = std::minmax_element(p.units.data(), p.units.row(1));
  return *least > 1e-20 && *most < 1e20 && sum(p.energy) < 1e24;
}

// Cells of a deviation that is typical for their column's unit get a weight of 1.
Matrix deviation_units_of(const ColumnTotals& found, const Profile& p) {
  const double logs = sum(part(found, column_sum::log_deviation)) + p.log_jacobian();
  return scaled(p.units, std::exp(logs / p.observed));
}

void weigh_by_deviations(const ColumnTotals& found, const Matrix& deviation_units, Profile& p) {
  p.deviation_units = deviation_units;
  p.typical_deviations = deviation_units.clone();
  for (Index j = 0; j < p.shape.columns; ++j) {
    p.energy[j] =
        found.sums(column_sum::weighted_squares, j) * square(deviation_units[j] * p.gains[j]);
    if (p.n_observed[j] > 0)
      p.typical_deviations[j] =
          std::exp(found.sums(column_sum::log_deviation, j) / p.n_observed[j]);
  }
}

// A few dozen values of each column.
ColumnSamples sample_columns(Executor& executor, const Profile& p, Random random) {
  const double for_column =
      std::clamp(2e6 / p.shape.columns, 8.0, std::max(32.0, 8e3 / p.shape.columns));
  const double rows = std::ceil(for_column * p.shape.rows * p.shape.columns / p.observed);
  const auto count = static_cast<Index>(std::min(rows, 1.0 * p.shape.rows));
  const Matrix cells =
      executor.run(Gather{stratified(p.shape.rows, count, random), all_of(p.shape.columns)}).cells;
  ColumnSamples columns(p.shape.columns);
  for (auto& values : columns) values.reserve(static_cast<std::size_t>(for_column) + 1);
  for (Index c = 0; c < cells.rows(); ++c) {
    columns[static_cast<Index>(cells(c, cell::column))].push_back(cells(c, cell::value));
  }
  return columns;
}

double first_positive(std::initializer_list<double> choices) {
  for (const double choice : choices) {
    if (choice > 0) return choice;
  }
  return 1.0;
}

// The mean size of a column's values that are not zero, less the largest, which may be wild. That
// one is about the sum of their squares over their sum.
double size_of_nonzeros(const ColumnTotals& found, Index j) {
  const double count = found.sums(column_sum::nonzero, j),
               total = found.sums(column_sum::magnitude, j);
  const double rest = total - found.sums(column_sum::squares, j) / total;
  return count > 1 && rest > 0 ? rest / (count - 1) : total / std::max(count, 1.0);
}

// The deviation of a column whose sampled values were all alike, or 0 if all its values are.
double rare_spread(const ColumnTotals& found, Index j) {
  const auto sum = [&](Index part) { return found.sums(part, j); };
  const double count = std::max(sum(column_sum::count), 1.0),
               level = sum(column_sum::squares) / count;
  const double variance =
      level - square((sum(column_sum::magnitude) - 2 * sum(column_sum::negative)) / count);
  return variance > 1e-10 * level ? std::min(std::sqrt(variance), size_of_nonzeros(found, j)) : 0.0;
}

// See ColumnUnits. If the sample has few values besides the median, their size comes from the whole
// column: the mean size of the values that are not zero.
double tie_slack(const ColumnTotals& found, Index j, const std::vector<double>& sample,
                 double median, double spread) {
  const auto others = sample.size() - std::count(sample.begin(), sample.end(), median);
  const double size = median == 0 ? size_of_nonzeros(found, j) : std::abs(median);
  if (others == 0 || (median == 0 && others < kFewestForSpread)) spread = std::max(spread, size);
  return tie_chance(sample) * spread;
}

Survey survey_of(Executor& executor, int threads) {
  const ColumnTotals found = executor.run(SumColumns{});
  Profile p = counted(executor.shape(), found);
  require(p.observed > 0, "Every cell of X is missing, so there is nothing to fit.");
  const Index n = p.shape.columns;

  auto columns = sample_columns(executor, p, Random(0, 1));
  p.medians = Matrix(1, n), p.spreads = Matrix(1, n), p.tie_slack = Matrix(1, n);
  std::vector<double> spreads(n), known;
  for_each_index(n, threads, 2e4, [&](Index j) {
    p.medians[j] = median(columns[j]);
    spreads[j] = spread_about(columns[j], p.medians[j]);
    p.tie_slack[j] = tie_slack(found, j, columns[j], p.medians[j], spreads[j]);
  });
  for (Index j = 0; j < n; ++j) {
    if (spreads[j] > 0 && columns[j].size() >= kFewestForSpread) known.push_back(spreads[j]);
  }
  if (!known.empty()) {
    // A few columns far beyond the rest count too, at a discount.
    p.summary.spread_ratio = std::max(quantile(known, 0.95) / quantile(known, 0.05),
                                      quantile(known, 1.0) / median(known) / 5);
  }
  const auto values = thinned(columns, Matrix(1, n));
  const auto deviations = thinned(columns, p.medians);
  const double common = p.common_unit =
      first_positive({spread_about(deviations, 0.0), spread_about(values, 0.0), p.peak});
  p.resolution = resolution_of(values);

  for (Index j = 0; j < n; ++j) {
    if (spreads[j] == 0) spreads[j] = rare_spread(found, j);
    // A column's only value that differs can be compared with nothing but the other columns.
    const double alike = std::count(columns[j].begin(), columns[j].end(), p.medians[j]);
    if ((p.n_nonzero[j] == 1 || alike + 1 == p.n_observed[j]) &&
        p.n_observed[j] >= kFewestForSpread) {
      for (double* size : {&spreads[j], &p.tie_slack[j]}) *size = std::min(*size, 3 * common);
    }
    // A few values near a limit say nothing of the spread beyond it.
    if (p.n_censored[j] > 0 && p.n_observed[j] - p.n_censored[j] < kFewestForSpread)
      spreads[j] = std::max(spreads[j], std::min(common, std::abs(p.medians[j])));
    p.constant.push_back(spreads[j] == 0 && p.n_observed[j] >= kFewestForSpread);
  }
  // Constant columns are given the other columns' typical noise, so there must be others.
  if (std::count(p.constant.begin(), p.constant.end(), true) == n) p.constant.assign(n, false);
  shrink(spreads, columns, common);
  Matrix own_units(1, n);
  for (Index j = 0; j < n; ++j) {
    p.spreads[j] = spreads[j];
    own_units[j] = first_positive(
        {spreads[j], p.n_observed[j] >= kFewestForSpread ? std::abs(p.medians[j]) : 0.0, common});
  }
  return {found, p, own_units};
}

}  // namespace

double Profile::log_jacobian() const {
  double total = 0.0;
  for (Index j = 0; j < units.size(); ++j) total -= n_observed[j] * std::log(units[j]);
  for (Index j = 0; j < deviation_units.size(); ++j)
    total += n_observed[j] * std::log(deviation_units[j] / typical_deviations[j]);
  return total;
}

Profile profile_of(Executor& executor, bool own_units, int threads) {
  Profile surveyed;
  surveyed.survey = std::make_shared<Survey>(survey_of(executor, threads));
  return with_units(executor, surveyed, own_units);
}

Profile with_units(Executor& executor, const Profile& earlier, bool own_units) {
  const Survey& survey = *earlier.survey;
  Profile p = survey.profile;
  p.survey = earlier.survey;
  const bool has_deviations = sum(part(survey.totals, column_sum::with_deviation)) > 0;
  own_units |= has_deviations;
  const Index n = p.shape.columns;
  const double common = p.common_unit;
  p.units = own_units ? survey.own_units : Matrix(1, n, common);
  p.score_unit = own_units ? 1.0 : std::sqrt(common);
  p.gains = inverses(p.units);
  for (Matrix* each : {&p.medians, &p.spreads, &p.tie_slack, &p.energy, &p.checksum})
    *each = scaled_columns(*each, p.gains);
  p.energy = scaled_columns(p.energy, p.gains);  // of squares
  std::replace(p.spreads.data(), p.spreads.row(1), 0.0, 1.0);
  // Squares in such units overflow or vanish.
  if (p.peak > 1e100 || common < 1e-100)
    p.energy = part(executor.run(SumColumns{p.gains}), column_sum::squares);
  if (has_deviations) weigh_by_deviations(survey.totals, deviation_units_of(survey.totals, p), p);

  p.single_precision &= dot(p.medians, p.medians) < kLargestFloatLevel * n;
  p.in_float_range = is_in_float_range(p);
  // All columns share this floor, so one that is far from zero, such as a time, must not set it.
  std::vector<double> sizes;
  for (Index j = 0; j < n; ++j) sizes.push_back(std::abs(p.medians[j]));
  p.variance_floor =
      (p.shape.single_precision ? 1e-6 : 1e-10) + square(100 * p.rounding() * median(sizes));
  if (!own_units) p.least_variance = square(p.resolution / common) / 12;
  return p;
}

Profile profile_in_units(Executor& executor, const Matrix& units, const Matrix& deviation_units) {
  const Matrix gains = inverses(units);
  const ColumnTotals found = executor.run(SumColumns{gains});
  Profile p = counted(executor.shape(), found);
  p.single_precision &= sum(p.energy) < kLargestFloatLevel * p.observed;
  p.units = units;
  p.gains = gains;
  p.in_float_range = is_in_float_range(p);
  if (!deviation_units.empty()) weigh_by_deviations(found, deviation_units, p);
  return p;
}

void require_countable(const Profile& data) {
  // A double holds whole numbers up to 2^53. This leaves room for totals of such counts.
  constexpr double kLargestCount = 0x1p64;
  require(data.peak <= kLargestCount, "X holds ", data.peak, " at row ", data.peak_row, ", column ",
          data.peak_column, ", which is too large for a count. Use BayesianNMF for measurements.");
}

}  // namespace bayesmf::detail
