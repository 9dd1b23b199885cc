#include "support/statistics.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "support/numbers.hpp"

namespace bayesmf::detail {

double quantile(std::vector<double>& values, double share) {
  if (values.empty()) return 0.0;
  const double position = share * static_cast<double>(values.size() - 1);
  const auto below = values.begin() + static_cast<std::ptrdiff_t>(position);
  std::nth_element(values.begin(), below, values.end());
  const double rest = position - static_cast<double>(below - values.begin());
  if (rest == 0.0) return *below;
  return *below + rest * (*std::min_element(below + 1, values.end()) - *below);
}

double median(std::vector<double>& values) { return quantile(values, 0.5); }

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / std::max<double>(1.0, values.size());
}

// Abramowitz and Stegun 26.2.23 is good to 5e-4, and two steps of Halley's method finish it.
double gaussian_quantile(double share) {
  const double tail = std::max(std::min(share, 1 - share), 1e-300),
               t = std::sqrt(-2 * std::log(tail));
  double z = (2.515517 + t * (0.802853 + t * 0.010328)) /
                 (1 + t * (1.432788 + t * (0.189269 + t * 0.001308))) -
             t;
  for (int step = 0; step < 2; ++step) {
    const double newton = (gaussian_cdf(z) - tail) * std::exp((z * z + kLogTwoPi) / 2);
    z -= newton / (1 + z * newton / 2);
  }
  return share < 0.5 ? z : -z;
}

double gaussian_cdf(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }

Estimate paired_difference(const std::vector<double>& a, const std::vector<double>& b) {
  std::vector<double> values;
  for (std::size_t i = 0; i < a.size(); ++i) values.push_back(a[i] - b[i]);
  const double difference = mean(values);
  for (double& value : values) value = square(value - difference);
  return {difference, std::sqrt(mean(values) / std::max(1.0, values.size() - 1.0))};
}

// The mean product of two centred values of one group, over the variance.
Estimate intraclass_correlation(const std::vector<double>& values,
                                const std::vector<Index>& groups) {
  const double center = mean(values);
  std::map<Index, std::pair<double, double>> sums_and_counts;
  double products = 0.0, pairs = 0.0, squares = 0.0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    auto& [sum, count] = sums_and_counts[groups[i]];
    const double value = values[i] - center;
    products += value * sum, pairs += count, squares += square(value);
    sum += value, ++count;
  }
  if (pairs == 0 || squares == 0) return {0.0, kInfinity};
  return {products / pairs / (squares / values.size()), 1 / std::sqrt(pairs)};
}

std::vector<double> within_groups(std::vector<double> values, const std::vector<Index>& groups) {
  std::map<Index, std::pair<double, double>> sums_and_counts;
  for (std::size_t i = 0; i < values.size(); ++i)
    sums_and_counts[groups[i]].first += values[i], ++sums_and_counts[groups[i]].second;
  for (std::size_t i = 0; i < values.size(); ++i)
    values[i] -= sums_and_counts[groups[i]].first / sums_and_counts[groups[i]].second;
  return values;
}

double skew_of(std::vector<double> values) {
  double clearest = 0.0;
  for (const double tail : {0.1, 0.01}) {
    const double low = quantile(values, tail), high = quantile(values, 1 - tail);
    std::vector<double> centered, squares;
    for (const double x : values) centered.push_back(std::clamp(x, low, high));
    const double center = mean(centered);
    for (double& value : centered) squares.push_back(square(value -= center));
    const double variance = mean(squares);
    double total = 0.0, energy = 1e-300;
    for (const double value : centered) {
      const double influence = value * (square(value) - 3 * variance);
      total += influence, energy += square(influence);
    }
    if (std::abs(total / std::sqrt(energy)) > std::abs(clearest))
      clearest = total / std::sqrt(energy);
  }
  return clearest;
}

}  // namespace bayesmf::detail
