// Intervals for new measurements, from the errors that the fit made with cells left out.
#include <algorithm>
#include <array>
#include <cmath>

#include "apply/answers.hpp"
#include "result/stored.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// The quantile at `tail` from the lower end, or from the upper one. Beyond the reach of the sample
// it is at least a Gaussian's.
double error_quantile(const Matrix& quantiles, double tail, bool upper) {
  const double sign = upper ? -1.0 : 1.0, gaussian = gaussian_quantile(tail);
  if (quantiles.size() < 2) return sign * gaussian;
  const auto at = [&](Index step) {
    return sign * quantiles[upper ? quantiles.size() - 1 - step : step];
  };
  const double position = tail * static_cast<double>(quantiles.size() - 1);
  const auto step = static_cast<Index>(position);
  const double sampled =
      at(step) + (position - static_cast<double>(step)) * (at(step + 1) - at(step));
  return sign * (at(step) == at(0) ? std::min(sampled, gaussian) : sampled);
}

// 1 x features, in working units: of the low-rank part of a row that has no observed cell.
Matrix prior_variances(const Posterior& model, int threads) {
  const Matrix loadings = held_state(model, threads).columns.mean;
  Matrix variances(1, loadings.rows());
  for (Index j = 0; j < loadings.rows(); ++j) {
    for (Index k = 0; k < model.n_components; ++k)
      variances[j] += square(loadings(j, k)) / model.score_prior->precision[k];
  }
  return variances;
}

// Narrows the errors' distribution to what a censored cell allows.
class CensoredErrors {
 public:
  CensoredErrors(const CellLikelihood& likelihood, double level)
      : random_share_(likelihood.missing_curve.random_share), tail_((1 - level) / 2) {
    for (Index step = 0; step < kSteps; ++step) {
      const double share = (step + 0.5) / kSteps;
      errors_[step] =
          error_quantile(likelihood.error_quantiles, std::min(share, 1 - share), share > 0.5);
    }
  }

  // The ends of the interval. All numbers are in deviations from the fit's mean.
  std::pair<double, double> ends(double side, double limit, double blur) const {
    std::array<double, kSteps> mass{};
    double total = 0.0;
    for (Index step = 0; step < kSteps; ++step) {
      const double beyond = side * (errors_[step] - limit);
      mass[step] = total +=
          blur > 0 ? random_share_ + std::erfc(-beyond / (blur * std::sqrt(2.0))) / 2 : beyond > 0;
    }
    // Too few errors reach so far to show their shape.
    if (blur == 0 && total < kFewest)
      return std::minmax({limit, limit + side * std::max(std::abs(limit), 2.0)});
    const auto at = [&](double share) {
      return errors_[std::lower_bound(mass.begin(), mass.end() - 1, share * total) - mass.begin()];
    };
    return {at(tail_), at(1 - tail_)};
  }

 private:
  static constexpr Index kSteps = 1000, kFewest = 20;
  std::array<double, kSteps> errors_{};
  double random_share_, tail_;
};

}  // namespace

Interval measured_interval(const Posterior& model, const Factor& scores, const Observations& cells,
                           double level, int threads) {
  auto [lower, upper] = predict(model, scores, true, threads);
  const CellLikelihood& likelihood = *model.likelihood;
  const double below = error_quantile(likelihood.error_quantiles, (1 - level) / 2, false);
  const double above = error_quantile(likelihood.error_quantiles, (1 - level) / 2, true);
  const double narrowest = model.noise.components[0].deviation,
               noise_variance = bulk_variance(scaled(model.noise.components, 1 / narrowest));
  const double gaussian = gaussian_quantile((1 + level) / 2);
  const Matrix prior = prior_variances(model, threads);
  const CensoredErrors censored(likelihood, level);
  for (Index i = 0; i < lower.rows(); ++i) {
    for (Index j = 0; j < lower.columns(); ++j) {
      const double unit = narrowest * noise_scale(model, scores, cells, i, j);
      const double mean = lower(i, j),
                   deviation = unit * std::sqrt(noise_variance + square(upper(i, j) / unit));
      // The quantiles are those of cells that their rows determine. So far as a cell rests on the
      // prior instead, its interval is at least the prior's own.
      const double share =
          prior[j] > 0 ? std::min(square(upper(i, j) / likelihood.feature_units[j]) / prior[j], 1.0)
                       : 0.0;
      lower(i, j) = mean + (below - share * std::max(gaussian + below, 0.0)) * deviation;
      upper(i, j) = mean + (above + share * std::max(gaussian - above, 0.0)) * deviation;
      const double side = cells.side(side_array::censored, i, j);
      if (side == 0 || !std::isfinite(side * value_at(cells.values, i, j))) continue;
      const auto [low, high] =
          censored.ends(side, (value_at(cells.values, i, j) - mean) / deviation,
                        cells.side(side_array::blur, i, j) / deviation);
      lower(i, j) = mean + low * deviation, upper(i, j) = mean + high * deviation;
    }
  }
  return {lower, upper};
}

}  // namespace bayesmf::detail
