// Which cells are not part of the bulk of the noise.
#include <algorithm>
#include <cmath>

#include "apply/answers.hpp"
#include "factors/factor.hpp"
#include "likelihoods/density.hpp"
#include "passes/grid.hpp"
#include "support/parallel.hpp"

namespace bayesmf {
namespace {

using namespace detail;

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

// The log odds that a cell is an outlier, from its value and the fit's mean and deviation there.
class CellOdds {
 public:
  CellOdds(const Posterior& model, const Factor& scores, const Observations& cells)
      : model_(model),
        scores_(scores),
        cells_(cells),
        narrowest_(model.noise.components[0].deviation),
        components_(scaled(model.noise.components, 1 / narrowest_)) {}

  // A censored cell is as near to the fit as its limit lets it be. One that was NaN stays so.
  double operator()(Index row, Index column, double x, double mean, double deviation) const {
    if (cells_.side(side_array::blur, row, column) > 0) return kNaN;
    if (cells_.side(side_array::censored, row, column) * (mean - x) > 0) x = mean;
    const double unit = narrowest_ * noise_scale(model_, scores_, cells_, row, column);
    return log_outlier_odds(components_, std::clamp((x - mean) / unit, -1e60, 1e60),
                            square(deviation / unit));
  }

 private:
  const Posterior& model_;
  const Factor& scores_;
  const Observations& cells_;
  double narrowest_;
  std::vector<NoiseComponent> components_;  // in units of the narrowest
};

constexpr double kWorkForCell = 1e3;  // multiply-adds

double probability_of(double odds) { return 1 / (1 + std::exp(-odds)); }

Matrix of_all_cells(const Posterior& model, const Factor& scores, const Observations& cells,
                    int threads) {
  const Prediction fit = predict(model, scores, true, threads);
  const CellOdds odds_of(model, scores, cells);
  Matrix odds(fit.mean.rows(), fit.mean.columns(), kNaN);
  for_each_index(odds.rows(), threads, kWorkForCell * odds.columns(), [&](Index i) {
    for_each_observed(cells.values, i, [&](Index j, double x) {
      odds(i, j) = odds_of(i, j, x, fit.mean(i, j), fit.deviation(i, j));
    });
  });
  if (model.likelihood->outlier_grid) odds = with_neighbours(odds, *model.likelihood->outlier_grid);
  for (Index c = 0; c < odds.size(); ++c) odds[c] = probability_of(odds[c]);
  return odds;
}

}  // namespace

Matrix detail::measured_outliers(const Posterior& model, const Factor& scores,
                                 const Observations& cells, bool stored_only, int threads) {
  if (!stored_only) return of_all_cells(model, scores, cells, threads);
  const MatrixView stored = without_implicit_zeros(cells.uncensored());
  std::vector<Index> rows, columns;
  std::vector<double> values;
  for (Index i = 0; i < scores.mean.rows(); ++i) {
    for_each_observed(stored, i, [&](Index j, double) {
      rows.push_back(i);
      columns.push_back(j);
      values.push_back(value_at(cells.values, i, j));
    });
  }
  Matrix result(1, static_cast<Index>(values.size()));
  if (model.likelihood->outlier_grid) {
    const Matrix all = of_all_cells(model, scores, cells, threads);
    for (Index c = 0; c < result.size(); ++c) result[c] = all(rows[c], columns[c]);
    return result;
  }
  const Prediction fit = predict_entries(model, scores, rows, columns);
  const CellOdds odds_of(model, scores, cells);
  for_each_index(result.size(), threads, kWorkForCell, [&](Index c) {
    result[c] =
        probability_of(odds_of(rows[c], columns[c], values[c], fit.mean[c], fit.deviation[c]));
  });
  return result;
}

}  // namespace bayesmf
