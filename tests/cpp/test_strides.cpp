// The layout of a dense matrix changes nothing.
#include <Eigen/Core>

#include "check.hpp"
#include "planted.hpp"

using namespace bayesmf;

namespace {

// The same cells: contiguous, as a block of a column-major matrix, and with the rows padded and
// the columns backwards in memory. A wrong stride would meet an infinity, which no fit accepts.
struct Layouts {
  explicit Layouts(const Matrix& X)
      : plain{X.data(), X.rows(), X.columns()},
        by_columns(Eigen::MatrixXd::Constant(X.rows() + 2, X.columns() + 1, INFINITY)),
        backwards(X.rows(), X.columns() + 3, INFINITY) {
    for (Index i = 0; i < X.rows(); ++i) {
      for (Index j = 0; j < X.columns(); ++j)
        by_columns(i + 2, j + 1) = backwards(i, X.columns() - j) = X(i, j);
    }
    others = {view_of(by_columns.bottomRightCorner(X.rows(), X.columns())),
              {backwards.data() + X.columns(), X.rows(), X.columns(), backwards.columns(), -1}};
  }

  DenseView<double> plain;
  Eigen::MatrixXd by_columns;
  Matrix backwards;
  std::vector<DenseView<double>> others;
};

template <class Answer>
void is_the_same(const Matrix& X, const Answer& answer) {
  const Layouts layouts(X);
  const Matrix expected = answer(layouts.plain);
  for (const DenseView<double>& view : layouts.others)
    CHECK_LT(distance(answer(view), expected), 1e-9);
}

template <class Options>
Options brief() {
  Options options;
  options.max_iter = 3, options.max_components = 4;
  return options;
}

TEST_CASE("every estimator takes any strides") {
  for (const double missing : {0.0, 0.1}) {
    const Matrix X = Planted(0.01, missing).X.slice(0, 30);
    Matrix counts = X.clone();
    for (Index c = 0; c < X.size(); ++c) counts[c] = std::floor(std::abs(X[c]));
    is_the_same(X, [](const MatrixView& view) {
      const RobustPosterior model = fit(view, brief<RobustOptions>());
      return impute(model, transform(model, view).scores, view);
    });
    is_the_same(counts, [](const MatrixView& view) {
      return low_rank(fit(view, brief<CountOptions>()), view);
    });
    is_the_same(X, [](const MatrixView& view) {
      return low_rank(partial_fit({}, view, brief<StreamOptions>()), view);
    });
    is_the_same(X, [](const MatrixView& view) {
      auto options = brief<RobustStreamOptions>();
      options.outlier_grid = OutlierGrid{false, 5, kColumns / 5};
      return low_rank(robust_partial_fit({}, view, options), view);
    });
  }
  is_the_same(Planted(0.0, 0.1).X.slice(0, 30), [](DenseView<double> view) {
    view.columns = 4;
    return impute(fit(view, ImputerOptions()), view);
  });
}

TEST_CASE("side data may have strides of their own") {
  const Matrix X = Planted(0.0, 0.1).X.slice(0, 30);
  Matrix deviations(X.rows(), X.columns());
  for (Index c = 0; c < X.size(); ++c)
    deviations[c] = c % 31 == 0 ? INFINITY : kNoise * (1 + c % 7);
  auto options = brief<NmfOptions>();
  options.noise = NoiseFamily::gaussian;
  options.detection_limits.low = Matrix(1, 1, 0.5);
  const Layouts values(X), sides(deviations);
  const Matrix expected = low_rank(fit(values.plain, {sides.plain, {}, {}}, options));
  CHECK_LT(distance(low_rank(fit(values.others[0], {sides.others[1], {}, {}}, options)), expected),
           1e-9);
}

}  // namespace
