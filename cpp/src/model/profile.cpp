#include "model/profile.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kDeviationsInMedian = 1.4826;  // a Gaussian's deviation over its median one
constexpr double kTiedShare = 0.1;
constexpr std::size_t kFewestForSpread = 8;  // values
// The mean square of working cells beyond which float sums would lose the noise.
constexpr double kLargestFloatLevel = 1e3;

Statistics column_sums(Executor& executor, const Matrix& gains) {
  Pass pass;
  pass.task = Task::sum_columns;
  pass.gains = gains;
  return executor.run(pass).statistics;
}

Matrix part(const Statistics& found, Index row) {
  return found.column_sums.slice(row, row + 1).clone();
}

const double* peak_of(const Statistics& found) {
  Index best = 0;
  for (Index c = 1; c < found.cells.rows(); ++c) {
    if (found.cells(c, cell::value) > found.cells(best, cell::value)) best = c;
  }
  return found.cells.row(best);
}

Profile counted(const Shape& shape, const Statistics& found) {
  Profile p;
  p.shape = shape;
  p.peak_row = static_cast<Index>(peak_of(found)[cell::row]);
  p.peak_column = static_cast<Index>(peak_of(found)[cell::column]);
  require(found.infinite_cells == 0, "X contains infinity in ", found.infinite_cells,
          " cell(s), the first at row ", p.peak_row, ", column ", p.peak_column,
          ". Replace them with NaN to treat them as missing.");
  p.counts = part(found, column_sum::count);
  p.energy = part(found, column_sum::squares);
  p.checksum = part(found, column_sum::checksum);
  p.observed = sum(p.counts);
  p.nonzero_counts = part(found, column_sum::nonzero);
  p.nonzero = sum(p.nonzero_counts);
  p.peak = peak_of(found)[cell::value];
  p.single_precision = shape.single_precision;
  p.summary.n_samples = shape.rows;
  p.summary.n_missing = shape.rows * shape.columns - static_cast<Index>(p.observed);
  p.summary.empty_rows = found.empty_rows;
  p.summary.empty_columns = std::count(p.counts.data(), p.counts.data() + shape.columns, 0.0);
  p.covariates = found.rows;
  p.censored = part(found, column_sum::censored);
  p.summary.n_censored = static_cast<Index>(sum(p.censored));
  for (Index j = 0; j < shape.columns; ++j)
    p.summary.censored_columns += p.censored[j] > 0 && p.censored[j] == p.counts[j];
  const double mass = sum(part(found, column_sum::magnitude));
  if (mass > 0) p.summary.negative_share = sum(part(found, column_sum::negative)) / mass;
  return p;
}

Matrix inverses(const Matrix& a) {
  Matrix result = a.clone();
  for (Index j = 0; j < a.size(); ++j) result[j] = 1 / a[j];
  return result;
}

// Cells of a deviation that is typical for their column's unit get a weight of 1.
Matrix deviation_units_of(const Statistics& found, const Profile& p) {
  const double logs = sum(part(found, column_sum::log_deviation)) + p.log_jacobian();
  return scaled(p.units, std::exp(logs / p.observed));
}

void weigh_by_deviations(const Statistics& found, const Matrix& deviation_units, Profile& p) {
  p.deviation_units = deviation_units;
  p.typical_deviations = deviation_units.clone();
  for (Index j = 0; j < p.shape.columns; ++j) {
    p.energy[j] = found.column_sums(column_sum::weighted_squares, j) *
                  square(deviation_units[j] * p.gains[j]);
    if (p.counts[j] > 0)
      p.typical_deviations[j] =
          std::exp(found.column_sums(column_sum::log_deviation, j) / p.counts[j]);
  }
}

// A few dozen values of each column.
std::vector<std::vector<double>> sample_columns(Executor& executor, const Profile& p,
                                                Random random) {
  const double for_column =
      std::clamp(2e6 / p.shape.columns, 8.0, std::max(32.0, 8e3 / p.shape.columns));
  const double rows = std::ceil(for_column * p.shape.rows * p.shape.columns / p.observed);
  Pass pass;
  pass.task = Task::gather;
  pass.chosen_rows =
      stratified(p.shape.rows, static_cast<Index>(std::min(rows, 1.0 * p.shape.rows)), random);
  pass.chosen_columns = stratified(p.shape.columns, p.shape.columns, random);
  const Matrix cells = executor.run(pass).statistics.cells;
  std::vector<std::vector<double>> columns(p.shape.columns);
  for (auto& values : columns) values.reserve(static_cast<std::size_t>(for_column) + 1);
  for (Index c = 0; c < cells.rows(); ++c) {
    columns[static_cast<Index>(cells(c, cell::column))].push_back(cells(c, cell::value));
  }
  return columns;
}

// The typical distance of those values that differ from the centre, so that a matrix that is mostly
// zeros takes its scale from the other cells. Zero if none differ by more than rounding.
double spread_about(const std::vector<double>& values, double center) {
  std::vector<double> distances;
  distances.reserve(values.size());
  for (const double x : values) {
    if (std::abs(x - center) > 1e-13 * std::abs(center)) distances.push_back(std::abs(x - center));
  }
  return kDeviationsInMedian * median(distances);
}

// At most a few thousand of f(column, value), evenly spread.
template <class Function>
std::vector<double> thinned(const std::vector<std::vector<double>>& columns, const Function& f) {
  std::size_t total = 0, place = 0;
  for (const auto& values : columns) total += values.size();
  const std::size_t step = (total / 4096) | 1;
  std::vector<double> result;
  for (std::size_t j = 0; j < columns.size(); place -= columns[j++].size()) {
    for (; place < columns[j].size(); place += step) result.push_back(f(j, columns[j][place]));
  }
  return result;
}

// The spacing of the values, if most of them repeat; and a value far commoner than its neighbours.
double find_ties(std::vector<double> values, std::optional<double>& tied_value) {
  std::sort(values.begin(), values.end());
  std::vector<double> distinct, counts;
  for (const double x : values) {
    if (distinct.empty() || x != distinct.back()) distinct.push_back(x), counts.push_back(0);
    ++counts.back();
  }
  if (distinct.size() < 2) return 0.0;
  const auto top = std::max_element(counts.begin(), counts.end());
  const double neighbour =
      std::max(top == counts.begin() ? 0.0 : top[-1], top + 1 == counts.end() ? 0.0 : top[1]);
  if (*top > std::max({kTiedShare * values.size(), 3 * neighbour, 4.0}))
    tied_value = distinct[top - counts.begin()];
  const double others = static_cast<double>(values.size()) - *top;
  if (others < 2.0 * (distinct.size() - 1)) return 0.0;
  std::adjacent_difference(distinct.begin(), distinct.end(), distinct.begin());
  distinct.erase(distinct.begin());
  return quantile(distinct, 0.25);
}

double first_positive(std::initializer_list<double> choices) {
  for (const double choice : choices) {
    if (choice > 0) return choice;
  }
  return 1.0;
}

// The deviation of a column whose sampled values were all alike, or 0 if all its values are.
double rare_spread(const Statistics& found, Index j) {
  const auto sum = [&](Index part) { return found.column_sums(part, j); };
  const double count = std::max(sum(column_sum::count), 1.0),
               level = sum(column_sum::squares) / count;
  const double variance =
      level - square((sum(column_sum::magnitude) - 2 * sum(column_sum::negative)) / count);
  return variance > 1e-10 * level ? std::sqrt(variance) : 0.0;
}

// Spreads from a few values differ by chance. So shrink their logarithms toward the common one, by
// the share of their variance that chance explains, but by no more than chance could.
void shrink(std::vector<double>& spreads, const std::vector<std::vector<double>>& columns,
            double common) {
  // The variance of the log of a median absolute deviation is this over the number of values.
  const auto chance = [&](std::size_t j) { return 1.36 / std::max(columns[j].size() - 1.0, 1.0); };
  std::vector<double> excess;
  for (std::size_t j = 0; j < spreads.size(); ++j) {
    if (spreads[j] > 0 && columns[j].size() >= kFewestForSpread)
      excess.push_back(square(std::log(spreads[j] / common)) - chance(j));
  }
  const double between = std::max(mean(excess), 0.0);
  for (std::size_t j = 0; j < spreads.size(); ++j) {
    if (!(spreads[j] > 0)) continue;
    const double most = 3 * std::sqrt(chance(j));
    spreads[j] /= std::exp(
        std::clamp(std::log(spreads[j] / common) * chance(j) / (chance(j) + between), -most, most));
  }
}

}  // namespace

double Profile::log_jacobian() const {
  double total = 0.0;
  for (Index j = 0; j < units.size(); ++j) total -= counts[j] * std::log(units[j]);
  for (Index j = 0; j < deviation_units.size(); ++j)
    total += counts[j] * std::log(deviation_units[j] / typical_deviations[j]);
  return total;
}

Matrix Profile::covariate_gains() const {
  Matrix result(1, n_covariates());
  for (Index c = 0; c < result.size(); ++c)
    result[c] = 1 / first_positive({std::sqrt(covariates.means(c, c) / shape.rows)});
  return result;
}

Profile profile_of(Executor& executor, bool own_units, int threads) {
  const Statistics found = column_sums(executor, {});
  Profile p = counted(executor.shape(), found);
  require(p.observed > 0, "Every cell of X is missing, so there is nothing to fit.");
  const bool has_deviations = sum(part(found, column_sum::with_deviation)) > 0;
  own_units |= has_deviations;
  const Index n = p.shape.columns;
  const double peak = peak_of(found)[cell::value];

  auto columns = sample_columns(executor, p, Random(0, 1));
  p.medians = Matrix(1, n);
  std::vector<double> spreads(n), known;
  run_team(threads_for(threads, 2e4 * n), [&](const Team& team) {
    const Range own = team.share(n);
    for (Index j = own.begin; j < own.end; ++j) {
      p.medians[j] = median(columns[j]);
      spreads[j] = spread_about(columns[j], p.medians[j]);
    }
  });
  for (Index j = 0; j < n; ++j) {
    if (spreads[j] > 0 && columns[j].size() >= kFewestForSpread) known.push_back(spreads[j]);
  }
  if (!known.empty()) {
    // A few columns far beyond the rest count too, at a discount.
    p.summary.spread_ratio = std::max(quantile(known, 0.95) / quantile(known, 0.05),
                                      quantile(known, 1.0) / median(known) / 5);
  }
  const auto values = thinned(columns, [](Index, double x) { return x; });
  const auto deviations = thinned(columns, [&](Index j, double x) { return x - p.medians[j]; });
  const double common =
      first_positive({spread_about(deviations, 0.0), spread_about(values, 0.0), peak});

  p.common_unit = common;
  p.units = Matrix(1, n, common);
  p.score_unit = own_units ? 1.0 : std::sqrt(common);
  for (Index j = 0; j < n; ++j) {
    if (spreads[j] == 0) spreads[j] = rare_spread(found, j);
    // A few values near a limit say nothing of the spread beyond it.
    if (p.censored[j] > 0 && p.counts[j] - p.censored[j] < kFewestForSpread)
      spreads[j] = std::max(spreads[j], std::min(common, std::abs(p.medians[j])));
    p.constant.push_back(spreads[j] == 0 && p.counts[j] >= kFewestForSpread);
  }
  // Without any other column, there is no typical noise for them to have.
  if (std::count(p.constant.begin(), p.constant.end(), true) == n) p.constant.assign(n, false);
  if (own_units) shrink(spreads, columns, common);
  for (Index j = 0; j < n && own_units; ++j)
    p.units[j] = first_positive(
        {spreads[j], p.counts[j] >= kFewestForSpread ? std::abs(p.medians[j]) : 0.0, common});
  p.gains = inverses(p.units);
  for (Index j = 0; j < n; ++j) {
    p.medians[j] *= p.gains[j];
    p.energy[j] = p.energy[j] * p.gains[j] * p.gains[j];
    p.checksum[j] *= p.gains[j];
  }
  // Squares in such units overflow or vanish.
  if (peak > 1e100 || common < 1e-100)
    p.energy = part(column_sums(executor, p.gains), column_sum::squares);

  if (has_deviations) weigh_by_deviations(found, deviation_units_of(found, p), p);

  const double level = dot(p.medians, p.medians) / static_cast<double>(n);
  p.single_precision &= level < kLargestFloatLevel;
  p.variance_floor = (p.shape.single_precision ? 1e-6 : 1e-10) + square(100 * p.rounding()) * level;
  p.resolution = find_ties(values, p.tied_value);
  p.coarse = level < kLargestFloatLevel && p.resolution > 1e-3 * common;
  if (!own_units) p.least_variance = square(p.resolution / common) / 12;
  return p;
}

Profile profile_in_units(Executor& executor, const Matrix& units, const Matrix& deviation_units) {
  const Matrix gains = inverses(units);
  const Statistics found = column_sums(executor, gains);
  Profile p = counted(executor.shape(), found);
  p.single_precision &= sum(p.energy) < kLargestFloatLevel * p.observed;
  p.units = units;
  p.gains = gains;
  if (!deviation_units.empty()) weigh_by_deviations(found, deviation_units, p);
  return p;
}

void require_same_data(const Profile& data, const Matrix& counts, const Matrix& checksum,
                       const Matrix& energy) {
  bool same = counts.size() == data.counts.size() && checksum.size() == data.checksum.size() &&
              energy.size() == data.energy.size();
  for (Index j = 0; same && j < data.checksum.size(); ++j) {
    same = counts[j] == data.counts[j] &&
           std::abs(energy[j] - data.energy[j]) <= 1e-11 * data.energy[j] &&
           std::abs(checksum[j] - data.checksum[j]) <=
               1e-11 * std::sqrt(data.counts[j] * data.energy[j]);
  }
  require(same,
          "The checkpoint is of other data. Delete it, or name another file, to start afresh.");
}

void require_countable(const Profile& data) {
  // A double holds whole numbers up to 2^53. This leaves room for totals of such counts.
  constexpr double kLargestCount = 0x1p64;
  require(data.peak <= kLargestCount, "X holds ", data.peak, " at row ", data.peak_row, ", column ",
          data.peak_column, ", which is too large for a count. Use BayesianNMF for measurements.");
}

std::vector<Index> stratified(Index n, Index count, Random& random) {
  const auto edge = [&](Index c) { return static_cast<Index>(1.0 * n * c / count); };
  std::vector<Index> chosen(count);
  for (Index c = 0; c < count; ++c) chosen[c] = edge(c) + random.below(edge(c + 1) - edge(c));
  return chosen;
}

Index include(std::vector<Index>& chosen, Index wanted) {
  const auto place =
      std::min(std::lower_bound(chosen.begin(), chosen.end(), wanted), chosen.end() - 1);
  *place = wanted;
  return place - chosen.begin();
}

}  // namespace bayesmf::detail
