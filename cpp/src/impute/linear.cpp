#include "impute/linear.hpp"

#include <algorithm>

#include "bayesmf/fit.hpp"
#include "impute/columns.hpp"
#include "impute/truncation.hpp"
#include "result/stored.hpp"

namespace bayesmf::detail::imputer {
namespace {

constexpr double kQuickTolerance = 1e-3;  // held-out errors have settled by then
constexpr Index kProbeIterations = 20;

MatrixView view_of(const Matrix& values) {
  return DenseView<double>{values.data(), values.rows(), values.columns()};
}

// Cells as the engine takes them: a hard bound is its limit, with a mark.
struct Marked {
  explicit Marked(const Cells& cells) : values(cells.values) {
    if (std::none_of(cells.bounds.begin(), cells.bounds.end(), std::mem_fn(&Bound::is_hard)))
      return;
    values = values.clone();
    marks = Matrix(cells.rows(), cells.columns());
    for (Index cell = 0; cell < values.size(); ++cell) {
      if (!cells.has_hard_bound(cell)) continue;
      values[cell] = cells.bounds[cell].limit;
      marks[cell] = cells.bounds[cell].side;
    }
    sides.censored = view_of(marks);
  }

  Matrix values, marks;
  SideData sides;
};

}  // namespace

Posterior fit_linear(const Cells& cells, LinearKind kind, std::uint32_t seed,
                     const Workers& workers) {
  RobustOptions options;
  options.threads = workers.threads;
  options.seed = seed;
  if (kind != LinearKind::robust) {
    options.center = Center::features;
    options.scale = Scale::features;
    options.tol = kQuickTolerance;
    options.noise =
        kind == LinearKind::probe ? NoiseFamily::gaussian_mixture : NoiseFamily::gaussian;
  }
  if (kind == LinearKind::probe) options.max_iter = kProbeIterations;
  if (std::any_of(cells.bounds.begin(), cells.bounds.end(),
                  [](const Bound& b) { return b.softness > 0; }))
    options.missingness = Missingness::low;
  const Marked marked(cells);
  Posterior model = fit(view_of(marked.values), marked.sides, options, {{}, workers.poll});
  // No training row is asked about again.
  const Index order = model.scores.mean.columns();
  model.scores = {Matrix(0, order), {}, Covariance::none};
  model.noise.sample_scales = {};
  return model;
}

Forecast linear_forecast(const Posterior& model, const Columns& columns, const Cells& cells) {
  const Marked marked(cells);
  const Factor scores = transform(model, view_of(marked.values), marked.sides, 1).scores;
  const Prediction prediction = predict(model, scores, true, 1);
  const double noise = bulk_variance(working_noise(model));
  Forecast forecast = Forecast::zeros(cells.rows(), cells.columns());
  for (Index i = 0, cell = 0; i < cells.rows(); ++i) {
    for (Index j = 0; j < cells.columns(); ++j, ++cell) {
      if (!is_missing(cells.values[cell])) continue;
      const double unit = columns.unit[j];
      double &mean = forecast.mean[cell], &variance = forecast.variance[cell];
      mean = to_working(columns, j, prediction.mean[cell]);
      variance = square(prediction.deviation[cell] / unit) +
                 noise * square(model.likelihood->feature_units[j] / unit * scale_of(scores, i));
      if (!cells.is_censored(cell)) continue;
      const Bound& bound = cells.bounds[cell];
      const Truncation cut = truncation(mean, variance,
                                        {bound.side, to_working(columns, j, bound.limit),
                                         bound.softness / unit, bound.random_share});
      mean += variance * cut.shift;
      variance -= square(variance) * cut.shrinkage;
    }
  }
  return forecast;
}

}  // namespace bayesmf::detail::imputer
