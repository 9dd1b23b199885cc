// Which cells are not part of the bulk of the noise.
#include <algorithm>
#include <cmath>

#include "apply/answers.hpp"
#include "factors/factor.hpp"
#include "likelihoods/density.hpp"
#include "passes/grid.hpp"
#include "result/stored.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf {
namespace {

using namespace detail;

// As in the fit, each neighbour gives its side one nat.
Matrix with_neighbours(const Matrix& odds, OutlierGrid layout) {
  if (!layout.whole_matrix) layout.height = odds.columns() / layout.width;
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

// One row's cells, judged by their leave-one-out errors. It works in units of each cell's own noise
// scale, times the deviation of the noise's narrowest component.
class RowJudge {
 public:
  RowJudge(const Posterior& model, const Factor& scores, const Observations& cells,
           const ScreenLimits& limits)
      : model_(model),
        scores_(scores),
        cells_(cells),
        limits_(limits),
        narrowest_(model.noise.components[0].deviation),
        components_(scaled(model.noise.components, 1 / narrowest_)),
        terms_(mixture_of(components_).terms()),
        bulk_(bulk_variance(components_)),
        widest_(widest_deviation(components_)) {}

  void add(Index row, Index column, double x, const Moments& fit) {
    // A censored cell is as near to the fit as its limit lets it be. One that was NaN stays so.
    if (cells_.side(side_array::censored, row, column) * (fit.mean - x) > 0) x = fit.mean;
    if (cells_.side(side_array::blur, row, column) > 0) x = kNaN;
    const double unit = narrowest_ * noise_scale(model_, scores_, cells_, row, column);
    const double slack = limits_.slack.empty()
                             ? 0.0
                             : limits_.slack[column] * model_.likelihood->feature_units[column];
    row_.push_back({{std::clamp((x - fit.mean) / unit, -1e60, 1e60), fit.of_row / unit / unit,
                     fit.of_column / unit / unit},
                    square(slack / unit),
                    x == 0});
  }

  // Calls visit(log odds of an outlier, standardized residual) for each cell that was added, and
  // forgets them. The row has `observed` cells in all.
  template <class Visit>
  void judge(Index observed, const Visit& visit) {
    const auto count = static_cast<Index>(row_.size());
    Matrix arrays(4, round_up(count, kWidestPack));
    const Tile<double> tile{arrays.columns(), arrays.row(0), arrays.row(1), arrays.row(2),
                            arrays.row(3),    true,          nullptr,       nullptr};
    for (Index c = 0; c < count; ++c)
      tile.values[c] = row_[c].fit.mean, tile.variance[c] = row_[c].fit.variance();
    CellSums sums{Matrix(terms_.rows(), statistic::size)};
    weigh_cells(terms_, 1e-6, tile, sums);

    const double factor = row_factor(observed), scale = model_.variance_scale;
    for (Index c = 0; c < count; ++c) {
      const auto& [fit, slack, is_zero] = row_[c];
      // The screen has left a cell out if, and only if, its residual is beyond the limit.
      // Under a grid its weight came from its neighbours too, and is not known here.
      const bool kept = !model_.likelihood->outlier_grid &&
                        (!model_.screens || square(fit.mean) < square(kWildLimit * factor) *
                                                                   (square(widest_) + slack));
      const double of_row =
          fit.of_row / std::max(1 - kept * tile.weights[c] * fit.of_row, kLeastRest);
      const double error = fit.mean + kept * of_row * tile.values[c];
      const double variance = scale * (of_row + fit.of_column) + slack;
      visit(log_outlier_odds(components_, error / factor, variance),
            error / std::sqrt(bulk_ + variance));
    }
    row_.clear();
  }

 private:
  // The share of a cell's fit that the rest of its row is taken to decide, at least.
  static constexpr double kLeastRest = 0.005;

  // As in the screen. A row with a noise scale of its own has had its due. Zeros count as
  // fitted, so that those which a sparse matrix does not store need no visit.
  double row_factor(Index observed) const {
    if (!scores_.noise_scales.empty() || observed > 2 * static_cast<Index>(row_.size())) return 1.0;
    std::vector<double> sizes(observed - row_.size());
    for (const auto& [fit, slack, is_zero] : row_) {
      if (fit.mean == fit.mean)
        sizes.push_back(!is_zero * std::abs(fit.mean) / std::sqrt(square(widest_) + slack));
    }
    return std::clamp(kDeviationsInMedian * median(sizes), 1.0, limits_.most_row_factor);
  }

  struct Cell {
    Moments fit;  // with the residual for its mean
    double slack;
    bool is_zero;
  };

  const Posterior& model_;
  const Factor& scores_;
  const Observations& cells_;
  const ScreenLimits& limits_;
  const double narrowest_;
  const std::vector<NoiseComponent> components_;
  const Matrix terms_;
  const double bulk_, widest_;
  std::vector<Cell> row_;
};

constexpr double kWorkForCell = 1e3;  // multiply-adds

// `probability` holds the log odds.
CellVerdicts odds_of(const Posterior& model, const Factor& scores, const Observations& cells,
                     bool stored_only, int threads) {
  const Shape shape = shape_of(cells.values);
  const MatrixView judged = stored_only ? without_implicit_zeros(cells.uncensored()) : cells.values;
  std::vector<Index> firsts{0};
  for (Index i = 0; i < shape.rows; ++i)
    firsts.push_back(firsts.back() + (stored_only ? count_observed(judged, i) : shape.columns));
  const Matrix blank(stored_only ? 1 : shape.rows, stored_only ? firsts.back() : shape.columns,
                     kNaN);
  CellVerdicts found{blank, blank.clone()};

  const bool by_cells = stored_only && is_sparse(judged);
  const CellMoments all = by_cells ? CellMoments() : cell_moments(model, scores, threads);
  const ScreenLimits limits = held_likelihood(model).screen_limits();
  run_team(threads_for(threads, kWorkForCell * blank.size()), [&](const Team& team) {
    RowJudge judge(model, scores, cells, limits);
    std::vector<Index> places;
    for (auto [i, end] = team.share(shape.rows); i < end; ++i) {
      places.clear();
      for_each_observed(judged, i, [&, i = i](Index j, double x) {
        judge.add(i, j, stored_only && cells.original ? value_at(cells.values, i, j) : x,
                  by_cells ? product_moments(scores, i, model.components, j)
                           : Moments{all.mean(i, j), all.of_row(i, j), all.of_column(i, j)});
        places.push_back(firsts[i] + (stored_only ? static_cast<Index>(places.size()) : j));
      });
      auto place = places.begin();
      judge.judge(std::max<Index>(count_observed(cells.values, i), places.size()),
                  [&](double odds, double residual) {
                    found.probability[*place] = odds, found.residual[*place++] = residual;
                  });
    }
  });
  return found;
}

}  // namespace

CellVerdicts detail::measured_verdicts(const Posterior& model, const Factor& scores,
                                       const Observations& cells, bool stored_only, int threads) {
  CellVerdicts found = odds_of(model, scores, cells, stored_only, threads);
  Matrix& odds = found.probability;
  if (const auto& grid = model.likelihood->outlier_grid) {
    const Matrix all = with_neighbours(
        stored_only ? odds_of(model, scores, cells, false, threads).probability : odds, *grid);
    if (!stored_only) odds = all;
    for (Index i = 0, next = 0; i < all.rows() && stored_only; ++i)
      for_each_observed(without_implicit_zeros(cells.uncensored()), i,
                        [&](Index j, double) { odds[next++] = all(i, j); });
  }
  for (Index c = 0; c < odds.size(); ++c) odds[c] = 1 / (1 + std::exp(-odds[c]));
  return found;
}

}  // namespace bayesmf
