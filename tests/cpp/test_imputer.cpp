// The imputer's public functions, and its kernel against the textbook's formulas.
#include <algorithm>
#include <cmath>

#include "bayesmf/imputer.hpp"
#include "check.hpp"
#include "impute/conditional.hpp"
#include "support/linalg.hpp"
#include "support/random.hpp"

using namespace bayesmf;
using namespace bayesmf::detail;

TEST_CASE("each component conditions as the formulas for a Student t do") {
  constexpr Index kComponents = 19, kOrder = 5;  // more than one vector of lanes
  Random random(0, 0);
  imputer_parts::LocalMixture mixture{
      8.0, Matrix(kComponents, 1, 1.0), Matrix(kComponents, kOrder), {}};
  for (Index k = 0; k < kComponents; ++k) {
    Matrix root(kOrder + 3, kOrder);
    for (Index e = 0; e < root.size(); ++e) root[e] = random.uniform() - 0.4;
    for (Index j = 0; j < kOrder; ++j) mixture.means(k, j) = random.uniform();
    mixture.covariances = stacked(mixture.covariances, pack_symmetric(inner_products(root, root)));
  }
  const double row[kOrder] = {0.3, kNaN, -0.2, kNaN, 1.1};
  const std::vector<Index> seen = {0, 2, 4}, missing = {1, 3};
  const auto conditional = imputer::prepare(mixture)->workspace();
  auto posteriors = conditional->given(row, nullptr);
  REQUIRE(posteriors.size() == kComponents);
  std::sort(posteriors.begin(), posteriors.end(),
            [](const auto& a, const auto& b) { return a.component < b.component; });

  std::vector<double> densities;
  double total = 0.0;
  for (Index k = 0; k < kComponents; ++k) {
    const Matrix all = unpack_symmetric(mixture.covariances.row(k), kOrder);
    const Matrix of_seen = congruence(selection(kOrder, seen), all);
    const Matrix across = product(rows_of(all, seen), selection(kOrder, missing));
    Matrix residuals(3, 1);
    for (Index a = 0; a < 3; ++a) residuals[a] = row[seen[a]] - mixture.means(k, seen[a]);
    const Matrix slopes = solve_positive(of_seen, across), factor = cholesky(of_seen);
    const Matrix shifts = inner_products(slopes, residuals),
                 explained = inner_products(slopes, across);
    for (Index a = 0; a < 2; ++a) {
      CHECK(posteriors[k].mean(a) ==
            doctest::Approx(mixture.means(k, missing[a]) + shifts[a]).epsilon(1e-3));
      CHECK(posteriors[k].covariance(a, 0) ==
            doctest::Approx(all(missing[a], missing[0]) - explained(a, 0)).epsilon(1e-3));
    }
    const double distance = dot(residuals, solve_positive(of_seen, residuals));
    densities.push_back(std::pow(1 + distance / 8, -5.5) /
                        (factor(0, 0) * factor(1, 1) * factor(2, 2)));
    total += densities.back();
  }
  for (Index k = 0; k < kComponents; ++k)
    CHECK(posteriors[k].responsibility == doctest::Approx(densities[k] / total).epsilon(1e-3));
}

TEST_CASE("a parabola is filled, with intervals and draws") {
  constexpr Index kRows = 150;
  Random random(1, 0);
  Matrix table(kRows, 2);
  for (Index i = 0; i < kRows; ++i) {
    table(i, 0) = 4 * random.uniform() - 2;
    table(i, 1) = i % 10 == 0 ? kNaN : square(table(i, 0)) + 0.1 * random.uniform();
  }
  const MatrixView X = DenseView<double>{table.data(), kRows, 2};
  ImputerOptions options;
  options.detection_limits.high = Matrix(1, 1, 3.5);
  const Imputer model = fit(X, options);
  const Matrix filled = impute(model, X), draws = sample(model, X, 3);
  const Interval interval = predict_interval(model, X);
  REQUIRE(draws.rows() == 3 * kRows);
  for (Index i = 0; i < kRows; i += 10) {
    CHECK(filled(i, 0) == table(i, 0));
    CHECK(std::abs(filled(i, 1) - square(table(i, 0))) < 0.6);
    CHECK(interval.lower(i, 1) < filled(i, 1));
    CHECK(filled(i, 1) < interval.upper(i, 1));
    CHECK(std::abs(draws(2 * kRows + i, 1) - filled(i, 1)) < 2);
  }
  CHECK_REFUSED(impute(model, DenseView<double>{table.data(), kRows, 1}), "1 columns");
  CHECK_REFUSED(impute(Imputer{}, X), "imputer");
  CHECK_REFUSED(sample(model, X, 0), "n_draws");
}

TEST_CASE("a category in a time series is filled, with or without the training rows") {
  constexpr Index kRows = 240;
  Random random(2, 0);
  Matrix table(kRows, 2);
  const auto level_of = [](Index i) { return i % 12 < 6 ? 3.0 : 7.0; };
  for (Index i = 0; i < kRows; ++i) {
    table(i, 0) = i % 7 == 0 ? kNaN : level_of(i);
    table(i, 1) = i % 5 == 0 ? kNaN : level_of(i) + random.uniform();
  }
  const MatrixView X = DenseView<double>{table.data(), kRows, 2};
  ImputerOptions options;
  options.categorical = {0};
  options.time_series = true;
  const Imputer whole = fit(X, options), bare = without_data(whole);
  CHECK(whole.periods == std::vector<Index>{12});
  CHECK(bare.donors.values.empty());
  for (const Imputer* model : {&whole, &bare}) {
    const Matrix filled = impute(*model, X), chances = level_probabilities(*model, X, 0);
    for (Index i = 0; i < kRows; i += 7) {
      CHECK(filled(i, 0) == level_of(i));
      CHECK(chances(i, level_of(i) == 7.0) > 0.5);
    }
    CHECK(std::isnan(predict_interval(*model, X).lower(0, 0)));
    CHECK(std::abs(sample(*model, X, 1)(0, 0) - 5) == 2);
  }
  CHECK_REFUSED(level_probabilities(whole, X, 1), "categories");
  options.categorical = {2};
  CHECK_REFUSED(fit(X, options), "column 2");
}
