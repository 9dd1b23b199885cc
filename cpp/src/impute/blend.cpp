#include "impute/blend.hpp"

#include "impute/calibration.hpp"
#include "impute/series.hpp"
#include "impute/weights.hpp"

namespace bayesmf::detail::imputer {
namespace {

using HeldOutCells = std::vector<HeldOutCell>;

// Sets a number to the best of some values, of which the first wins a tie.
template <class Loss>
void choose(double& number, std::initializer_list<double> values, const Loss& loss) {
  double least = kInfinity, best = *values.begin();
  for (const double value : values) {
    number = value;
    if (const double own = loss(); own < least) least = own, best = value;
  }
  number = best;
}

// Calls of_number(cell) for each number, and of_category(column of the table, chances, true level).
template <class OfNumber, class OfCategory>
void for_each_answer(const HeldOutCells& cells, const Imputer& model, const Blend& blend,
                     const OfNumber& of_number, const OfCategory& of_category) {
  const Layout layout(model);
  for (std::size_t c = 0; c < cells.size();) {
    const Index first = cells[c].column, column = layout.origins()[first];
    if (!layout.levels(column)) {
      of_number(column, cells[c++]);
      continue;
    }
    const Index n = layout.levels(column)->size();
    Index level = 0;
    for (Index k = 0; k + 1 < n; ++k) {
      if (to_data(model.columns, first + k, cells[c + k].value) > 0.5) level = k + 1;
    }
    const auto opinions = [&](Index k) { return cells[c + k].opinions; };
    of_category(column, level_chances(opinions, n, blend, model.columns, first), level);
    c += std::max<Index>(n - 1, 1);
  }
}

void fit_time_odds(const HeldOutCells& cells, const Columns& columns, Blend& blend) {
  const auto errors = [&] {
    std::vector<double> all;
    for (const HeldOutCell& cell : cells) {
      const double fill = blended(cell.opinions, blend, columns, cell.column).mean;
      all.push_back((fill - cell.value) / columns.deviation[cell.column]);
    }
    return all;
  };
  // Errors in time have long tails, so this loss is nearer the absolute error than the weights' is.
  const double scale = loss_scale(errors()) / 4;
  choose(blend.time_odds, {1, 0.01, 0.05, 0.12, 0.25, 0.5, 2, 4, 8, 20}, [&] {
    double loss = 0.0;
    for (const double error : errors()) loss += std::log1p(square(error / scale));
    return loss;
  });
}

// By the log likelihood of the held-out levels, under a prior that keeps both powers near a half.
void fit_level_powers(const HeldOutCells& cells, const Imputer& model, Blend& blend) {
  const auto loss = [&] {
    double total = 8 * (square(blend.indicator_power - 0.5) + square(blend.softmax_power - 0.5));
    for_each_answer(
        cells, model, blend, [](Index, const HeldOutCell&) {},
        [&](Index, const std::vector<double>& chances, Index level) {
          total -= std::log(chances[level]);
        });
    return total;
  };
  double &a = blend.indicator_power, &b = blend.softmax_power;
  // The powers' sum sets the confidence, and their difference whose opinion counts.
  double least = loss();
  for (double step = 0.2; step > 0.02; step /= 2) {
    for (const auto& [along_a, along_b] : {std::pair{1, 1}, {-1, -1}, {1, -1}, {-1, 1}}) {
      for (bool gains = true; gains;) {
        const std::pair before{a, b};
        a = std::max(a + along_a * step, 0.0), b = std::max(b + along_b * step, 0.0);
        const double own = loss();
        gains = own < least;
        if (gains) least = own;
        if (!gains) std::tie(a, b) = before;
      }
    }
  }
}

std::vector<double> held_out_errors(const HeldOutCells& cells, const Imputer& model,
                                    const Blend& blend, bool is_mean = false) {
  const Layout layout(model);
  std::vector<double> sums(layout.table_width()), counts(sums.size());
  for_each_answer(
      cells, model, blend,
      [&](Index column, const HeldOutCell& cell) {
        const Columns& columns = model.columns;
        const Index j = cell.column;
        double fill = blended(cell.opinions, blend, columns, j).mean;
        if (columns.two_valued[j] != 0 && !is_mean) {  // it is filled with the nearer of the two
          const double low = columns.floor[j], high = columns.ceiling[j];
          fill = to_working(columns, j, to_data(columns, j, fill) > (low + high) / 2 ? high : low);
        }
        sums[column] += square(fill - cell.value);
        ++counts[column];
      },
      [&](Index column, const std::vector<double>& chances, Index level) {
        sums[column] += std::max_element(chances.begin(), chances.end()) - chances.begin() != level;
        ++counts[column];
      });
  for (Index column = 0; column < layout.table_width(); ++column) {
    const double mean = counts[column] > 0 ? sums[column] / counts[column] : kNaN;
    sums[column] =
        layout.levels(column) ? mean : model.columns.unit[layout.first(column)] * std::sqrt(mean);
  }
  return sums;
}

}  // namespace

Opinions opinions_at(const Forecasts& forecasts, Index cell) {
  Opinions opinions;
  for (std::size_t p = 0; p < predictor::count; ++p) {
    if (!forecasts[p].mean.empty())
      opinions[p] = {forecasts[p].mean[cell], forecasts[p].variance[cell]};
  }
  return opinions;
}

Moment blended(const Opinions& opinions, const Blend& blend, const Columns& columns, Index j) {
  const double* weights = blend.weights.row(j);
  Moment fill;
  for (std::size_t p = 0; p < predictor::weighted; ++p) fill.mean += weights[p] * opinions[p].mean;
  for (std::size_t p = 0; p < predictor::weighted; ++p)
    fill.variance += weights[p] * (opinions[p].variance + square(opinions[p].mean - fill.mean));
  // The autoregression is sure at the edge of a gap, and the others are no worse in its middle. So
  // its share follows the ratio of their variances.
  if (const Moment& time = opinions[predictor::time]; time.variance > 0) {
    const double odds = blend.time_odds * square(fill.variance / time.variance);
    const double share = 1 - 1 / (1 + odds);
    fill.mean += share * (time.mean - fill.mean);
    fill.variance =
        square(share * std::sqrt(time.variance) + (1 - share) * std::sqrt(fill.variance));
  }
  fill.mean = std::clamp(fill.mean, to_working(columns, j, columns.floor[j]),
                         to_working(columns, j, columns.ceiling[j]));
  return fill;
}

std::vector<double> level_chances(const std::function<Opinions(Index)>& opinions, Index n,
                                  const Blend& blend, const Columns& columns, Index first) {
  std::vector<double> chances(n, 1.0), of_softmax(n, 1.0);
  for (Index k = 1; k < n; ++k) {
    const Opinions own = opinions(k - 1);
    const Index j = first + k - 1;
    chances[0] -= chances[k] = to_data(columns, j, blended(own, blend, columns, j).mean);
    of_softmax[0] -= of_softmax[k] = own[predictor::softmax].mean;
  }
  // A filled indicator is too rough to tell a chance of 1% from none.
  constexpr double kLeastChance = 0.01;
  double total = 0.0;
  for (Index k = 0; k < n; ++k)
    total += chances[k] =
        std::pow(std::max(chances[k], 0.0) + kLeastChance, blend.indicator_power) *
        std::pow(std::max(of_softmax[k], 1e-9), blend.softmax_power);
  for (double& chance : chances) chance /= total;
  return chances;
}

Blend fit_blend(const HeldOutCells& cells, const Imputer& model, Needs allowed) {
  Blend blend;
  blend.weights = blend_weights(cells, model, allowed);
  if (is_time_series(model)) fit_time_odds(cells, model.columns, blend);
  if (!model.categories.empty()) fit_level_powers(cells, model, blend);
  blend.calibration = calibrate(cells, blend, model.columns);
  blend.held_out_error = held_out_errors(cells, model, blend);
  return blend;
}

// Without weights a blend is 0 in working units, which is each column's mean.
std::vector<double> errors_of_mean(HeldOutCells cells, const Imputer& model) {
  Blend none;
  none.weights = Matrix(model.n_learned.size(), predictor::weighted);
  none.softmax_power = 0.0;
  for (HeldOutCell& cell : cells) cell.opinions = {};
  return held_out_errors(cells, model, none, true);
}

double mean_weight(const Matrix& weights, std::size_t predictor) {
  double total = 0.0;
  for (Index j = 0; j < weights.rows(); ++j) total += weights(j, predictor);
  return total / weights.rows();
}

}  // namespace bayesmf::detail::imputer
