// What a fit to counts says of rows and cells.
#include <cmath>

#include "apply/answers.hpp"
#include "likelihoods/negative_binomial.hpp"
#include "model/profile.hpp"
#include "passes/counts.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kWorkForCell = 1e3;    // multiply-adds
constexpr double kOutlierShare = 1e-3;  // of the cells, before they are seen
// Each round shrinks a wild count's pull on its row by its column's share of a component.
constexpr int kRescoringRounds = 3;

// Checks X, and returns its saturated log likelihood if that is wanted.
double surveyed(const Posterior& model, const MatrixView& X, int threads, bool with_likelihood) {
  LocalExecutor executor(X, threads, {});
  SurveyCounts request;
  if (with_likelihood) request.dispersion = model.counts->dispersion;
  const CountTotals found = executor.run(request);
  const Profile data = profile_in_units(executor, Matrix(1, shape_of(X).columns, 1.0));
  require_no_negative(found);
  require_countable(data);
  return found.saturated;
}

NegativeBinomial law_of(const Posterior& model, const Factor& scores, Index i, Index j) {
  const Moments moments = product_moments(scores, i, model.components, j);
  return NegativeBinomial::predictive(moments.mean, moments.variance(), model.counts->dispersion);
}

// An outlier is drawn from c / ((x + c)(x + c + 1)) with c = m + 1: a law with about the cell's
// median, and a tail so heavy that it has no mean.
double outlier_probability_of(const NegativeBinomial& law, double x) {
  const double c = law.mean + 1;
  const double outlier = std::log(kOutlierShare / (1 - kOutlierShare) * c / (x + c) / (x + c + 1));
  return 1 / (1 + std::exp(law.log_probability(x) - outlier));
}

// A wild count draws its row's scores toward itself, which hides it and makes the row's other cells
// look low. So such counts are replaced by their means, and those rows are scored again.
Factor robust_scores(const Posterior& model, const Factor& plain, const MatrixView& X,
                     int threads) {
  const Shape shape = shape_of(X);
  const MatrixView stored = without_implicit_zeros(X);
  Factor scores = mapped(plain, {}, threads);
  std::vector<char> wild(shape.rows, true);
  const auto tamed = [&](Index i, Index j, double x) {
    if (x == 0) return x;
    const NegativeBinomial law = law_of(model, scores, i, j);
    return x > law.mean && outlier_probability_of(law, x) > 0.5 ? law.mean : x;
  };
  for_each_index(shape.rows, threads, kWorkForCell * shape.columns, [&](Index i) {
    bool found = false;
    for_each_observed(stored, i, [&](Index j, double x) { found |= tamed(i, j, x) != x; });
    wild[i] = found;
  });
  std::vector<Index> rows;
  for (Index i = 0; i < shape.rows; ++i) {
    if (wild[i]) rows.push_back(i);
  }
  for (int round = 0; round < kRescoringRounds && !rows.empty(); ++round) {
    RowList cells(cell::size);
    for (std::size_t r = 0; r < rows.size(); ++r) {
      for_each_stored(X, rows[r], [&](Index j, double x) {
        cells.push({1.0 * r, 1.0 * j, x == x ? tamed(rows[r], j, x) : x});
      });
    }
    const OwnedMatrix part = matrix_of(cells.take(), {static_cast<Index>(rows.size()),
                                                      shape.columns, false, shape.implicit_zeros});
    const Factor found =
        solve_counts({part.view, 0, threads, {}}, model.components.mean, *model.counts).scores;
    for (std::size_t r = 0; r < rows.size(); ++r)
      copy_item(found, static_cast<Index>(r), scores, rows[r]);
  }
  return scores;
}

Scores count_scores(const Posterior& model, const Observations& X, int threads,
                    const Callbacks& callbacks) {
  surveyed(model, X.values, threads, false);
  const SolvedCounts solved =
      solve_counts({X, 0, threads, callbacks.poll}, model.components.mean, *model.counts);
  return {solved.scores, solved.empty_rows};
}

Matrix count_densities(const Posterior& model, const Observations& X, bool, int threads,
                       const Callbacks& callbacks) {
  surveyed(model, X.values, threads, false);
  Matrix table(shape_of(X.values).rows, 2);
  for (Index i = 0; i < table.rows(); ++i) {
    const RowBlock row{slice(X, {i, i + 1}), 0, 1, callbacks.poll};
    const SolvedCounts solved = solve_counts(row, model.components.mean, *model.counts);
    table(i, 0) = solved.bound + answer(row, SurveyCounts{model.counts->dispersion}).saturated;
    table(i, 1) = static_cast<double>(solved.observed);
  }
  return table;
}

// Whole numbers, with at most (1 - level) / 2 of a new count's probability beyond each.
Interval count_interval(const Posterior& model, const Factor& scores, const Observations&,
                        double level, int threads) {
  Prediction fit = predict(model, scores, true, threads);
  Matrix &lower = fit.mean, &upper = fit.deviation;
  for_each_index(lower.size(), threads, kWorkForCell, [&](Index c) {
    const auto law =
        NegativeBinomial::predictive(lower[c], square(upper[c]), model.counts->dispersion);
    lower[c] = law.quantile((1 - level) / 2);
    upper[c] = law.quantile((1 + level) / 2);
  });
  return {lower, upper};
}

CellVerdicts count_verdicts(const Posterior& model, const Factor& plain, const Observations& cells,
                            bool stored_only, int threads) {
  const MatrixView& X = cells.values;
  surveyed(model, X, threads, false);
  const Factor scores = robust_scores(model, plain, X, threads);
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
      const NegativeBinomial law = law_of(model, scores, i, j);
      found.probability[place] = outlier_probability_of(law, x);
      found.residual[place] = std::copysign(std::sqrt(2 * law.half_deviance(x)), x - law.mean);
    });
  });
  return found;
}

Matrix count_distances(const Posterior& model, const Factor& scores, const Observations& X,
                       int threads) {
  const Matrix residuals = count_verdicts(model, scores, X, false, threads).residual;
  Matrix table(residuals.rows(), distance::size);
  for (Index i = 0; i < table.rows(); ++i) {
    for_each_observed(X.values, i, [&](Index j, double) {
      table(i, distance::of_residuals) += square(residuals(i, j));
      ++table(i, distance::n_observed);
    });
  }
  return table;
}

}  // namespace

const Answers kCountAnswers{count_scores, count_densities, count_interval, count_verdicts,
                            count_distances};

}  // namespace bayesmf::detail
