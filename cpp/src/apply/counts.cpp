#include "apply/counts.hpp"

#include <cmath>

#include "model/checks.hpp"
#include "model/profile.hpp"
#include "noise/negative_binomial.hpp"
#include "passes/counts.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kWorkForCell = 1e3;    // multiply-adds
constexpr double kOutlierShare = 1e-3;  // of the cells, before they are seen
// Each round shrinks a wild count's pull on its row by its column's share of a component.
constexpr int kRescoringRounds = 3;

Pass pass_of(const Posterior& model) {
  Pass pass;
  pass.columns = means_of(model.components);
  pass.counts = CountPass{*model.counts};
  return pass;
}

// Checks X, and returns its saturated log likelihood if that is wanted.
double surveyed(const Posterior& model, const MatrixView& X, int threads, bool with_likelihood) {
  check(model, X);
  LocalExecutor executor(X, threads, {});
  Pass pass;
  pass.task = Task::count_survey;
  if (with_likelihood) pass.counts.emplace().model.weight_dispersion = model.counts->dispersion;
  const Statistics found = executor.run(pass).statistics;
  const Profile data = profile_in_units(executor, model.frozen.feature_units);
  require_no_negative(found);
  require_countable(data);
  return found.counts.totals[count_total::saturated];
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
Factor robust_scores(const Posterior& model, const Factor& given, const MatrixView& X,
                     int threads) {
  const Shape shape = shape_of(X);
  const MatrixView stored = without_implicit_zeros(X);
  Factor scores = mapped(given, {}, threads);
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
    const Factor found = solve_counts({part.view, 0, threads, {}}, pass_of(model)).scores;
    for (std::size_t r = 0; r < rows.size(); ++r)
      copy_item(found, static_cast<Index>(r), scores, rows[r]);
  }
  return scores;
}

}  // namespace

Scores count_scores(const Posterior& model, const MatrixView& X, int threads,
                    const Callbacks& callbacks) {
  threads = available_threads(threads);
  surveyed(model, X, threads, false);
  const SolvedCounts solved = solve_counts({X, 0, threads, callbacks.poll}, pass_of(model));
  return {solved.scores, solved.empty_rows};
}

RowBound count_bound(const Posterior& model, const MatrixView& X, int threads,
                     const Callbacks& callbacks) {
  threads = available_threads(threads);
  const double saturated = surveyed(model, X, threads, true);
  const SolvedCounts solved = solve_counts({X, 0, threads, callbacks.poll}, pass_of(model));
  return {solved.bound + saturated, solved.observed};
}

Interval count_interval(const Posterior& model, const Factor& scores, double level, int threads) {
  Prediction fit = predict(model, scores, true, threads);
  Matrix &lower = fit.mean, &upper = fit.deviation;
  for_each_index(lower.size(), available_threads(threads), kWorkForCell, [&](Index c) {
    const auto law =
        NegativeBinomial::predictive(lower[c], square(upper[c]), model.counts->dispersion);
    lower[c] = law.quantile((1 - level) / 2);
    upper[c] = law.quantile((1 + level) / 2);
  });
  return {lower, upper};
}

Matrix count_outliers(const Posterior& model, const Factor& given, const MatrixView& X,
                      bool stored_only, int threads) {
  threads = available_threads(threads);
  surveyed(model, X, threads, false);
  check(model, given);
  const Factor scores = robust_scores(model, given, X, threads);
  const Shape shape = shape_of(X);
  const MatrixView judged = stored_only ? without_implicit_zeros(X) : X;
  std::vector<Index> firsts{0};
  for (Index i = 0; i < shape.rows && stored_only; ++i)
    firsts.push_back(firsts.back() + count_observed(judged, i));
  Matrix result = stored_only ? Matrix(1, firsts.back()) : Matrix(shape.rows, shape.columns, kNaN);
  for_each_index(shape.rows, threads, kWorkForCell * shape.columns, [&](Index i) {
    Index next = stored_only ? firsts[i] : 0;
    for_each_observed(judged, i, [&](Index j, double x) {
      (stored_only ? result[next++] : result(i, j)) =
          outlier_probability_of(law_of(model, scores, i, j), x);
    });
  });
  return result;
}

}  // namespace bayesmf::detail
