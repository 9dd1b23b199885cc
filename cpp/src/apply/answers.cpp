#include "apply/answers.hpp"

#include <cmath>

#include "data/censoring.hpp"
#include "factors/factor.hpp"
#include "model/checks.hpp"
#include "support/parallel.hpp"

namespace bayesmf {
namespace detail {
namespace {

const Answers& answers_of(const Posterior& model) {
  static const Answers measured{measured_scores, measured_bound, measured_interval,
                                measured_outliers};
  return model.counts ? kCountAnswers : measured;
}

Observations checked_cells(const Posterior& model, const MatrixView& X, const SideData& sides) {
  check(model, X);
  const CellLikelihood likelihood = model.likelihood.value_or(CellLikelihood());
  require(sides.deviations || likelihood.deviation_units.empty(),
          "The model was fitted with std, so it needs std for these rows too.");
  require(
      !sides.deviations || !likelihood.deviation_units.empty(),
      "The model was fitted without std, so it cannot use it. Fit it with std, or leave it out.");
  return prepared({X, sides}, {likelihood.detection_limits, likelihood.missing_curve,
                               likelihood.typical_deviations});
}

Observations new_rows(const Posterior& model, const MatrixView& X, const SideData& sides) {
  require(sides.covariates.columns() == model.covariate_effects.rows(),
          "The model was fitted with ", model.covariate_effects.rows(),
          " covariates, but these rows have ", sides.covariates.columns(), ". Give the same ones.");
  return checked_cells(model, X, sides);
}

Interval interval_for(const Posterior& model, const Factor& scores, const Observations& X,
                      double level, int threads) {
  require(level > 0 && level < 1, "level is ", level,
          ", but must lie strictly between 0 and 1, as 0.95 does.");
  return answers_of(model).interval(model, scores, X, level, available_threads(threads));
}

}  // namespace

Observations scored_rows(const Posterior& model, const Factor& scores, const MatrixView& X,
                         const SideData& sides) {
  require(shape_of(X).rows == scores.mean.rows(), "X has ", shape_of(X).rows,
          " rows, but there are scores for ", scores.mean.rows(), ".");
  const Observations cells = checked_cells(model, X, sides);
  check(model, scores);
  return cells;
}

double noise_scale(const Posterior& model, const Factor& scores, const Observations& cells,
                   Index row, Index column) {
  const double scale = model.noise.feature_scales[column] * scale_of(scores, row);
  if (!model.likelihood || model.likelihood->typical_deviations.empty()) return scale;
  const double own = cells.side(side_array::deviation, row, column);
  return scale *
         (own > 0 && std::isfinite(own) ? own : model.likelihood->typical_deviations[column]);
}

Matrix stored_outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                                  const SideData& sides, int threads) {
  return answers_of(model).outliers(model, scores, scored_rows(model, scores, X, sides), true,
                                    available_threads(threads));
}

}  // namespace detail

using namespace detail;

Scores transform(const Posterior& model, const MatrixView& X, const SideData& sides, int threads,
                 const Callbacks& callbacks) {
  return answers_of(model).scores(model, new_rows(model, X, sides), available_threads(threads),
                                  callbacks);
}

RowBound row_bound(const Posterior& model, const MatrixView& X, const SideData& sides, int threads,
                   const Callbacks& callbacks) {
  return answers_of(model).bound(model, new_rows(model, X, sides), available_threads(threads),
                                 callbacks);
}

Interval predict_interval(const Posterior& model, const Factor& scores, const MatrixView& X,
                          const SideData& sides, double level, int threads) {
  return interval_for(model, scores, scored_rows(model, scores, X, sides), level, threads);
}

Matrix outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                           const SideData& sides, int threads) {
  return answers_of(model).outliers(model, scores, scored_rows(model, scores, X, sides), false,
                                    available_threads(threads));
}

Scores transform(const Posterior& model, const MatrixView& X, int threads,
                 const Callbacks& callbacks) {
  return transform(model, X, SideData{}, threads, callbacks);
}

RowBound row_bound(const Posterior& model, const MatrixView& X, int threads,
                   const Callbacks& callbacks) {
  return row_bound(model, X, SideData{}, threads, callbacks);
}

Interval predict_interval(const Posterior& model, const Factor& scores, double level, int threads) {
  return interval_for(model, scores, {}, level, threads);
}

Matrix outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                           int threads) {
  return outlier_probability(model, scores, X, SideData{}, threads);
}

}  // namespace bayesmf
