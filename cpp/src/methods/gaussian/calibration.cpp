#include "methods/gaussian/calibration.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/density.hpp"
#include "methods/gaussian/step.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSampledCells = 6000;
constexpr double kLeastRest = 0.005;  // the share of its fit that other cells must decide
constexpr Index kQuantileSteps = 2000;
constexpr std::size_t kFewestErrors = 40;

Matrix sample_cells(const Problem& problem, const State& state) {
  SampleResiduals request{{state.row_source(), state.columns, state.likelihood.for_pass(false)},
                          std::max(1.0, problem.data.observed / kSampledCells)};
  request.cells.weighting = problem.data.gaussian_weighting();
  return problem.executor->run(request).cells;
}

// The residual of a censored cell, drawn as if the noise were Gaussian. Without such cells the
// others would seem skewed.
double drawn_residual(double limit, double side, double deviation, double blur, Random random) {
  const double spread = std::hypot(deviation, blur), share = deviation / spread;
  const double mass = std::erfc(side * limit / (spread * std::sqrt(2.0))) / 2;
  if (mass < 1e-12) return limit * square(share);
  const auto draw = [&](double most) {
    return gaussian_quantile(most * (0.001 + 0.998 * random.uniform()));
  };
  const double beyond = -side * draw(mass);
  return deviation * (share * beyond + blur / spread * draw(1.0));
}

// A noise variance that was learned from `cells` cells, without one that added `share` to their
// weighted sum of squares, over the variance with it. The factors use up `rank` of the cells.
double variance_without(const ScalePrior& prior, double cells, double share, Index rank) {
  const double total = std::max(cells - rank, 1.0) + prior.degrees_of_freedom;
  return std::max(total - share, prior.degrees_of_freedom) / (total - 1);
}

}  // namespace

// The weights overstate what a cell tells us: its information is the mean squared score. Fitting
// shrinks the residuals, and so the scores, by the share of cells that the factors use up.
double variance_scale(const Problem& problem, const State& state, const CellSums& cells) {
  const auto& components = state.likelihood.noise.components;
  if (components.size() == 1 && components[0].kind != NoiseKind::asymmetric_laplace &&
      problem.data.summary.n_censored == 0)
    return 1.0;
  const Shape& shape = problem.data.shape;
  const double used =
      state.rank * (shape.rows + shape.columns - state.rank) / problem.data.observed;
  const double ratio = std::max(1 - used, 0.5) * cells.weight / cells.squared_score;
  // At a sharp edge of the noise, or its exact peak, the fit also pushes cells out of where their
  // scores are large. On planted exponential noise, the error then grows as the ratio's fourth
  // root.
  constexpr double kTrusted = 3.5;
  return ratio < kTrusted ? std::max(ratio, 1.0)
                          : kTrusted * std::pow(std::min(ratio / kTrusted, 100.0), 0.25);
}

std::vector<LeftOut> leave_one_out(const Problem& problem, const State& state,
                                   double variance_scale) {
  const Matrix sample = sample_cells(problem, state), terms = state.likelihood.noise.terms();
  const Scales& scales = state.likelihood.scales;

  Matrix arrays(4, round_up(sample.rows(), kWidestPack));
  const Tile<double> cells{arrays.columns(), arrays.row(0), arrays.row(1), arrays.row(2),
                           arrays.row(3),    true,          nullptr,       nullptr};
  std::vector<Moments> residuals(sample.rows());
  const double noise_variance = state.likelihood.bulk_variance();
  for (Index c = 0; c < sample.rows(); ++c) {
    const double weight = 1 / sample(c, sampled::row_scale);
    residuals[c] = {
        std::clamp(weight * (sample(c, cell::value) - sample(c, sampled::mean)), -1e60, 1e60),
        square(weight) * sample(c, sampled::row_variance),
        square(weight) * sample(c, sampled::column_variance)};
    if (const double side = sample(c, sampled::censored); side != 0) {
      residuals[c].mean = drawn_residual(residuals[c].mean, side, std::sqrt(noise_variance),
                                         weight * sample(c, sampled::blur), Random(5, c));
    }
    cells.values[c] = residuals[c].mean;
    cells.variance[c] = residuals[c].variance();
  }
  CellSums sums{Matrix(terms.rows(), statistic::size)};
  weigh_cells(terms, problem.data.variance_floor, cells, sums);

  // Leaving a cell out takes its weight from its row's and its column's precision, its pull from
  // their means, and its square from their noise scales.
  std::vector<LeftOut> result;
  for (Index c = 0; c < sample.rows(); ++c) {
    const Moments& e = residuals[c];
    const double counts = 1 - sample(c, sampled::is_left_out);
    const double weight = counts * cells.weights[c], score = counts * cells.values[c];
    const double row_rest = std::max(1 - weight * e.of_row, kLeastRest),
                 column_rest = std::max(1 - weight * e.of_column, kLeastRest);

    const double variance = variance_scale * (e.of_row / row_rest + e.of_column / column_rest);
    const auto i = static_cast<Index>(sample(c, cell::row)),
               j = static_cast<Index>(sample(c, cell::column));
    const double error = e.mean + variance * score;
    // A diagonal covariance is no wider for a cell that was not seen than for one that was.
    double spread = noise_variance +
                    (state.row_prior->form.descends ? variance_scale * e.variance() : variance);
    if (scales.row_prior)
      spread *= variance_without(*scales.row_prior, sample(c, sampled::row_cells), score * error,
                                 state.rank);
    if (!scales.weights.empty())
      spread *= variance_without(scales.column_prior, problem.data.n_observed[j], score * error, 0);
    result.push_back(
        {i, j, error, std::sqrt(spread), std::min(row_rest, column_rest) == kLeastRest});
  }
  return result;
}

Matrix error_quantiles(const std::vector<LeftOut>& cells) {
  std::vector<double> standardized;
  for (const LeftOut& cell : cells) {
    if (!cell.rough) standardized.push_back(cell.error / cell.deviation);
  }
  if (standardized.size() < kFewestErrors) return {};
  // The error of a cell that nothing else determines comes from the prior, which is Gaussian.
  const auto count = static_cast<Index>(cells.size()),
             rough = count - static_cast<Index>(standardized.size());
  for (Index c = 0; c < rough; ++c) standardized.push_back(gaussian_quantile((c + 0.5) / rough));
  std::sort(standardized.begin(), standardized.end());
  Matrix quantiles(1, kQuantileSteps + 1);
  for (Index step = 0; step <= kQuantileSteps; ++step)
    quantiles[step] = standardized[std::min(count * step / kQuantileSteps, count - 1)];
  return quantiles;
}

}  // namespace bayesmf::detail
