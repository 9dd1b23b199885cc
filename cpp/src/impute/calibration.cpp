#include "impute/calibration.hpp"

#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// A cell's unit is its column's factor times a power of the blend's deviation. The power is under 1
// where the predictors overstate how much cells differ.
constexpr double kExponents[] = {1.0, 0.6, 0.8, 1.2};
// In cells: how far the table's factor is drawn to 1, and the least that a column's is drawn to it.
constexpr double kPriorCells = 5.0;
// Errors are clipped at this many times their 80% quantile: 4 deviations of a Gaussian.
constexpr double kClip = 3.1;
// Gaussian errors that are added to those held out, which matter only where these are few.
constexpr Index kGaussianErrors = 20;
constexpr Index kMostQuantiles = 1999;

struct Error {
  Index column;
  double error, variance, weight;
};

double clip_of(std::vector<double> errors) {
  for (double& error : errors) error = std::abs(error);
  return kClip * quantile(errors, 0.8);
}

std::vector<double> standardized(const std::vector<Error>& errors, const Calibration& calibration,
                                 const Columns& columns) {
  std::vector<double> scaled;
  for (const Error& e : errors)
    scaled.push_back(e.error / error_unit(calibration, columns, e.column, e.variance));
  return scaled;
}

Calibration with_exponent(double exponent, const std::vector<Error>& errors,
                          const Columns& columns) {
  const std::size_t width = columns.unit.size();
  Calibration calibration{std::vector<double>(width, 1.0), exponent, {}, 1.0};
  const std::vector<double> scaled = standardized(errors, calibration, columns);
  const double most = square(clip_of(scaled));
  std::vector<double> squares(width), counts(width);
  double total = 0.0, fourth_powers = 0.0, n = 0.0;
  for (std::size_t e = 0; e < errors.size(); ++e) {
    const double squared = std::min(square(scaled[e]), most), weight = errors[e].weight;
    total += squared;
    fourth_powers += square(squared);
    squares[errors[e].column] += weight * squared;
    counts[errors[e].column] += weight;
    n += weight;
  }
  const double usual = (total + kPriorCells) / (errors.size() + kPriorCells);
  // The columns are drawn together so far as they differ by chance alone (empirical Bayes).
  const double within =
      std::max(fourth_powers / (errors.size() + 1) - square(usual), square(usual));
  double between = 0.0;
  for (std::size_t j = 0; j < width; ++j) {
    if (counts[j] > 0) between += (counts[j] * square(squares[j] / counts[j] - usual) - within) / n;
  }
  for (std::size_t j = 0; j < width; ++j) {
    const double trust =
        between <= 0 ? 0.0 : 1 / (counts[j] + std::max(within / between, kPriorCells));
    calibration.column_factors[j] = std::sqrt(usual + trust * (squares[j] - counts[j] * usual));
  }
  return calibration;
}

// The negative log likelihood of Student's t with 4 degrees of freedom and unit variance.
double loss_of(const Calibration& calibration, const std::vector<Error>& errors,
               const Columns& columns) {
  double loss = 0.0;
  for (const Error& e : errors) {
    const double unit = error_unit(calibration, columns, e.column, e.variance);
    loss += std::log(unit) + 2.5 * std::log1p(square(e.error / unit) / 2);
  }
  return loss;
}

}  // namespace

Calibration calibrate(const std::vector<HeldOutCell>& cells, const Blend& blend,
                      const Columns& columns) {
  std::vector<Error> errors;
  for (const HeldOutCell& cell : cells) {
    if (columns.floor[cell.column] == columns.ceiling[cell.column]) continue;
    if (columns.two_valued[cell.column] != 0) continue;  // its intervals come from its chances
    const Moment fill = blended(cell.opinions, blend, columns, cell.column);
    errors.push_back({cell.column, cell.value - fill.mean, fill.variance, cell.weight});
  }
  Calibration best;
  double least = kInfinity;
  for (const double exponent : kExponents) {
    const Calibration candidate = with_exponent(exponent, errors, columns);
    // Another power than 1 is a fitted parameter, and must gain more than chance would.
    const double loss = loss_of(candidate, errors, columns) + (exponent == 1 ? 0.0 : 2.0);
    if (best.column_factors.empty() || loss < least) best = candidate, least = loss;
  }

  std::vector<double> scaled = standardized(errors, best, columns);
  for (Index k = 0; k < kGaussianErrors; ++k)
    scaled.push_back(gaussian_quantile((k + 0.5) / kGaussianErrors));
  std::sort(scaled.begin(), scaled.end());
  const Index n = scaled.size(), kept = std::min(n, kMostQuantiles);
  for (Index k = 1; k <= kept; ++k)
    best.error_quantiles.push_back(scaled[k * (n + 1) / (kept + 1) - 1]);
  const double most = square(2 * clip_of(scaled));  // spares the long tail of honest errors
  for (double& error : scaled) error = std::min(square(error), most);
  best.error_deviation = std::sqrt(mean(scaled));
  return best;
}

double error_unit(const Calibration& calibration, const Columns& columns, Index j,
                  double variance) {
  const double share = std::max(variance / square(columns.deviation[j]), 1e-20);
  return calibration.column_factors[j] * columns.deviation[j] *
         std::pow(share, calibration.exponent / 2);
}

double error_quantile(const Calibration& calibration, double share) {
  // Of n sorted errors, the k-th has a share k / (n + 1) below it.
  const std::vector<double>& sorted = calibration.error_quantiles;
  const auto n = static_cast<double>(sorted.size());
  const double position = share * (n + 1) - 1;
  if (position <= 0 || position >= n - 1) {  // go on as a Gaussian tail would
    const double growth = std::abs(gaussian_quantile(share) / gaussian_quantile(1 / (n + 1)));
    return growth * (position <= 0 ? sorted.front() : sorted.back());
  }
  const auto k = static_cast<std::size_t>(position);
  return sorted[k] + (position - k) * (sorted[k + 1] - sorted[k]);
}

}  // namespace bayesmf::detail::imputer
