// The low-rank part, and its uncertainty.
#include <algorithm>
#include <array>
#include <cmath>

#include "apply/counts.hpp"
#include "apply/new_rows.hpp"
#include "bayesmf/fit.hpp"
#include "factors/factor.hpp"
#include "model/checks.hpp"
#include "model/units.hpp"
#include "noise/density.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf {
namespace {

using namespace detail;

constexpr Index kItemsAtOnce = 512;  // bounds the features, which have rank^2 numbers an item

void fill_deviations(const Posterior& model, const Factor& scores, int threads, Matrix& deviation) {
  const Index depth = 2 * covariance_size(scores.form, scores.mean.columns());
  // In tiny units the smaller terms of a variance would underflow.
  const double weight = 1 / std::sqrt(model.frozen.feature_units[0]);
  run_team(threads_for(threads, 1.0 * deviation.size() * (depth + 16)), [&](const Team& team) {
    const bool by_rows = deviation.rows() > deviation.columns();
    const Range rows = (by_rows ? team : Team{}).share(deviation.rows());
    const Range columns = (by_rows ? Team{} : team).share(deviation.columns());
    for (Index left = columns.begin; left < columns.end; left += kItemsAtOnce) {
      Matrix of_columns(std::min(kItemsAtOnce, columns.end - left), depth);
      for (Index j = 0; j < of_columns.rows(); ++j)
        column_variance_features(model.components, left + j, of_columns.row(j), 1);
      for (Index top = rows.begin; top < rows.end; top += kItemsAtOnce) {
        Matrix of_rows(std::min(kItemsAtOnce, rows.end - top), depth);
        for (Index i = 0; i < of_rows.rows(); ++i)
          row_variance_features(scores, top + i, weight, of_rows.row(i));
        const Matrix variance = product_transposed(of_rows, of_columns);
        for (Index i = 0; i < variance.rows(); ++i) {
          for (Index j = 0; j < variance.columns(); ++j) {
            deviation(top + i, left + j) =
                std::sqrt(model.variance_scale * std::max(variance(i, j), 0.0)) / weight;
          }
        }
      }
    }
  });
}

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
  const Frozen& frozen = model.frozen;
  Matrix loadings = working_components(model, threads).mean;
  if (!frozen.prior_axes.empty())
    loadings = product_transposed(loadings, frozen.prior_axes, threads);
  Matrix variances(1, loadings.rows());
  for (Index j = 0; j < loadings.rows(); ++j) {
    for (Index k = 0; k < model.n_components; ++k)
      variances[j] += square(loadings(j, k)) / frozen.prior_precision[k];
  }
  return variances;
}

// Narrows the errors' distribution to what a censored cell allows.
class CensoredErrors {
 public:
  CensoredErrors(const Frozen& frozen, double level)
      : random_share_(frozen.missing_curve.random_share), tail_((1 - level) / 2) {
    for (Index step = 0; step < kSteps; ++step) {
      const double share = (step + 0.5) / kSteps;
      errors_[step] =
          error_quantile(frozen.error_quantiles, std::min(share, 1 - share), share > 0.5);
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

Interval interval_for(const Posterior& model, const Factor& scores, const Observations& cells,
                      double level, int threads) {
  require(level > 0 && level < 1, "level is ", level,
          ", but must lie strictly between 0 and 1, as 0.95 does.");
  if (model.counts) return count_interval(model, scores, level, threads);
  auto [lower, upper] = predict(model, scores, true, threads);
  const Frozen& frozen = model.frozen;
  const double below = error_quantile(frozen.error_quantiles, (1 - level) / 2, false);
  const double above = error_quantile(frozen.error_quantiles, (1 - level) / 2, true);
  const double narrowest = model.noise.components[0].deviation,
               noise_variance = bulk_variance(scaled(model.noise.components, 1 / narrowest));
  const double gaussian = gaussian_quantile((1 + level) / 2);
  const Matrix prior = prior_variances(model, available_threads(threads));
  const CensoredErrors censored(frozen, level);
  for (Index i = 0; i < lower.rows(); ++i) {
    for (Index j = 0; j < lower.columns(); ++j) {
      const double unit = narrowest * noise_scale(model, scores, cells, i, j);
      const double mean = lower(i, j),
                   deviation = unit * std::sqrt(noise_variance + square(upper(i, j) / unit));
      // The quantiles are those of cells that their rows determine. So far as a cell rests on the
      // prior instead, its interval is at least the prior's own.
      const double share =
          prior[j] > 0 ? std::min(square(upper(i, j) / frozen.feature_units[j]) / prior[j], 1.0)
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

}  // namespace

Prediction predict(const Posterior& model, const Factor& scores, bool with_deviation, int threads) {
  check(model);
  check(model, scores);
  threads = available_threads(threads);
  Prediction prediction{product_transposed(scores.mean, model.components.mean, threads), {}};
  if (with_deviation) {
    prediction.deviation = Matrix::uninitialized(prediction.mean.rows(), prediction.mean.columns());
    fill_deviations(model, scores, threads, prediction.deviation);
  }
  return prediction;
}

Prediction predict_entries(const Posterior& model, const Factor& scores,
                           const std::vector<Index>& rows, const std::vector<Index>& columns) {
  check(model);
  check(model, scores);
  require(rows.size() == columns.size(), "There are ", rows.size(), " rows but ", columns.size(),
          " columns. Give one of each for every cell.");
  const auto cells = static_cast<Index>(rows.size());
  Prediction prediction{Matrix(1, cells), Matrix(1, cells)};
  for (Index c = 0; c < cells; ++c) {
    require(rows[c] >= 0 && rows[c] < scores.mean.rows() && columns[c] >= 0 &&
                columns[c] < model.components.mean.rows(),
            "Cell (", rows[c], ", ", columns[c], ") lies outside the ", scores.mean.rows(), " x ",
            model.components.mean.rows(), " matrix.");
    const Moments moments = product_moments(scores, rows[c], model.components, columns[c]);
    prediction.mean[c] = moments.mean;
    prediction.deviation[c] = std::sqrt(model.variance_scale * moments.variance());
  }
  return prediction;
}

Matrix score_deviations(const Posterior& model, const Factor& scores) {
  check(model);
  check(model, scores);
  const Frozen& frozen = model.frozen;
  Matrix result(scores.mean.rows(), model.n_components);
  if (!frozen.mixing_axes.empty()) {
    Matrix turned =
        product(top_left(scores.mean, result.rows(), result.columns()), frozen.mixing_axes);
    for (Index c = 0; c < turned.size(); ++c) turned[c] *= turned[c];
    result = product(turned, frozen.mixing_variances);
  }
  for (Index i = 0; i < result.rows(); ++i) {
    for (Index k = 0; k < result.columns(); ++k)
      result(i, k) = std::sqrt(result(i, k) + model.variance_scale * scores.variance(i, k));
  }
  return result;
}

Interval predict_interval(const Posterior& model, const Factor& scores, double level, int threads) {
  return interval_for(model, scores, {}, level, threads);
}

Interval predict_interval(const Posterior& model, const Factor& scores, const MatrixView& X,
                          const SideData& sides, double level, int threads) {
  return interval_for(model, scores, new_rows(model, scores, X, sides), level, threads);
}

}  // namespace bayesmf
