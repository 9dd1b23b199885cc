// Checks that a stored model's arrays fit together.
#include "factors/factor.hpp"
#include "likelihoods/cells.hpp"
#include "model/checks.hpp"

namespace bayesmf::detail {
namespace {

void check_shape(const Matrix& m, Index rows, Index columns, const char* name) {
  require(m.rows() == rows && m.columns() == columns, "The model's ", name, " is ", m.rows(), " x ",
          m.columns(), " where ", rows, " x ", columns, " is needed.");
}

void check_counts(const CountModel& counts, Index features, Index rank) {
  check_shape(counts.geometric, features, rank, "geometric means");
  for (const Matrix* part : {&counts.dispersions, &counts.weight_dispersions, &counts.shares,
                             &counts.levels, &counts.cellwise})
    check_shape(*part, 1, features, "description of the features");
  for (const Matrix* part : {&counts.prior_shape, &counts.prior_mean})
    check_shape(*part, 1, rank, "prior of the scores");
  for (Index j = 0; j < features; ++j) {
    require(counts.dispersions[j] >= 0 && counts.weight_dispersions[j] >= 0,
            "The model's dispersion is impossible.");
  }
}

void check_likelihood(const CellLikelihood& likelihood, Index features) {
  const MissingCurve& curve = likelihood.missing_curve;
  check_shape(likelihood.feature_units, 1, features, "feature_units");
  if (!likelihood.feature_floors.empty())
    check_shape(likelihood.feature_floors, 1, features, "feature_floors");
  for (const Matrix* row : {&likelihood.deviation_units, &likelihood.typical_deviations}) {
    if (!likelihood.deviation_units.empty() || !row->empty())
      check_shape(*row, 1, features, "deviations");
  }
  for (const Matrix* row : {&curve.thresholds, &curve.widths}) {
    if (!curve.thresholds.empty()) check_shape(*row, 1, features, "missing_curve");
  }
  if (!likelihood.tie_slack.empty()) check_shape(likelihood.tie_slack, 1, features, "tie_slack");
  check_limits(likelihood.detection_limits, features);
  check_grid(likelihood.outlier_grid, features);
}

void check_score_prior(const Posterior& model, Index order) {
  const ScorePrior& prior = *model.score_prior;
  for (const Matrix* row : {&prior.units, &prior.mean, &prior.precision})
    check_shape(*row, 1, order, "score_prior");
  if (!prior.axes.empty()) check_shape(prior.axes, order, order, "score_prior");
  require(!prior.brightness || (model.nonnegative && order == model.n_components &&
                                prior.brightness->mean > 0 && prior.brightness->deviation > 0),
          "The model's brightness does not suit its factors.");
}

}  // namespace

void check(const Factor& factor, Index items, Index order, const char* name) {
  check_shape(factor.mean, items, order, name);
  if (!factor.noise_scales.empty()) check_shape(factor.noise_scales, items, 1, name);
  if (!factor.groups.empty()) check_shape(factor.groups, items, 1, name);
  if (factor.form == Covariance::none) return;
  check_shape(factor.covariance, factor.covariance.rows() == 1 ? 1 : items,
              covariance_size(factor.form, order), name);
}

void check(const Posterior& model) {
  const Index features = model.components.mean.rows(), rank = model.n_components;
  const Index order = rank + static_cast<Index>(model.center) + model.covariate_effects.rows();
  require(features > 0 && rank >= 0, "The model has not been fitted.");
  check(model.components, features, order, "components");
  require(!model.nonnegative || model.components.form != Covariance::full,
          "The model's covariances do not suit its factors.");
  if (model.scores.mean.rows() > 0) {
    check(model, model.scores);
    check_shape(model.noise.sample_scales, 1, model.scores.mean.rows(), "sample_scales");
  }
  check_shape(model.noise.feature_scales, 1, features, "feature_scales");
  const auto components = static_cast<Index>(model.noise.components.size());
  require(components > 0 && components <= kMostNoiseComponents, "The model has ", components,
          " noise components.");
  if (const Mixing& mixing = model.mixing; !mixing.axes.empty()) {
    check_shape(mixing.axes, rank, mixing.variances.rows(), "mixing");
    check_shape(mixing.variances, mixing.axes.columns(), rank, "mixing");
  }
  if (!model.rotation_variances.empty())
    check_shape(model.rotation_variances, rank, rank, "rotation_variances");
  if (const Matrix& shares = model.explained_variance_by_view; !shares.empty())
    check_shape(shares, rank, shares.columns(), "explained_variance_by_view");
  if (!model.inclusion_probability.empty())
    check_shape(model.inclusion_probability, rank, features, "inclusion_probability");
  if (!model.row_quantiles.empty()) check_shape(model.row_quantiles, 1, 3, "row_quantiles");
  if (const Matrix& groups = model.components.groups; !groups.empty()) {
    for (const Matrix* row : {&model.marginals.means, &model.marginals.variances})
      check_shape(*row, 1, features, "marginals");
    const auto is_group = [&](double group) { return group >= 0 && group <= features; };
    require(std::all_of(groups.data(), groups.data() + features, is_group),
            "The model's groups of features are impossible.");
  }
  for (const Matrix* effects : {&model.covariate_effects, &model.covariate_effect_deviations}) {
    if (const Index covariates = model.covariate_effects.rows(); covariates > 0)
      check_shape(*effects, covariates, features, "covariate_effects");
  }
  require(!model.counts || (model.components.form == Covariance::diagonal &&
                            model.components.covariance.rows() == features),
          "The model's covariances do not suit counts.");
  if (model.counts) return check_counts(*model.counts, features, rank);
  require(model.likelihood && model.score_prior, "The model lacks its likelihood or its prior.");
  check_likelihood(*model.likelihood, features);
  check_score_prior(model, order);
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
