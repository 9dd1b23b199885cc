#include "model/scales.hpp"

#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// A column that the factors can fit exactly, such as a duplicate, would get an infinite weight (a
// Heywood case). So for its spread, no column is quieter than this share of the median one.
constexpr double kQuietest = 0.02;

// The least strength of the scales' priors, as a number of cells. Rows that may differ without
// limit lower the absolute error of real tables a little, and raise the squared error much.
constexpr double kColumnPriorCells = 1.0, kRowPriorCells = 4.0;

}  // namespace

Scales with_sides(Scales scales, const Scaling& scaling, const ColumnUnits& columns,
                  double noise_variance) {
  if (scaling.columns && scales.weights.empty())
    scales.weights = Matrix(1, columns.units.size(), 1);
  if (scaling.rows && !scales.row_prior) scales.row_prior.emplace();
  if ((scaling.columns || scaling.rows) && scales.typical_noise == 0)
    scales.typical_noise = kInfinity;
  lower_floors(scales, columns, noise_variance);
  return scales;
}

Matrix reweigh_columns(Scales& scales, const std::vector<ScaleObjective>& objectives,
                       const Matrix& n_observed) {
  if (scales.column_sums.items > 0)
    scales.column_prior = learned_prior(scales.column_sums, kColumnPriorCells);
  Matrix factors(1, n_observed.size());
  scales.weights = scales.weights.clone();
  for (Index j = 0; j < factors.size(); ++j) {
    factors[j] = best_factor(scales.column_prior, scales.weights[j], objectives[j]);
    scales.weights[j] *= factors[j];
  }
  recount_columns(scales, n_observed);
  return factors;
}

void recount_columns(Scales& scales, const Matrix& n_observed) {
  scales.column_sums = {};
  for (Index j = 0; j < n_observed.size(); ++j)
    add(scales.column_sums, scale_sums(scales.column_prior, scales.weights[j], n_observed[j]));
}

void absorb_rows(Scales& scales, const ScaleSums& sums) {
  if (!scales.row_prior) return;
  scales.row_sums = sums;
  scales.row_prior = learned_prior(sums, kRowPriorCells);
}

void lower_floors(Scales& scales, const ColumnUnits& columns, double noise_variance) {
  if (scales.typical_noise == 0) return;
  std::vector<double> weights;
  for (Index j = 0; j < scales.weights.size(); ++j) {
    if (!columns.constant[j]) weights.push_back(scales.weights[j]);
  }
  noise_variance *= square(scales.typical_row_scale());
  scales.typical_noise = std::min(
      scales.typical_noise, std::sqrt(noise_variance) / (weights.empty() ? 1.0 : median(weights)));
  // Floors grow with the weights, or exactly fitted cells would raise those without end. A constant
  // column says nothing of the noise, so it counts as having the typical amount.
  scales.floors = Matrix(1, columns.units.size());
  for (Index j = 0; j < scales.floors.size(); ++j) {
    const double least = scales.typical_noise * (columns.constant[j] ? 1.0 : kQuietest);
    scales.floors[j] = square(scales.weight(j)) * (columns.variance_floor + square(least));
  }
}

}  // namespace bayesmf::detail
