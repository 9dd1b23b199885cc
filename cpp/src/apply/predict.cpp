// The low-rank part, and its uncertainty.
#include <algorithm>
#include <cmath>

#include "bayesmf/fit.hpp"
#include "factors/factor.hpp"
#include "model/checks.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf {
namespace {

using namespace detail;

constexpr Index kItemsAtOnce = 512;  // bounds the features, which have rank^2 numbers an item

void fill_deviations(const Posterior& model, const Factor& scores, int threads, Matrix& deviation) {
  const Index depth = 2 * covariance_size(scores.form, scores.mean.columns());
  // In tiny units the smaller terms of a variance would underflow.
  const double weight =
      1 / std::sqrt(model.noise.feature_scales[0] * model.noise.components[0].deviation);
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
