#include "model/checks.hpp"

#include <algorithm>
#include <cmath>

#include "factors/factor.hpp"
#include "noise/cells.hpp"

namespace bayesmf::detail {
namespace {

void check_positive(const char* name, double value) {
  require(value > 0 && std::isfinite(value), name, " is ", value,
          ", but must be positive and finite.");
}

void check_common(const CommonOptions& o, Index most_rank, const Shape& shape) {
  if (o.n_components) {
    require(*o.n_components >= 0, "n_components is ", *o.n_components, ", but cannot be negative.");
    require(*o.n_components <= most_rank, "n_components is ", *o.n_components, ", but a matrix of ",
            shape.rows, " sample(s) and ", shape.columns, " feature(s) has room for at most ",
            most_rank, ". Lower it, or leave the rank to be learned.");
  }
  check_positive("max_components", static_cast<double>(o.max_components.value_or(1)));
  check_positive("n_init", static_cast<double>(o.n_init));
  check_positive("max_iter", static_cast<double>(o.max_iter));
  require(o.tol >= 0, "tol is ", o.tol, ", but cannot be negative.");
  require(o.threads >= 0, "threads is ", o.threads, ", but cannot be negative.");
  check_positive("a0", o.a0);
  check_positive("b0", o.b0);
  check_positive("a1", o.a1);
  check_positive("b1", o.b1);
}

void check_batch(const BatchOptions& o, const Shape& shape) {
  check_common(o, std::min(shape.rows, shape.columns), shape);
  const double tau = o.asymmetry.value_or(0.5);
  require(tau > 0 && tau < 1, "asymmetry is ", tau, ", but must lie strictly between 0 and 1.");
  require(o.n_noise_components >= 1 && o.n_noise_components <= kMostNoiseComponents,
          "n_noise_components is ", o.n_noise_components, ", but must lie between 1 and ",
          kMostNoiseComponents, ".");
  check_positive("alpha", o.alpha);
}

void check_prior(const TruncatedPrior& prior, const std::string& prefix, Index items,
                 const CommonOptions& o) {
  for (const bool precision : {false, true}) {
    const Matrix& values = precision ? prior.precision : prior.mean;
    const std::string name = prefix + (precision ? "prior_precision" : "prior_mean");
    require(values.size() <= 1 || o.n_components, name,
            " has a value for each element, so n_components must be given.");
    require(values.size() <= 1 || (values.columns() == o.n_components &&
                                   (values.rows() == 1 || values.rows() == items)),
            name, " is for ", values.columns(), " component(s) of length ", values.rows(),
            ", but the fit has ", o.n_components.value_or(0), " of length ", items, ".");
    for (Index i = 0; i < values.size(); ++i) {
      if (precision) check_positive(name.c_str(), values[i]);
      require(values[i] >= 0 && std::isfinite(values[i]), name, " holds ", values[i],
              ", but must be finite and not negative.");
    }
  }
}

void check_shape(const Matrix& m, Index rows, Index columns, const char* name) {
  require(m.rows() == rows && m.columns() == columns, "The model's ", name, " is ", m.rows(), " x ",
          m.columns(), " where ", rows, " x ", columns, " is needed.");
}

void check_grid(const std::optional<OutlierGrid>& grid, Index columns) {
  if (!grid || grid->whole_matrix) return;
  require(grid->height > 0 && grid->width > 0 && 1.0 * grid->height * grid->width == columns,
          "outlier_grid is ", grid->height, " x ", grid->width, ", but each row has ", columns,
          " cells. Give the height and the width of the image that a row holds.");
}

}  // namespace

void check(const RobustOptions& options, const Shape& shape) {
  check_batch(options, shape);
  check_grid(options.outlier_grid, shape.columns);
  require(!options.outlier_grid || options.noise != NoiseFamily::gaussian,
          "outlier_grid needs noise that has outliers, which 'gaussian' has not. Choose another "
          "noise.");
}

void check(const NmfOptions& options, const Shape& shape) {
  check_batch(options, shape);
  check_prior(options.component_prior, "", shape.columns, options);
  check_prior(options.score_prior, "score_", shape.rows, options);
}

void check(const StreamOptions& options, const Shape& shape) {
  check_common(options, shape.columns, shape);
  require(options.forgetting > 0 && options.forgetting <= 1, "forgetting is ", options.forgetting,
          ", but must be above 0 and at most 1, which forgets nothing.");
  check_positive("warm_up", static_cast<double>(options.warm_up));
  check_prior(options.component_prior, "", shape.columns, options);
  check_prior(options.score_prior, "score_", 1, options);
}

void check(const Factor& factor, Index items, Index order, const char* name) {
  check_shape(factor.mean, items, order, name);
  if (!factor.noise_scales.empty()) check_shape(factor.noise_scales, items, 1, name);
  if (factor.form == Covariance::none) return;
  check_shape(factor.covariance, factor.covariance.rows() == 1 ? 1 : items,
              covariance_size(factor.form, order), name);
}

void check(const Posterior& model) {
  const Frozen& frozen = model.frozen;
  const Index features = model.components.mean.rows(),
              order = model.n_components + static_cast<Index>(frozen.center);
  require(features > 0 && model.n_components >= 0, "The model has not been fitted.");
  check(model.components, features, order, "components");
  require(!frozen.nonnegative || model.components.form != Covariance::full,
          "The model's covariances do not suit its factors.");
  if (model.scores.mean.rows() > 0) check(model, model.scores);
  check_shape(frozen.feature_units, 1, features, "feature_units");
  check_shape(model.noise.feature_scales, 1, features, "feature_scales");
  if (!frozen.feature_floors.empty())
    check_shape(frozen.feature_floors, 1, features, "feature_floors");
  check_shape(frozen.score_units, 1, order, "score_units");
  if (!frozen.prior_axes.empty()) check_shape(frozen.prior_axes, order, order, "prior_axes");
  if (model.scores.mean.rows() > 0)
    check_shape(model.noise.sample_scales, 1, model.scores.mean.rows(), "sample_scales");
  check_shape(frozen.prior_mean, 1, order, "prior_mean");
  check_shape(frozen.prior_precision, 1, order, "prior_precision");
  const auto components = static_cast<Index>(model.noise.components.size());
  require(components > 0 && components <= kMostNoiseComponents, "The model has ", components,
          " noise components.");
  check_grid(frozen.outlier_grid, features);
}

void check(const Posterior& model, const Factor& scores) {
  check(scores, scores.mean.rows(), model.components.mean.columns(), "scores");
  require(scores.form == model.components.form, "The scores are not of this model.");
}

void check(const Posterior& model, const MatrixView& X) {
  check(model);
  check(X);
  require(shape_of(X).columns == model.components.mean.rows(), "X has ", shape_of(X).columns,
          " features, but the model was fitted to ", model.components.mean.rows(), ".");
}

}  // namespace bayesmf::detail
