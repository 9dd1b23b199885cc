#include "model/spreads.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/numbers.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {

double spread_about(const std::vector<double>& values, double center) {
  std::vector<double> distances;
  distances.reserve(values.size());
  for (const double x : values) {
    if (std::abs(x - center) > 1e-13 * std::abs(center)) distances.push_back(std::abs(x - center));
  }
  return kDeviationsInMedian * median(distances);
}

double tie_chance(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  double pairs = 0.0, run = 0.0;
  for (std::size_t i = 1; i < values.size(); ++i)
    pairs += run = values[i] == values[i - 1] ? run + 1 : 0.0;
  return pairs > 0 ? 2 * pairs / (1.0 * values.size() * (values.size() - 1)) : 0.0;
}

std::vector<double> thinned(const ColumnSamples& columns, const Matrix& centers) {
  std::size_t total = 0, place = 0;
  for (const auto& values : columns) total += values.size();
  const std::size_t step = (total / 4096) | 1;
  std::vector<double> result;
  for (std::size_t j = 0; j < columns.size(); place -= columns[j++].size()) {
    for (; place < columns[j].size(); place += step)
      result.push_back(columns[j][place] - centers[j]);
  }
  return result;
}

double resolution_of(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  std::vector<double> distinct, counts;
  for (const double x : values) {
    if (distinct.empty() || x != distinct.back()) distinct.push_back(x), counts.push_back(0);
    ++counts.back();
  }
  if (distinct.size() < 2) return 0.0;
  const auto top = std::max_element(counts.begin(), counts.end());
  const double others = static_cast<double>(values.size()) - *top;
  if (others < 2.0 * (distinct.size() - 1)) return 0.0;
  std::adjacent_difference(distinct.begin(), distinct.end(), distinct.begin());
  distinct.erase(distinct.begin());
  return quantile(distinct, 0.25);
}

void shrink(std::vector<double>& spreads, const ColumnSamples& columns, double common) {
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

}  // namespace bayesmf::detail
