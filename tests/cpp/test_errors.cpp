// Bad input throws std::invalid_argument with its cause, and degenerate input is fitted.
#include "check.hpp"
#include "planted.hpp"

using namespace bayesmf;

namespace {

TEST_CASE("bad matrices") {
  const RobustOptions options;
  const double values[] = {1.0, 2.0, INFINITY, 4.0}, holes[] = {NAN, NAN, NAN, NAN};
  CHECK_REFUSED(fit(DenseView<double>{values, 0, 2}, options), "at least one row");
  CHECK_REFUSED(fit(DenseView<float>{nullptr, 2, 2}, options), "no values");
  CHECK_REFUSED(fit(DenseView<double>{values, 2, 2}, options), "inf");
  CHECK_REFUSED(fit(DenseView<double>{holes, 2, 2}, options), "missing");

  const auto fit_sparse = [&](std::vector<std::int32_t> indices, std::vector<Index> offsets) {
    fit(SparseView<double>{values, indices.data(), offsets.data(), 2, 2}, options);
  };
  CHECK_REFUSED(fit_sparse({0, 1}, {0, 2, 1}), "offsets");
  CHECK_REFUSED(fit_sparse({1, 0}, {0, 2, 2}), "Row 0");
  CHECK_REFUSED(fit_sparse({1, 1}, {0, 2, 2}), "Row 0");
  CHECK_REFUSED(fit_sparse({0, 2}, {0, 1, 2}), "Row 1");
  CHECK_REFUSED(fit_sparse({0, -1}, {0, 1, 2}), "Row 1");
}

template <class Options, class Field, class Value>
Options with(Field field, Value value) {
  Options options;
  options.*field = value;
  return options;
}

TEST_CASE("bad options") {
  const Stored<double> stored(Planted(0.0, 0.0).X);
  const MatrixView X = stored.dense();
  using Robust = RobustOptions;
  using Stream = StreamOptions;
  CHECK_REFUSED(fit(X, with<Robust>(&Robust::n_components, kColumns + 1)), "n_components");
  CHECK_REFUSED(fit(X, with<Robust>(&Robust::max_iter, 0)), "max_iter");
  CHECK_REFUSED(fit(X, with<Robust>(&Robust::threads, -1)), "threads");
  CHECK_REFUSED(fit(X, with<Robust>(&Robust::asymmetry, 1.0)), "asymmetry");
  CHECK_REFUSED(fit(X, with<Robust>(&Robust::outlier_grid, OutlierGrid{false, 2, 2})), "grid");
  const TruncatedPrior negative{Matrix(1, 1, -1.0), {}};
  CHECK_REFUSED(fit(X, with<NmfOptions>(&NmfOptions::component_prior, negative)), "prior_mean");
  CHECK_REFUSED(partial_fit({}, X, with<Stream>(&Stream::forgetting, 0.0)), "forgetting");
}

TEST_CASE("bad questions") {
  const Stored<double> stored(Planted(0.0, 0.0).X);
  const DenseView<double> X = stored.dense();
  const NmfPosterior model = fit(X, NmfOptions());
  const DenseView<double> narrow{X.values, 2, 3}, one_row{X.values, 1, kColumns};
  CHECK_REFUSED(transform(Posterior(), X), "not been fitted");
  CHECK_REFUSED(transform(model, narrow), "3 features");
  CHECK_REFUSED(predict(model, Factor()), "scores");
  CHECK_REFUSED(predict_entries(model, model.scores, {kRows}, {0}), "outside");
  CHECK_REFUSED(predict_entries(model, model.scores, {0, 1}, {0}), "one of each");
  CHECK_REFUSED(predict_interval(model, model.scores, 95), "level");
  CHECK_REFUSED(outlier_probability(model, model.scores, one_row), "1 rows");
  CHECK_REFUSED(partial_fit(partial_fit({}, X, {}), narrow, {}), "3 features");
}

void zeros_are_fitted(Index rows, Index columns) {
  const Matrix zeros(rows, columns);
  const Stored<double> stored(zeros, Unstored::zero);
  for (const MatrixView& X : stored.views()) {
    CHECK_LT(distance(low_rank(fit(X, RobustOptions())), zeros), 1e-6);
    CHECK_LT(distance(low_rank(fit(X, NmfOptions())), zeros), 1e-6);
    CHECK_LT(distance(low_rank(partial_fit({}, X, {}), X), zeros), 1e-6);
  }
}

TEST_CASE("zeros are fitted") {
  zeros_are_fitted(1, 1);
  zeros_are_fitted(1, 9);
  zeros_are_fitted(21, 9);
}

}  // namespace
