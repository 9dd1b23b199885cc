#include "support/statistics.hpp"

#include <algorithm>
#include <cmath>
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

bool worse(const std::vector<double>& errors, const std::vector<double>& others, double share,
           double standard_errors) {
  std::vector<double> differences, squares, sizes = others;
  for (std::size_t c = 0; c < errors.size(); ++c) differences.push_back(errors[c] - others[c]);
  const double excess = mean(differences);
  for (const double difference : differences) squares.push_back(square(difference - excess));
  const double standard_error =
      std::sqrt(mean(squares) / std::max<double>(1.0, errors.size() - 1.0));
  // A wild cell must not set the size.
  const double size = std::min(mean(others), quantile(sizes, 0.95));
  return excess > share * size && excess > standard_errors * standard_error;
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
