#include "impute/blend.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

constexpr std::size_t kCount = predictor::count;
using Weights = std::array<double, kCount>;
using Errors = std::array<double, kCount>;  // of one cell, in deviations of its column

// A Gaussian prior on weights. A precision of 10 gives each a deviation of about 0.3.
struct Prior {
  Weights mean;
  double precision;
};
constexpr Prior kOfTable{{0.15, 0.15, 0.2, 0.2, 0.15, 0.15}, 10.0};
// A column's weights are drawn to the table's. But a rare column begins with the mixtures alone:
// neighbours seldom have it, and the linear fit shrinks it to its mean.
constexpr double kColumnPrecision = 100.0;
constexpr Prior kOfRareColumn{{0.0, 0.5, 0.5, 0.0, 0.0, 0.0}, 10.0};
// The loss is quadratic up to this many median errors, so that it follows the root mean square
// error, and logarithmic beyond, so that outliers among the held-out cells do not decide it.
constexpr double kLossScale = 8.0;
// Less weight than this is not worth a predictor's time.
constexpr double kLeastWeight = 0.02;
constexpr int kReweightings = 6, kSweeps = 50;

double error_of(const Errors& errors, const Weights& weights) {
  return std::inner_product(errors.begin(), errors.end(), weights.begin(), 0.0);
}

double loss_scale(const std::vector<Errors>& errors, const Weights& weights) {
  std::vector<double> sizes;
  for (const Errors& of_cell : errors) sizes.push_back(std::abs(error_of(of_cell, weights)));
  return kLossScale * median(sizes) + 1e-12;
}

// Minimizes w' gram w - 2 linear' w over the simplex, by moving weight between pairs.
void descend(const Matrix& gram, const Weights& linear, Weights& w) {
  for (int sweep = 0; sweep < kSweeps; ++sweep) {
    for (std::size_t a = 1; a < kCount; ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        double slope = linear[a] - linear[b];
        for (std::size_t c = 0; c < kCount; ++c) slope -= (gram(a, c) - gram(b, c)) * w[c];
        const double curvature = gram(a, a) + gram(b, b) - 2 * gram(a, b);
        const double step = curvature > 0 ? std::clamp(slope / curvature, -w[a], w[b]) : 0.0;
        w[a] += step;
        w[b] -= step;
      }
    }
  }
}

// By iteratively reweighted least squares.
Weights fitted(const std::vector<Errors>& errors, const Prior& prior) {
  Weights weights = prior.mean;
  for (int round = 0; round < kReweightings && !errors.empty(); ++round) {
    const double scale = loss_scale(errors, weights);
    Matrix gram(kCount, kCount);
    double variance = 0.0;
    for (const Errors& of_cell : errors) {
      const double error = error_of(of_cell, weights), trust = 1 / (1 + square(error / scale));
      variance += trust * square(error) / errors.size();
      for (std::size_t a = 0; a < kCount; ++a) {
        for (std::size_t b = 0; b < kCount; ++b) gram(a, b) += trust * of_cell[a] * of_cell[b];
      }
    }
    Weights linear;
    for (std::size_t p = 0; p < kCount; ++p) {
      gram(p, p) += prior.precision * variance;
      linear[p] = prior.precision * variance * prior.mean[p];
    }
    descend(gram, linear, weights);
  }
  return weights;
}

// Whether the blend is mostly the linear fit, and gains no more over it than fitting weights would
// by chance. A weight that is t standard errors from 0 gains about t / 2 standard errors of the
// loss.
bool is_linear(const std::vector<Errors>& errors, const Weights& weights) {
  constexpr double kStandardErrors = 1.25;
  if (weights[predictor::linear] < 0.5) return false;
  const double scale = loss_scale(errors, weights);
  std::vector<double> of_linear, of_blend;
  for (const Errors& of_cell : errors) {
    of_linear.push_back(std::log1p(square(of_cell[predictor::linear] / scale)));
    of_blend.push_back(std::log1p(square(error_of(of_cell, weights) / scale)));
  }
  const Estimate gain = paired_difference(of_linear, of_blend);
  return weights[predictor::linear] > 1 - kLeastWeight ||
         gain.value <= kStandardErrors * gain.standard_error;
}

Weights without_linear(Weights weights) {
  const double rest = 1 - std::exchange(weights[predictor::linear], 0.0);
  if (rest < kLeastWeight) return kOfRareColumn.mean;
  for (double& weight : weights) weight /= rest;
  return weights;
}

}  // namespace

Opinions opinions_at(const Forecasts& forecasts, Index cell) {
  Opinions opinions;
  for (std::size_t p = 0; p < kCount; ++p) {
    if (!forecasts[p].mean.empty())
      opinions[p] = {forecasts[p].mean[cell], forecasts[p].variance[cell]};
  }
  return opinions;
}

Moment blended(const Opinions& opinions, const Matrix& all_weights, const Columns& columns,
               Index j) {
  const double* weights = all_weights.row(j);
  Moment blend;
  for (std::size_t p = 0; p < kCount; ++p) blend.mean += weights[p] * opinions[p].mean;
  for (std::size_t p = 0; p < kCount; ++p)
    blend.variance += weights[p] * (opinions[p].variance + square(opinions[p].mean - blend.mean));
  blend.mean = std::clamp(blend.mean, to_working(columns, j, columns.floor[j]),
                          to_working(columns, j, columns.ceiling[j]));
  return blend;
}

Matrix blend_weights(const std::vector<HeldOutCell>& cells, const Columns& columns,
                     const std::vector<bool>& is_rare) {
  std::vector<Errors> of_table;
  std::vector<std::vector<Errors>> of_columns(is_rare.size());
  for (const HeldOutCell& cell : cells) {
    const Index j = cell.column;
    if (columns.floor[j] == columns.ceiling[j]) continue;
    Errors& errors = of_columns[j].emplace_back();
    for (std::size_t p = 0; p < kCount; ++p)
      errors[p] = (cell.opinions[p].mean - cell.value) / columns.deviation[j];
    if (!is_rare[j]) of_table.push_back(errors);
  }
  const Weights usual = fitted(of_table, kOfTable);
  const bool only_linear = is_linear(of_table, usual);
  Matrix all(is_rare.size(), kCount);
  for (Index j = 0; j < all.rows(); ++j) {
    Weights own{};
    if (only_linear && !is_rare[j]) {
      own[predictor::linear] = 1.0;
    } else {
      own = fitted(of_columns[j], is_rare[j] ? kOfRareColumn : Prior{usual, kColumnPrecision});
    }
    if (usual[predictor::linear] < kLeastWeight) own = without_linear(own);
    std::copy(own.begin(), own.end(), all.row(j));
  }
  return all;
}

double mean_weight(const Matrix& weights, std::size_t predictor) {
  double total = 0.0;
  for (Index j = 0; j < weights.rows(); ++j) total += weights(j, predictor);
  return total / weights.rows();
}

double mean_absolute_error(const std::vector<HeldOutCell>& cells, const Columns& columns,
                           std::size_t predictor) {
  std::vector<double> errors;
  for (const HeldOutCell& cell : cells)
    errors.push_back(std::abs(cell.opinions[predictor].mean - cell.value) /
                     columns.deviation[cell.column]);
  return mean(errors);
}

}  // namespace bayesmf::detail::imputer
