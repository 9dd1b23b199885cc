#include "impute/screening.hpp"

#include <algorithm>

#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// A wild cell is this many deviations from what the others predict, where a deviation grows with
// how unusual the others are themselves. Real tables have true cells at half of that. Less is
// needed of a cell that is also far out in its own column.
constexpr double kWild = 20.0, kWildIfFarOut = 6.0, kFarOut = 4.0;
// A suspect is this many times further from the median than 90% of its column: 5 deviations of a
// Gaussian.
constexpr double kSuspect = 3.0;
constexpr double kRowFreedom = 4.0;  // cells that vouch for a row being of the usual scale

// The observed cell whose removal would do most for the row.
Index least_fitting(const LocalMixture& global, const PreparedMixture& prepared,
                    const std::vector<double>& row, const ComponentPosterior& posterior) {
  const Index order = row.size();
  std::vector<double> residuals(order);
  for (Index j = 0, a = 0; j < order; ++j)
    residuals[j] = (is_hole(row[j]) ? posterior.mean(a++) : row[j]) - global.means[j];
  Index worst = 0;
  double most = -1.0;
  std::vector<Index> holes;
  for (Index j = 0; j < order; ++j) {
    if (is_hole(row[j])) holes.push_back(j);
  }
  std::vector<double> links(holes.size());
  for (Index j = 0; j < order; ++j) {
    if (is_hole(row[j])) continue;
    double pull = 0.0, precision = prepared.precision(0, j, j);
    const double least = 1 / global.covariances[packed(j, j)];
    for (Index k = 0; k < order; ++k) pull += prepared.precision(0, j, k) * residuals[k];
    // The cell's precision given the observed cells alone.
    for (std::size_t a = 0; a < holes.size(); ++a) {
      links[a] = prepared.precision(0, j, holes[a]);
      for (std::size_t b = 0; b <= a; ++b)
        precision -= (a == b ? 1 : 2) * links[a] * links[b] * posterior.covariance(a, b);
    }
    // Two cells that only each other can check fit equally badly. Then blame the stranger one.
    constexpr double kTieBreak = 0.5;
    const double misfit =
        square(pull) / std::max(precision, least) + kTieBreak * least * square(residuals[j]);
    if (misfit > most) most = misfit, worst = j;
  }
  return worst;
}

}  // namespace

// Wild cells in one row can hide each other. So the worst are removed one at a time, and all are
// wild up to the last whose removal stands out (Rosner's generalized ESD test).
std::vector<Index> wild_cells(const LocalMixture& global, const PreparedMixture& prepared,
                              const Matrix& values) {
  constexpr Index kMostInRow = 5;
  std::vector<Index> wild;
  Conditional conditional(prepared);
  std::vector<double> row;
  for (Index i = 0; i < values.rows(); ++i) {
    row.assign(values.row(i), values.row(i + 1));
    ComponentPosterior posterior = conditional.given(row.data(), nullptr).front();
    Index observed = values.columns() - static_cast<Index>(conditional.holes().size());
    const Index most = std::min(kMostInRow, divide_up(observed, 3));
    std::size_t confirmed = wild.size();
    for (Index removed = 0; removed < most && posterior.distance > square(kWildIfFarOut);
         ++removed) {
      const Index j = least_fitting(global, prepared, row, posterior);
      const double before = posterior.distance;
      const double threshold = square(std::abs(row[j]) > kFarOut ? kWildIfFarOut : kWild);
      row[j] = kNaN;
      wild.push_back(i * values.columns() + j);
      posterior = conditional.given(row.data(), nullptr).front();
      const double scale = (kRowFreedom + posterior.distance) / (kRowFreedom + --observed);
      if (before - posterior.distance > threshold * std::max(scale, 1.0)) confirmed = wild.size();
    }
    wild.resize(confirmed);
  }
  return wild;
}

void hide_suspects(Matrix& values) {
  for (Index j = 0; j < values.columns(); ++j) {
    std::vector<double> cells, distances;
    for (Index i = 0; i < values.rows(); ++i) {
      if (!is_hole(values(i, j))) cells.push_back(values(i, j));
    }
    const double middle = median(cells);
    for (const double x : cells) {
      if (x != middle) distances.push_back(std::abs(x - middle));
    }
    const double furthest = kSuspect * quantile(distances, 0.9);
    for (Index i = 0; i < values.rows(); ++i) {
      if (std::abs(values(i, j) - middle) > furthest) values(i, j) = kNaN;
    }
  }
}

}  // namespace bayesmf::detail::imputer
