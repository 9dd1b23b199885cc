// The low-rank part, and its uncertainty.
#include <algorithm>
#include <cmath>

#include "apply/answers.hpp"
#include "factors/factor.hpp"
#include "factors/features.hpp"
#include "model/checks.hpp"
#include "result/connectivity.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf {
namespace {

using namespace detail;

constexpr Index kItemsAtOnce = 512;  // bounds the features, which have rank^2 numbers an item

// Calls visit(row, column, of the row's posterior, of the column's) with the two parts of each
// cell's variance, times the square of `weight`.
template <class Visit>
void for_each_variance(const Posterior& model, const Factor& scores, double weight, int threads,
                       const Visit& visit) {
  const Index half = covariance_size(scores.form, scores.mean.columns()), depth = 2 * half;
  const Index n_rows = scores.mean.rows(), n_columns = model.components.mean.rows();
  run_team(threads_for(threads, 1.0 * n_rows * n_columns * (depth + 16)), [&](const Team& team) {
    const bool by_rows = n_rows > n_columns;
    const Range rows = (by_rows ? team : Team{}).share(n_rows);
    const Range columns = (by_rows ? Team{} : team).share(n_columns);
    for (Index left = columns.begin; left < columns.end; left += kItemsAtOnce) {
      Matrix of_columns(std::min(kItemsAtOnce, columns.end - left), depth);
      for (Index j = 0; j < of_columns.rows(); ++j)
        column_variance_features(model.components, left + j, of_columns.row(j));
      for (Index top = rows.begin; top < rows.end; top += kItemsAtOnce) {
        Matrix of_rows(std::min(kItemsAtOnce, rows.end - top), depth);
        for (Index i = 0; i < of_rows.rows(); ++i)
          row_variance_features(scores, top + i, weight, of_rows.row(i));
        const auto part = [&](Index first) {
          return product_transposed(columns_of(of_rows, first, half),
                                    columns_of(of_columns, first, half));
        };
        const Matrix of_row = part(0), of_column = part(half);
        for (Index i = 0; i < of_row.rows(); ++i) {
          for (Index j = 0; j < of_row.columns(); ++j)
            visit(top + i, left + j, std::max(of_row(i, j), 0.0), std::max(of_column(i, j), 0.0));
        }
      }
    }
  });
}

}  // namespace

CellMoments detail::cell_moments(const Posterior& model, const Factor& scores, int threads) {
  const Matrix mean = product_transposed(scores.mean, model.components.mean, threads);
  CellMoments all{mean, mean.clone(), mean.clone()};
  for_each_variance(model, scores, 1.0, threads,
                    [&](Index i, Index j, double of_row, double of_column) {
                      all.of_row(i, j) = of_row, all.of_column(i, j) = of_column;
                    });
  return all;
}

Prediction predict(const Posterior& model, const Factor& scores, bool with_deviation, int threads) {
  check(model);
  check(model, scores);
  threads = available_threads(threads);
  Prediction prediction{product_transposed(scores.mean, model.components.mean, threads), {}};
  if (with_deviation) {
    prediction.deviation = Matrix::uninitialized(prediction.mean.rows(), prediction.mean.columns());
    // In tiny units the smaller terms of a variance would underflow.
    const double weight =
        1 / std::sqrt(model.noise.feature_scales[0] * model.noise.components[0].deviation);
    for_each_variance(
        model, scores, weight, threads, [&](Index i, Index j, double of_row, double of_column) {
          double& deviation = prediction.deviation(i, j);
          deviation = std::sqrt(model.variance_scale * (of_row + of_column)) / weight;
          if (const double more = unconnected_variance(model, scores, i, j, prediction.mean(i, j));
              more > 0)
            deviation = std::sqrt(square(deviation) + more);
        });
  }
  if (!model.counts || model.covariate_effects.empty()) return prediction;
  Matrix &mean = prediction.mean, &deviation = prediction.deviation;
  for_each_index(mean.rows(), threads, 64.0 * mean.columns(), [&](Index i) {
    for (Index j = 0; j < mean.columns(); ++j)
      multiply_by_levels(model, scores, i, j, mean(i, j),
                         with_deviation ? &deviation(i, j) : nullptr);
  });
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
    prediction.deviation[c] =
        std::sqrt(model.variance_scale * moments.variance() +
                  unconnected_variance(model, scores, rows[c], columns[c], moments.mean));
    if (model.counts)
      multiply_by_levels(model, scores, rows[c], columns[c], prediction.mean[c],
                         &prediction.deviation[c]);
  }
  return prediction;
}

// Adding t times component l to component k changes it, once its length is restored, by t times
// the part of l that is across k.
Matrix component_deviations(const Posterior& model) {
  check(model);
  const Matrix &means = model.components.mean, &rotations = model.rotation_variances;
  Matrix result(means.rows(), model.n_components);
  const Matrix shapes = scaled_rows(means, inverses(model.noise.feature_scales));
  const Matrix gram = rotations.empty() ? Matrix() : inner_products(shapes, shapes);
  for (Index j = 0; j < result.rows(); ++j) {
    for (Index k = 0; k < result.columns(); ++k) {
      double variance = model.variance_scale * std::max(model.components.variance(j, k), 0.0);
      for (Index l = 0; l < rotations.columns() && gram(k, k) > 0; ++l)
        variance += rotations(k, l) * square(means(j, l) - gram(k, l) / gram(k, k) * means(j, k));
      result(j, k) = std::sqrt(variance);
    }
  }
  return result;
}

Matrix score_deviations(const Posterior& model, const Factor& scores) {
  check(model);
  check(model, scores);
  Matrix result(scores.mean.rows(), model.n_components);
  if (!model.mixing.axes.empty()) {
    Matrix turned =
        product(top_left(scores.mean, result.rows(), result.columns()), model.mixing.axes);
    for (Index c = 0; c < turned.size(); ++c) turned[c] *= turned[c];
    result = product(turned, model.mixing.variances);
  }
  for (Index i = 0; i < result.rows(); ++i) {
    for (Index k = 0; k < result.columns(); ++k)
      result(i, k) = std::sqrt(result(i, k) + model.variance_scale * scores.variance(i, k));
  }
  return result;
}

}  // namespace bayesmf
