// Counts of every shape and size give finite answers, and planted ones give their rank.
#include <cmath>
#include <random>

#include "bayesmf/bayesmf.hpp"
#include "check.hpp"

using namespace bayesmf;

namespace {

// Each row is mostly one of `rank` topics, and each topic has its own columns.
Matrix planted_counts(Index rows, Index columns, Index rank, double level, unsigned seed = 0) {
  std::mt19937 random(seed);
  Matrix X(rows, columns);
  for (Index i = 0; i < rows; ++i) {
    for (Index j = 0; j < columns; ++j) {
      const double mean = level * (1 + i % 7) * (i % rank == j % rank ? 1.0 : 0.05);
      X(i, j) = static_cast<double>(std::poisson_distribution<Index>(mean)(random));
    }
  }
  return X;
}

DenseView<double> view_of(const Matrix& X) { return {X.data(), X.rows(), X.columns()}; }

bool is_finite(const Matrix& a) {
  for (Index c = 0; c < a.size(); ++c) {
    if (!std::isfinite(a[c])) return false;
  }
  return true;
}

TEST_CASE("finds the planted rank, with components that sum to 1") {
  const Matrix X = planted_counts(60, 30, 3, 4.0);
  const CountPosterior model = fit(view_of(X), CountOptions{});
  REQUIRE(model.n_components == 3);
  CHECK(model.counts->dispersion < 0.01);
  double total = 0.0;
  for (Index j = 0; j < X.columns(); ++j) total += model.components.mean(j, 0);
  CHECK(total == doctest::Approx(1.0));
  const Interval interval = predict_interval(model, transform(model, view_of(X)).scores);
  double covered = 0;
  for (Index c = 0; c < X.size(); ++c)
    covered += interval.lower[c] <= X[c] && X[c] <= interval.upper[c];
  CHECK(covered > 0.94 * X.size());
}

TEST_CASE("answers every question, whatever the shape, the missing values and the options") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    CAPTURE(seed);
    const Index rows = 1 + seed * 7 % 23, columns = 1 + seed * 11 % 19;
    Matrix X = planted_counts(rows, columns, 2,
                              seed % 4 == 0   ? 1e12
                              : seed % 4 == 1 ? 0.05
                                              : 3.0,
                              seed);
    if (seed % 3 == 0) X[X.size() / 2] += 1000;
    if (seed % 2 == 1 && X.size() > 1) X[0] = std::nan("");
    CountOptions options;
    options.max_iter = 8;
    if (seed % 5 == 0) options.known_components = Matrix(1 + seed, columns, 0.5);
    if (seed % 7 < 2) options.n_components = options.known_components.rows() + seed % 7;
    if (seed % 6 == 2) options.dispersion = 0.5;
    const CountPosterior model = fit(view_of(X), options);
    const Factor scores = transform(model, view_of(X)).scores;
    CHECK(is_finite(predict(model, model.scores, true).deviation));
    CHECK(is_finite(predict_interval(model, scores).upper));
    CHECK(is_finite(impute(model, scores, view_of(X))));
    CHECK(std::isfinite(row_bound(model, view_of(X)).total));
    CHECK(outlier_probability(model, scores, view_of(X))[X.size() - 1] <= 1);
  }
}

TEST_CASE("two threads agree with one on a matrix that is worked in floats") {
  const Matrix X = planted_counts(1200, 300, 3, 3.0);
  CountOptions options;
  options.n_components = 3, options.max_iter = 2, options.dispersion = 0.1, options.threads = 1;
  const double alone = fit(view_of(X), options).lower_bounds.back();
  options.threads = 2;
  CHECK(fit(view_of(X), options).lower_bounds.back() == doctest::Approx(alone).epsilon(1e-4));
}

TEST_CASE("learns a batch's factors, and takes only indicators as covariates") {
  Matrix X = planted_counts(60, 30, 3, 20.0);
  SideData sides;
  sides.covariates = Matrix(60, 2);
  for (Index i = 0; i < 60; ++i) sides.covariates(i, i % 2) = 1, X(i, 0) *= 1 + 2 * (i % 2);
  const CountPosterior model = fit(view_of(X), sides, CountOptions{});
  CHECK(model.n_components == 3);
  const double effect = model.covariate_effects(1, 0) - model.covariate_effects(0, 0);
  CHECK(std::exp(effect) == doctest::Approx(3.0).epsilon(0.15));
  CHECK(is_finite(predict(model, transform(model, view_of(X), sides).scores, true).deviation));
  sides.covariates[0] = 0.5;
  CHECK_THROWS_AS(fit(view_of(X), sides, CountOptions{}), std::invalid_argument);
}

TEST_CASE("refuses a negative count") {
  CHECK_THROWS_AS(fit(view_of(Matrix(2, 2, -1.0)), CountOptions{}), std::invalid_argument);
}

}  // namespace
