#include "impute/blend.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

constexpr std::size_t kCount = predictor::count;
// The weights' prior: its mean, and its precision, which gives each a deviation of about 0.3.
constexpr double kUsualWeights[kCount] = {0.15, 0.15, 0.2, 0.2, 0.15, 0.15};
constexpr double kPriorPrecision = 10.0;
// The loss is quadratic up to this many median errors, so that it follows the root mean square
// error, and logarithmic beyond, so that outliers among the held-out cells do not decide it.
constexpr double kLossScale = 8.0;
// Less weight than this is not worth a predictor's time.
constexpr double kLeastWeight = 0.02;
constexpr int kReweightings = 8, kSweeps = 200;

bool is_constant(const Columns& columns, Index j) { return columns.floor[j] == columns.ceiling[j]; }

using Errors = std::array<double, kCount>;  // of one cell, by predictor

double error_of(const Errors& errors, const std::vector<double>& weights) {
  return std::inner_product(errors.begin(), errors.end(), weights.begin(), 0.0);
}

double loss_scale(const std::vector<Errors>& errors, const std::vector<double>& weights) {
  std::vector<double> sizes;
  for (const Errors& of_cell : errors) sizes.push_back(std::abs(error_of(of_cell, weights)));
  return kLossScale * median(sizes) + 1e-12;
}

// Whether the blend gains more over the linear fit than fitting its weights would by chance. A
// weight that is t standard errors from 0 gains about t / 2 standard errors of the loss.
bool beats_linear(const std::vector<Errors>& errors, const std::vector<double>& weights) {
  constexpr double kStandardErrors = 1.25;
  const double scale = loss_scale(errors, weights);
  std::vector<double> of_linear, of_blend;
  for (const Errors& of_cell : errors) {
    of_linear.push_back(std::log1p(square(of_cell[predictor::linear] / scale)));
    of_blend.push_back(std::log1p(square(error_of(of_cell, weights) / scale)));
  }
  // Where the linear fit is not the blend's main part, there is no reason to presume it right.
  if (weights[predictor::linear] < 0.5) return true;
  const Estimate gain = paired_difference(of_linear, of_blend);
  return gain.value > kStandardErrors * gain.standard_error;
}

// Minimizes w' gram w - 2 linear' w over the simplex, by moving weight between pairs.
void descend(const Matrix& gram, const std::vector<double>& linear, std::vector<double>& w) {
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

}  // namespace

Opinions opinions_at(const Forecasts& forecasts, Index cell) {
  Opinions opinions;
  for (std::size_t p = 0; p < kCount; ++p) {
    if (!forecasts[p].mean.empty())
      opinions[p] = {forecasts[p].mean[cell], forecasts[p].variance[cell]};
  }
  return opinions;
}

Moment blended(const Opinions& opinions, const std::vector<double>& weights, const Columns& columns,
               Index j) {
  Moment blend;
  for (std::size_t p = 0; p < kCount; ++p) blend.mean += weights[p] * opinions[p].mean;
  for (std::size_t p = 0; p < kCount; ++p)
    blend.variance += weights[p] * (opinions[p].variance + square(opinions[p].mean - blend.mean));
  blend.mean = std::clamp(blend.mean, to_working(columns, j, columns.floor[j]),
                          to_working(columns, j, columns.ceiling[j]));
  return blend;
}

std::vector<double> blend_weights(const std::vector<HeldOutCell>& cells, const Columns& columns) {
  std::vector<double> weights(kUsualWeights, kUsualWeights + kCount);
  std::vector<Errors> errors;
  for (const HeldOutCell& cell : cells) {
    if (is_constant(columns, cell.column)) continue;
    auto& of_cell = errors.emplace_back();
    for (std::size_t p = 0; p < kCount; ++p)
      of_cell[p] = (cell.opinions[p].mean - cell.value) / columns.deviation[cell.column];
  }
  for (int round = 0; round < kReweightings && !errors.empty(); ++round) {
    const double scale = loss_scale(errors, weights);
    Matrix gram(kCount, kCount);
    double variance = 0.0;
    for (const auto& of_cell : errors) {
      const double error = error_of(of_cell, weights), trust = 1 / (1 + square(error / scale));
      variance += square(trust * error) / errors.size();
      for (std::size_t a = 0; a < kCount; ++a) {
        for (std::size_t b = 0; b < kCount; ++b) gram(a, b) += trust * of_cell[a] * of_cell[b];
      }
    }
    std::vector<double> linear(kCount);
    for (std::size_t p = 0; p < kCount; ++p) {
      gram(p, p) += kPriorPrecision * variance;
      linear[p] = kPriorPrecision * variance * kUsualWeights[p];
    }
    descend(gram, linear, weights);
  }

  double& linear = weights[predictor::linear];
  if (linear > 1 - kLeastWeight || !beats_linear(errors, weights)) {
    weights.assign(kCount, 0.0);
    weights[predictor::linear] = 1.0;
  } else if (linear < kLeastWeight) {
    const double rest = 1 - std::exchange(linear, 0.0);
    for (double& weight : weights) weight /= rest;
  }
  return weights;
}

std::vector<double> absolute_errors(const std::vector<HeldOutCell>& cells, const Columns& columns,
                                    std::size_t predictor) {
  std::vector<double> errors;
  for (const HeldOutCell& cell : cells)
    errors.push_back(std::abs(cell.opinions[predictor].mean - cell.value) /
                     columns.deviation[cell.column]);
  return errors;
}

}  // namespace bayesmf::detail::imputer
