#include "result/unusual_rows.hpp"

#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// The shares of rows that lie above the stored quantiles. Beyond the last the tail is exponential,
// so that a twentieth of the training rows can be outliers without becoming the standard.
constexpr double kTails[] = {0.5, 0.2, 0.05};

}  // namespace

// By the cube root of Wilson and Hilferty (1931).
double unusualness(const double* distances, bool is_training_row) {
  const double cells = distances[distance::n_observed];
  if (cells == 0) return kNaN;
  const double rest = is_training_row ? std::max(1 - distances[distance::leverage], 0.3) : 1.0;
  const double total =
      distances[distance::of_scores] + distances[distance::of_residuals] / square(rest);
  return (std::cbrt(total / cells) - 1 + 2 / (9 * cells)) * std::sqrt(4.5 * cells);
}

Matrix row_quantiles(const Matrix& distances) {
  std::vector<double> values;
  for (Index i = 0; i < distances.rows(); ++i) {
    if (distances(i, distance::n_observed) > 0)
      values.push_back(unusualness(distances.row(i), true));
  }
  Matrix quantiles(1, std::size(kTails));
  for (Index q = 0; q < quantiles.size(); ++q) quantiles[q] = quantile(values, 1 - kTails[q]);
  // A step from one quantile to the next is never less than a Gaussian's. Nor is it over 4 times
  // the one before, where an exponential tail has 1.5 to 2: the rows beyond that are outliers.
  double before = quantiles[0] - quantile(values, kTails[1]);
  for (Index q = 1; q < quantiles.size(); ++q) {
    const double least = gaussian_quantile(kTails[q - 1]) - gaussian_quantile(kTails[q]);
    before = std::clamp(quantiles[q] - quantiles[q - 1], least, 4 * std::max(before, least));
    quantiles[q] = quantiles[q - 1] + before;
  }
  return quantiles;
}

double p_value(double unusualness, const Matrix& quantiles) {
  if (quantiles.empty()) return gaussian_cdf(-unusualness);
  if (!(unusualness > quantiles[1]))
    return gaussian_cdf(gaussian_quantile(kTails[1]) * (unusualness - quantiles[0]) /
                        (quantiles[1] - quantiles[0]));
  return kTails[1] * std::pow(kTails[2] / kTails[1],
                              (unusualness - quantiles[1]) / (quantiles[2] - quantiles[1]));
}

}  // namespace bayesmf::detail
