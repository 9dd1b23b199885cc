#include "result/stored.hpp"

#include "priors/given.hpp"
#include "priors/simplex.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

AnyPrior held_prior(const Posterior& model) {
  const ScorePrior& stored = *model.score_prior;
  const Covariance covariance = model.components.form;
  const ItemForm form{model.nonnegative, covariance == Covariance::none,
                      !model.nonnegative && covariance == Covariance::diagonal};
  if (!stored.brightness) return Given(form, stored.mean, stored.precision);
  Simplex simplex;
  simplex.form = form;
  simplex.brightness = {scaled(stored.units, 1 / stored.brightness->mean),
                        stored.brightness->deviation};
  simplex.score_mean = stored.mean, simplex.score_precision = stored.precision;
  return simplex;
}

}  // namespace

// The two kinds of unit are combined through the first feature's, since their squares alone can
// overflow.
Factor in_units(const Factor& components, const Posterior& model, int power, Matrix map,
                int threads) {
  const auto ratio = [&](double a, double b) { return power > 0 ? a / b : b / a; };
  const Matrix& units = model.likelihood->feature_units;
  map = map.clone();
  for (Index i = 0; i < map.rows(); ++i) {
    for (Index k = 0; k < map.columns(); ++k)
      map(i, k) *= ratio(units[0], model.score_prior->units[k]);
  }
  Matrix relative(1, units.size());
  for (Index j = 0; j < units.size(); ++j) relative[j] = ratio(units[j], units[0]);
  return scaled_items(mapped(components, map, threads), relative);
}

Matrix to_score_units(const Matrix& map, const ScorePrior& prior) {
  return scaled_columns(map, prior.units);
}

std::vector<NoiseComponent> working_noise(const Posterior& model) {
  const CellLikelihood& stored = *model.likelihood;
  const double deviation = stored.deviation_units.empty() ? 1.0 : stored.deviation_units[0];
  return scaled(model.noise.components,
                model.noise.feature_scales[0] * deviation / stored.feature_units[0]);
}

Likelihood held_likelihood(const Posterior& model) {
  const CellLikelihood& stored = *model.likelihood;
  Likelihood likelihood;
  likelihood.columns = {
      stored.feature_units,  inverses(stored.feature_units), {},
      stored.variance_floor, stored.deviation_units,         stored.typical_deviations};
  likelihood.censoring = {stored.detection_limits, stored.missing_curve, stored.typical_deviations};
  likelihood.grid = stored.outlier_grid;
  likelihood.noise = mixture_of(working_noise(model));
  likelihood.noise.family = model.noise.family;
  likelihood.scales.row_prior = stored.sample_scale_prior;
  likelihood.scales.floors = stored.feature_floors;
  likelihood.columns.tie_slack = stored.tie_slack;
  likelihood.screening.on = model.screens;
  likelihood.learns = false;
  return likelihood;
}

State held_state(const Posterior& model, int threads) {
  const ScorePrior& prior = *model.score_prior;
  const Index order = prior.units.size(), covariates = model.covariate_effects.rows();
  State state;
  state.rank = model.n_components;
  state.coordinates.center = model.center;
  Matrix& gains = state.coordinates.covariate_gains = Matrix(1, covariates);
  for (Index c = 0; c < covariates; ++c) gains[c] = 1 / prior.units[order - covariates + c];
  state.row_prior = held_prior(model);
  state.likelihood = held_likelihood(model);
  state.columns = in_units(model.components, model, -1, identity(order), threads);
  if (!prior.axes.empty()) state.columns = mapped(state.columns, transposed(prior.axes), threads);
  return state;
}

void choose_weighting(State& state, Weighting of_rows) {
  Likelihood& likelihood = state.likelihood;
  if (likelihood.noise.family == NoiseFamily::gaussian && !likelihood.scales.row_prior &&
      !state.row_prior->form.descends)
    likelihood.weighting = of_rows;
}

Matrix score_map(const Posterior& model) {
  const ScorePrior& prior = *model.score_prior;
  return to_score_units(prior.axes.empty() ? identity(prior.units.size()) : prior.axes, prior);
}

}  // namespace bayesmf::detail
