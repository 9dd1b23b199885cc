// What a fit to counts says of rows and cells.
#include <cmath>

#include "apply/answers.hpp"
#include "likelihoods/negative_binomial.hpp"
#include "model/profile.hpp"
#include "passes/counts.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kWorkForCell = 1e3;  // multiply-adds

void check_counts(const MatrixView& X, int threads) {
  LocalExecutor executor(X, threads, {});
  const CountTotals found = executor.run(SurveyCounts{});
  const Profile data = profile_in_units(executor, Matrix(1, shape_of(X).columns, 1.0));
  require_no_negative(found);
  require_countable(data);
}

// The model without the coordinates of its covariates.
CountComparison comparison_of(const Posterior& model, Handle rows) {
  const auto of_components = [&](const Matrix& a) { return columns_of(a, 0, model.n_components); };
  return {{of_components(model.components.mean), model.covariate_effects, *model.counts},
          {std::move(rows)},
          of_components(model.components.covariance)};
}

SolvedCounts solved_rows(const Posterior& model, const Observations& X, int threads,
                         const Callbacks& callbacks) {
  check_counts(X.values, threads);
  return solve_counts({X, 0, threads, callbacks.poll},
                      {comparison_of(model, nullptr), model.screens ? kWildCountLimit : 0.0});
}

// The law of a count, as the rest of its row predicts it. Unless the screen has left it out, it has
// drawn the mean toward itself by its leverage.
NegativeBinomial law_of(const Posterior& model, const Factor& scores, Index i, Index j, double x) {
  constexpr double kMostLeverage =
      0.5;  // beyond this, its estimate from the diagonal is unreliable
  const Moments moments = product_moments(scores, i, model.components, j);
  double m = moments.mean, deviation = std::sqrt(moments.variance());
  multiply_by_levels(model, scores, i, j, m, &deviation);
  const double d = model.counts->dispersions[j];
  const auto law = NegativeBinomial::predictive(m, square(deviation), d);
  if (!(m > 0) || (model.screens && 2 * law.half_deviance(x) > square(kWildCountLimit))) return law;
  const double of_row = moments.of_row * square(m / moments.mean);
  const double leverage = std::min(of_row / (m + d * m * m), kMostLeverage);
  const double pull = leverage / (1 - leverage), mean = std::max(m - pull * (x - m), m / 2);
  return NegativeBinomial::predictive(mean, (square(deviation) + pull * of_row) * mean / m, d);
}

Scores count_scores(const Posterior& model, const Observations& X, int threads,
                    const Callbacks& callbacks, std::any*) {
  const SolvedCounts solved = solved_rows(model, X, threads, callbacks);
  return {solved.scores, solved.empty_rows};
}

Matrix count_densities(const Posterior& model, const Observations& X, bool screened, int threads,
                       const Callbacks& callbacks) {
  const SolvedCounts solved = solved_rows(model, X, threads, callbacks);
  const MatrixView stored = without_implicit_zeros(X.values);
  Matrix table(solved.bounds.rows(), 2);
  for_each_index(table.rows(), threads, kWorkForCell * shape_of(stored).columns, [&](Index i) {
    table(i, 0) = (screened ? solved.screened_bounds : solved.bounds)[i];
    table(i, 1) = solved.observed[i];
    for_each_observed(stored, i, [&](Index j, double x) {
      table(i, 0) += saturated_log_probability(x, model.counts->dispersions[j]);
    });
  });
  return table;
}

// Whole numbers, with at most (1 - level) / 2 of a new count's probability beyond each.
Interval count_interval(const Posterior& model, const Factor& scores, const Observations&,
                        double level, int threads) {
  Prediction fit = predict(model, scores, true, threads);
  Matrix &lower = fit.mean, &upper = fit.deviation;
  for_each_index(lower.size(), threads, kWorkForCell, [&](Index c) {
    const auto law = NegativeBinomial::predictive(lower[c], square(upper[c]),
                                                  model.counts->dispersions[c % lower.columns()]);
    lower[c] = law.quantile((1 - level) / 2);
    upper[c] = law.quantile((1 + level) / 2);
  });
  return {lower, upper};
}

CellVerdicts count_verdicts(const Posterior& model, const Factor& scores, const Observations& cells,
                            bool stored_only, int threads) {
  const MatrixView& X = cells.values;
  check_counts(X, threads);
  const Shape shape = shape_of(X);
  const MatrixView judged = stored_only ? without_implicit_zeros(X) : X;
  std::vector<Index> firsts{0};
  for (Index i = 0; i < shape.rows && stored_only; ++i)
    firsts.push_back(firsts.back() + count_observed(judged, i));
  Matrix result = stored_only ? Matrix(1, firsts.back()) : Matrix(shape.rows, shape.columns, kNaN);
  CellVerdicts found{result, result.clone()};
  for_each_index(shape.rows, threads, kWorkForCell * shape.columns, [&](Index i) {
    Index next = stored_only ? firsts[i] : 0;
    for_each_observed(judged, i, [&](Index j, double x) {
      const Index place = stored_only ? next++ : i * shape.columns + j;
      const NegativeBinomial law = law_of(model, scores, i, j, x);
      found.probability[place] =
          1 / (1 + std::exp(law.log_probability(x) - outlier_log_probability(x, law.mean)));
      found.residual[place] = law.normal_score(x);
    });
  });
  return found;
}

Matrix count_distances(const Posterior& model, const Factor& scores, const Observations& X,
                       int threads) {
  const auto rows = std::make_shared<RowState>();
  rows->factor = scores;
  Observations cells = X;
  cells.covariates = columns_of(scores.mean, model.n_components, model.covariate_effects.rows());
  return answer({cells, 0, threads, {}}, MeasureCounts{comparison_of(model, rows)}).cells;
}

}  // namespace

void multiply_by_levels(const Posterior& model, const Factor& scores, Index row, Index column,
                        double& mean, double* deviation) {
  const double* has_level = scores.mean.row(row) + model.n_components;
  for (Index level = 0; level < model.covariate_effects.rows(); ++level) {
    if (has_level[level] == 0) continue;
    const double factor = std::exp(model.covariate_effects(level, column));
    mean *= factor;
    if (!deviation) continue;
    const double doubt = model.covariate_effect_deviations(level, column);
    *deviation = std::sqrt(square(factor * *deviation) + square(mean * doubt));
  }
}

const Answers kCountAnswers{count_scores, count_densities, count_interval, count_verdicts,
                            count_distances};

}  // namespace bayesmf::detail
