// Batch fits find planted truth through the public interface, from every form of storage.
#include <algorithm>

#include "check.hpp"
#include "planted.hpp"

using namespace bayesmf;

namespace {

TEST_CASE_TEMPLATE("robust fit ignores spikes", T, double, float) {
  const Planted planted(0.05, 0.1);
  const Stored<T> stored(planted.X);
  for (const MatrixView& X : stored.views()) {
    const RobustPosterior model = fit(X, RobustOptions());
    CHECK(model.n_components == kRank);
    CHECK(model.converged);
    CHECK(std::is_sorted(model.lower_bounds.begin(), model.lower_bounds.end()));
    CHECK_LT(distance(low_rank(model), planted.truth), kNoise / 2);
    CHECK_LT(distance(low_rank(model, X), planted.truth), kNoise / 2);

    const Matrix probability = outlier_probability(model, model.scores, X);
    double mistakes = 0;
    for (Index cell = 0; cell < probability.size(); ++cell) {
      CHECK(std::isnan(probability[cell]) == std::isnan(planted.X[cell]));
      mistakes += (probability[cell] > 0.5) != (planted.X[cell] - planted.truth[cell] > kSpike / 4);
    }
    CHECK_LT(mistakes / probability.size(), 0.005);
  }
}

template <class T>
void nmf_finds_nonnegative_factors(double missing, Inference inference) {
  const Planted planted(0.0, missing);
  const Stored<T> stored(planted.X);
  NmfOptions options;
  options.inference = inference;
  for (const MatrixView& X : stored.views()) {
    const NmfPosterior model = fit(X, options);
    CHECK(model.n_components == kRank);
    CHECK(nonnegative(model.scores.mean));
    CHECK(nonnegative(model.components.mean));
    CHECK_LT(distance(low_rank(model), planted.truth), kNoise / 2);
    CHECK_LT(std::abs(model.noise.components.at(0).deviation / kNoise - 1), 0.15);
  }
}

TEST_CASE_TEMPLATE("unstored zeros are cells", T, double, float) {
  Matrix X = Planted(0.0, 0.0).X;
  for (Index cell = 0; cell < X.size(); ++cell) X[cell] = std::max(X[cell] - 2.0, 0.0);
  const Stored<T> stored(X, Unstored::zero);
  RobustOptions options;
  options.noise = NoiseFamily::gaussian;
  options.n_components = kRank;
  const RobustPosterior sparse = fit(stored.sparse(), options);
  CHECK(sparse.data.n_missing == 0);
  CHECK_LT(distance(low_rank(sparse), low_rank(fit(stored.dense(), options))), 1e-2);
}

TEST_CASE("every option recovers the truth") {
  const Planted planted(0.0, 0.1);
  std::vector<RobustOptions> variants(8);
  for (RobustOptions& options : variants) options.noise = NoiseFamily::gaussian_mixture;
  variants[0].noise = NoiseFamily::gaussian;
  variants[1].noise = NoiseFamily::alamf;
  variants[2].noise = NoiseFamily::asymmetric_laplace;
  variants[3].center = Center::both;
  variants[4].scale = Scale::features;
  variants[5].outlier_grid = OutlierGrid{true};
  variants[6].outlier_grid = OutlierGrid{false, 5, kColumns / 5};
  variants[7].n_init = 2;
  for (const RobustOptions& options : variants) {
    const RobustPosterior model = fit(Stored<double>(planted.X).dense(), options);
    CHECK_LT(distance(low_rank(model), planted.truth), 0.7 * kNoise);
  }
}

TEST_CASE("predictions agree and cover") {
  const Planted planted(0.0, 0.0);
  const Stored<double> stored(planted.X);
  const RobustPosterior model = fit(stored.dense(), RobustOptions());
  const Prediction whole = predict(model, model.scores, true);
  const Prediction some = predict_entries(model, model.scores, {0, kRows - 1}, {7, kColumns - 1});
  CHECK_LT(std::abs(some.mean[0] - whole.mean(0, 7)), 1e-10);
  CHECK_LT(std::abs(some.deviation[1] - whole.deviation(kRows - 1, kColumns - 1)), 1e-10);

  const auto [lower, upper] = predict_interval(model, model.scores, 0.9);
  double inside = 0;
  for (Index cell = 0; cell < lower.size(); ++cell) {
    inside += lower[cell] < planted.X[cell] && planted.X[cell] < upper[cell];
  }
  // The fit has seen these cells, so somewhat more than the level lie inside.
  CHECK_LT(std::abs(inside / lower.size() - 0.92), 0.03);

  const RowBound own = row_bound(model, stored.dense());
  CHECK(own.n_observed == planted.X.size());
  CHECK(own.total > row_bound(model, Stored<double>(Planted(0.05, 0.0).X).dense()).total);
}

TEST_CASE("seed and threads decide the fit") {
  const Stored<double> stored(Planted(0.05, 0.1).X);
  RobustOptions options;
  options.noise = NoiseFamily::gaussian_mixture;
  options.threads = 2;
  const Matrix first = low_rank(fit(stored.dense(), options));
  CHECK(distance(first, low_rank(fit(stored.dense(), options))) == 0);
  options.threads = 1;
  CHECK_LT(distance(first, low_rank(fit(stored.dense(), options))), 1e-6);
}

TEST_CASE("callbacks stop and abandon") {
  const Stored<double> stored(Planted(0.0, 0.1).X);
  Callbacks callbacks;
  callbacks.progress = [](const Progress& progress) { return progress.stage == "fit"; };
  const NmfPosterior stopped = fit(stored.dense(), NmfOptions(), callbacks);
  CHECK(!stopped.converged);
  CHECK(stopped.lower_bounds.size() == 1);

  callbacks.progress = [](const Progress&) -> bool { throw std::invalid_argument("enough"); };
  CHECK_REFUSED(fit(stored.dense(), NmfOptions(), callbacks), "enough");
}

TEST_CASE_TEMPLATE("nmf finds nonnegative factors", T, double, float) {
  nmf_finds_nonnegative_factors<T>(0.0, Inference::variational);
  nmf_finds_nonnegative_factors<T>(0.1, Inference::variational);
  nmf_finds_nonnegative_factors<T>(0.1, Inference::map);
}

}  // namespace
