// A cycle shows as a dip in the variogram: the mean squared difference between rows, by their lag.
#include "impute/periods.hpp"

#include "impute/distances.hpp"

namespace bayesmf::detail::imputer {
namespace {

// The shortest lag whose dip is nearly the deepest, or 0. A dip is measured against the lags half a
// period to either side, and must come again after a second period.
Index clearest_period(const std::vector<double>& squares, double least_depth) {
  const auto dip = [&](Index lag, Index half) {
    return 1 - squares[lag] / std::min(squares[lag - half], squares[lag + half]);
  };
  std::vector<double> depths(squares.size() * 2 / 5);
  for (Index p = 2; p < static_cast<Index>(depths.size()); ++p) {
    const double depth = std::min(dip(p, p / 2), dip(2 * p, p / 2) * 1.5);
    const auto least = std::min_element(&squares[p - p / 4], &squares[p + p / 4 + 1]);
    if (depth > least_depth && least == &squares[p]) depths[p] = depth;
  }
  if (depths.empty()) return 0;
  const double deepest = *std::max_element(depths.begin(), depths.end());
  const auto is_deep = [&](double depth) { return depth >= 0.7 * deepest; };
  return std::find_if(depths.begin(), depths.end(), is_deep) - depths.begin();
}

}  // namespace

std::vector<Index> periods_of(const Matrix& series) {
  // The latest rows are enough to find periods of up to 1600 rows: a day, in minutes.
  const Index n = std::min<Index>(series.rows(), 8192);
  const Matrix levels = series.slice(series.rows() - n, series.rows());
  // Without a cycle, a variogram of n rows varies by about 1 / sqrt(n) of itself.
  const double noise = 1 / std::sqrt(n), least_depth = std::max(0.1, 3 * noise);
  const Index longest = std::min<Index>(n * 3 / 4, 4096);
  std::vector<double> squares = variogram(levels, longest);
  Index period = clearest_period(squares, 2 * least_depth);
  if (period == 0) {  // a trend or a slow drift may hide it, but not in the differences
    Matrix differences = levels.slice(1, n).clone();
    add(differences, levels.slice(0, n - 1), -1.0);
    period = clearest_period(variogram(differences, longest), least_depth);
  }
  if (period == 0) return {};
  // A longer cycle is a multiple at which rows agree better than a period earlier and later.
  for (Index lag = 2 * period; lag + period <= longest && lag <= 12 * period; lag += period) {
    if (squares[lag] <
        (1 - 2 * least_depth) * std::min(squares[lag - period], squares[lag + period]))
      return {period, lag};
  }
  return {period};
}

}  // namespace bayesmf::detail::imputer
