#include "model/state.hpp"

namespace bayesmf::detail {

bool suits_floats(const State& state, double mean_square) {
  // The mean square over the noise's. A descent needs only residuals, which then keep three
  // digits. An exact step needs sums of squares, which must keep as many.
  const double most = state.row_prior->form.descends ? 1e6 : 1e3;
  const Likelihood& likelihood = state.likelihood;
  // Known deviations may weigh some cells any number of times more than the rest.
  if (!likelihood.columns.deviation_units.empty()) return false;
  if (const auto& prior = likelihood.scales.row_prior) mean_square *= prior->mean;
  return mean_square <
         most * (square(likelihood.narrowest_deviation()) + likelihood.annealing.variance);
}

Sweep sweep_from(const State& state, const Effort& effort, bool single_precision, int threads) {
  Sweep sweep;
  sweep.rows = state.row_source();
  sweep.columns = state.columns;
  // The terms of covariates and known components may nearly cancel, which floats cannot follow.
  sweep.cells = state.likelihood.for_pass(single_precision && state.coordinates.n_supplied() == 0);
  sweep.prior = state.item_prior(Side::rows);
  sweep.prior.effort = effort;
  sweep.row_scale_prior = state.likelihood.scales.row_prior;
  if (sweep.cells.uniform()) sweep.shared_gram = second_moments(state.columns, threads);
  return sweep;
}

Settle settle_from(const State& state, double rounding, bool single_precision, int threads) {
  const bool repeated = state.likelihood.cellwise();
  const Effort effort{repeated ? 30 : 1000, 1e-7, 0.0, rounding};
  Settle request{sweep_from(state, effort, single_precision, threads),
                 state.likelihood.bulk_variance(), state.likelihood.screen_limits()};
  request.collect_columns = false;
  request.shared_gram = second_moments(state.columns, threads);
  RowSource& rows = request.rows = {};
  rows.start.mean = request.prior.mean.clone();
  if (state.coordinates.n_offsets() > 0) rows.start.mean[state.rank] = 1.0;
  for (Index k = state.rank + state.coordinates.n_offsets(); k < state.order(); ++k)
    rows.start.mean[k] = 0.0;
  rows.covariate_gains = state.coordinates.covariate_gains;
  rows.first_covariate = state.order() - state.coordinates.n_supplied();
  return request;
}

MeasureRows measure_from(const State& state) {
  const Likelihood& likelihood = state.likelihood;
  return {{state.row_source(), state.columns, likelihood.for_pass(false)},
          state.item_prior(Side::rows),
          likelihood.bulk_variance() * square(likelihood.scales.typical_row_scale()),
          likelihood.slack()};
}

}  // namespace bayesmf::detail
