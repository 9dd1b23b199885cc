#include "apply/answers.hpp"

#include <cmath>
#include <mutex>

#include "apply/foreground.hpp"
#include "bayesmf/transformer.hpp"
#include "data/censoring.hpp"
#include "factors/factor.hpp"
#include "model/checks.hpp"
#include "result/unusual_rows.hpp"
#include "support/linalg.hpp"
#include "support/memory.hpp"
#include "support/parallel.hpp"

namespace bayesmf {
namespace detail {
namespace {

const Answers& answers_of(const Posterior& model) {
  static const Answers measured{measured_scores, measured_densities, measured_interval,
                                measured_verdicts, measured_distances};
  static const Answers of_frames{frame_scores, measured_densities, measured_interval,
                                 frame_verdicts, measured_distances};
  return model.counts ? kCountAnswers : has_foreground(model) ? of_frames : measured;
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

Scores scores_of(const Posterior& model, const MatrixView& X, const SideData& sides, int threads,
                 const Callbacks& callbacks, std::any* cache) {
  const Observations cells = new_rows(model, X, sides);
  const Recycling recycling;
  Scores found =
      answers_of(model).scores(model, cells, available_threads(threads), callbacks, cache);
  if (!model.components.groups.empty())
    found.scores.groups = row_groups(X, model.components.groups);
  return found;
}

CellVerdicts verdicts_of(const Posterior& model, const Factor& scores, const MatrixView& X,
                         const SideData& sides, bool stored_only, int threads) {
  return answers_of(model).verdicts(model, scores, scored_rows(model, scores, X, sides),
                                    stored_only, available_threads(threads));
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

CellVerdicts stored_verdicts(const Posterior& model, const Factor& scores, const MatrixView& X,
                             const SideData& sides, int threads) {
  return verdicts_of(model, scores, X, sides, true, threads);
}

}  // namespace detail

using namespace detail;

Scores transform(const Posterior& model, const MatrixView& X, const SideData& sides, int threads,
                 const Callbacks& callbacks) {
  return scores_of(model, X, sides, threads, callbacks, nullptr);
}

struct Transformer::Kept {
  Posterior model;
  std::mutex in_use;
  std::any cache;
};

Transformer::Transformer(Posterior model) : kept_(std::make_shared<Kept>()) {
  kept_->model = std::move(model);
}

Scores Transformer::operator()(const MatrixView& X, const SideData& sides, int threads,
                               const Callbacks& callbacks) const {
  const std::unique_lock lock(kept_->in_use, std::try_to_lock);
  return scores_of(kept_->model, X, sides, threads, callbacks, lock ? &kept_->cache : nullptr);
}

RowBound row_bound(const Posterior& model, const MatrixView& X, const SideData& sides, int threads,
                   const Callbacks& callbacks) {
  const Matrix rows = answers_of(model).densities(model, new_rows(model, X, sides), true,
                                                  available_threads(threads), callbacks);
  const Matrix totals = product(Matrix(1, rows.rows(), 1.0), rows);
  return {totals[0], static_cast<Index>(totals[1])};
}

Matrix score_samples(const Posterior& model, const MatrixView& X, const SideData& sides,
                     int threads, const Callbacks& callbacks) {
  const Matrix rows = answers_of(model).densities(model, new_rows(model, X, sides), false,
                                                  available_threads(threads), callbacks);
  return columns_of(rows, 0, 1);
}

Matrix standardized_residuals(const Posterior& model, const Factor& scores, const MatrixView& X,
                              const SideData& sides, int threads) {
  return verdicts_of(model, scores, X, sides, false, threads).residual;
}

SampleDiagnostics sample_diagnostics(const Posterior& model, const Factor& scores,
                                     const MatrixView& X, const SideData& sides, int threads) {
  const Observations cells = scored_rows(model, scores, X, sides);
  threads = available_threads(threads);
  const Matrix distances = answers_of(model).distances(model, scores, cells, threads);
  const Matrix probability =
      answers_of(model).verdicts(model, scores, cells, true, threads).probability;
  const auto column = [&](Index part) { return columns_of(distances, part, 1); };
  SampleDiagnostics found{column(distance::of_scores), column(distance::of_residuals),
                          column(distance::n_observed), Matrix(distances.rows(), 1),
                          Matrix(distances.rows(), 1)};
  for (Index i = 0, next = 0; i < distances.rows(); ++i) {
    for_each_observed(without_implicit_zeros(X), i,
                      [&](Index, double) { found.n_outliers[i] += probability[next++] > 0.5; });
    found.p_value[i] = p_value(unusualness(distances.row(i), false), model.row_quantiles);
  }
  return found;
}

Interval predict_interval(const Posterior& model, const Factor& scores, const MatrixView& X,
                          const SideData& sides, double level, int threads) {
  return interval_for(model, scores, scored_rows(model, scores, X, sides), level, threads);
}

Matrix outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                           const SideData& sides, int threads) {
  return verdicts_of(model, scores, X, sides, false, threads).probability;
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
