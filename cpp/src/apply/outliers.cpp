// Which cells are not part of the bulk of the noise.
#include <algorithm>
#include <cmath>

#include "bayesmf/fit.hpp"
#include "fit/checks.hpp"
#include "noise/density.hpp"
#include "passes/grid.hpp"
#include "support/parallel.hpp"

namespace bayesmf {
namespace {

using namespace detail;

// Besides the outliers that the fit met, any cell may be wild: with this probability, and a Cauchy
// distribution this many times as wide as the bulk. Under Gaussian noise that flags 4.9 deviations.
constexpr double kWildShare = 1e-4, kWildWidth = 10.0;

// The residual and its variance are in units of the bulk's deviation, as are the components.
double log_odds(const std::vector<NoiseComponent>& components, double residual, double variance) {
  const double width = kWildWidth * std::sqrt(1 + variance);
  const double wild =
      std::log(kWildShare * width / (std::acos(-1.0) * (square(width) + square(residual))));
  double outliers = 1.0, bulk = 0.0;
  for (const NoiseComponent& c : components) {
    (c.outlier ? outliers : bulk) += std::exp(log_density(c, residual, variance) - wild);
  }
  return std::log(outliers / bulk);
}

// As in the fit, each neighbour gives its side one nat.
Matrix with_neighbours(const Matrix& odds, const OutlierGrid& layout) {
  constexpr int kBulk = 1, kOutlier = 2, kRounds = 3;
  const Shape shape{odds.rows(), odds.columns()};
  Matrix result = odds.clone(), labels(1, odds.columns());
  for (int round = 0; round < kRounds; ++round) {
    Grid before(layout, shape, {});
    for (Index i = 0; i < shape.rows; ++i) {
      for (Index j = 0; j < shape.columns; ++j)
        labels[j] = result(i, j) > 0 ? kOutlier : result(i, j) <= 0 ? kBulk : 0;
      before.keep_labels({i, i + 1}, {0, shape.columns}, 0, labels.data());
    }
    const Grid grid(layout, shape, before.new_labels());
    for (Index i = 0; i < shape.rows; ++i) {
      for (Index j = 0; j < shape.columns; ++j) {
        const std::uint64_t votes = grid.neighbours(i, j);
        result(i, j) =
            odds(i, j) + Grid::votes_for(votes, kOutlier) - Grid::votes_for(votes, kBulk);
      }
    }
  }
  return result;
}

}  // namespace

Matrix outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                           int threads) {
  check(model, X);
  require(shape_of(X).rows == scores.mean.rows(), "X has ", shape_of(X).rows,
          " rows, but there are scores for ", scores.mean.rows(), ".");
  const Prediction fit = predict(model, scores, true, threads);
  std::vector<NoiseComponent> components = model.noise.components;
  const auto divide_by = [&](double unit) {
    for (NoiseComponent& c : components) c.mean /= unit, c.deviation /= unit;
    return unit;
  };
  const double narrowest = divide_by(components[0].deviation);
  const double bulk = narrowest * divide_by(std::sqrt(bulk_variance(components)));

  Matrix odds(fit.mean.rows(), fit.mean.columns(), kNaN);
  run_team(threads_for(available_threads(threads), 1e3 * odds.size()), [&](const Team& team) {
    const Range rows = team.share(odds.rows());
    for (Index i = rows.begin; i < rows.end; ++i) {
      for_each_observed(X, i, [&](Index j, double x) {
        const double unit = bulk * model.noise.feature_scales[j];
        odds(i, j) = log_odds(components, std::clamp((x - fit.mean(i, j)) / unit, -1e60, 1e60),
                              square(fit.deviation(i, j) / unit));
      });
    }
  });
  if (model.frozen.outlier_grid) odds = with_neighbours(odds, *model.frozen.outlier_grid);
  for (Index c = 0; c < odds.size(); ++c) odds[c] = 1 / (1 + std::exp(-odds[c]));
  return odds;
}

}  // namespace bayesmf
