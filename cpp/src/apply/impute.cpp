// Values for the cells that are missing or censored.
#include <algorithm>
#include <cmath>

#include "apply/answers.hpp"
#include "bayesmf/fit.hpp"
#include "bayesmf/special.hpp"
#include "factors/factor.hpp"
#include "likelihoods/density.hpp"
#include "support/parallel.hpp"

namespace bayesmf {
namespace {

using namespace detail;

// A censored cell, about the fit's mean and in units of the cell's noise scale.
struct Limit {
  double side, residual, blur, fit_variance, missing_at_random;
};

// The mean residual beyond the limit, taking each component of the noise's bulk as Gaussian. The
// outliers' components are far too wide to say where a value lies.
double residual_beyond(const std::vector<NoiseComponent>& noise, const Limit& limit) {
  double mass = limit.missing_at_random, total = 0.0, widest = limit.residual;
  for (const NoiseComponent& c : noise) {
    if (c.outlier) continue;
    const double own = std::hypot(c.deviation, std::sqrt(limit.fit_variance)),
                 spread = std::hypot(own, limit.blur);
    const double t = std::clamp(limit.side * (c.mean - limit.residual) / spread, -1e6, 1e6);
    const double share = c.weight * std::erfc(-t / std::sqrt(2.0)) / 2;
    widest =
        c.mean + limit.side * own * (own / spread) * (truncated_normal_moments(t, 1.0).mean - t);
    mass += share;
    total += share * widest;
  }
  return mass > 1e-280 ? total / mass : widest;
}

// The mean of a Gaussian between 0 and a limit, or `below_limit` if 0 is too far off to matter.
double mean_above_zero(double mean, double deviation, double limit, double below_limit) {
  const double low = -mean / deviation, high = (limit - mean) / deviation;
  if (low < std::min(high, 0.0) - 6) return below_limit;
  // The density is smooth, and falls off within this stretch.
  constexpr int kPoints = 64;
  const double peak = std::clamp(0.0, low, high), reach = 12 / std::max(std::abs(peak), 2.0);
  const double from = std::max(low, peak - reach), to = std::min(high, peak + reach);
  double mass = 0.0, total = 0.0;
  for (int point = 0; point < kPoints; ++point) {
    const double z = from + (to - from) * (point + 0.5) / kPoints;
    const double density = std::exp((peak - z) * (peak + z) / 2);
    mass += density, total += density * (z - low);
  }
  return deviation * total / mass;
}

}  // namespace

Matrix impute(const Posterior& model, const Factor& scores, const MatrixView& X,
              const SideData& sides, int threads) {
  const Observations cells = scored_rows(model, scores, X, sides);
  const bool censoring = cells.sides[side_array::censored].has_value();
  const Prediction fit = predict(model, scores, censoring, threads);
  Matrix filled = fit.mean;
  for_each_index(filled.rows(), available_threads(threads), 64.0 * filled.columns(), [&](Index i) {
    for_each_observed(cells.values, i, [&](Index j, double x) {
      const double side = cells.side(side_array::censored, i, j), mean = filled(i, j);
      filled(i, j) = x;
      if (side == 0) return;
      const double unit = noise_scale(model, scores, cells, i, j),
                   blur = cells.side(side_array::blur, i, j);
      const Limit limit{side, (x - mean) / unit, blur / unit, square(fit.deviation(i, j) / unit),
                        blur > 0 ? model.likelihood->missing_curve.random_share : 0.0};
      double value = mean + unit * residual_beyond(model.noise.components, limit);
      // Where no value is negative, as in concentrations, neither is one below a limit.
      if (model.data.negative_share == 0 && side < 0 && x > 0 && blur == 0) {
        const double variance = bulk_variance(model.noise.components) + limit.fit_variance;
        value = mean_above_zero(mean, unit * std::sqrt(variance), x, value);
      }
      if (model.nonnegative && x >= 0) value = std::max(value, 0.0);
      filled(i, j) = blur > 0 ? value : side < 0 ? std::min(value, x) : std::max(value, x);
    });
  });
  return filled;
}

}  // namespace bayesmf
