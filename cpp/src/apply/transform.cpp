// New rows of measurements: the fit's own row step, under the stored model.
#include "apply/answers.hpp"
#include "passes/settle.hpp"
#include "passes/sweep.hpp"
#include "result/stored.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

struct NewRows {
  NewRows(const Posterior& model, const Observations& X, int threads, const Callbacks& callbacks)
      : block{X, 0, threads, callbacks.poll} {
    LocalExecutor executor(X, threads, callbacks.poll);
    State state = held_state(model, threads);
    Likelihood& likelihood = state.likelihood;
    data = profile_in_units(executor, likelihood.columns.units, likelihood.columns.deviation_units);
    if (model.noise.family == NoiseFamily::gaussian && !likelihood.scales.row_prior &&
        !state.row_prior->form.descends && !X.sides[side_array::censored])
      likelihood.weighting = data.gaussian_weighting();
    request =
        settle_from(state, data.rounding(), data.single_precision && model.n_known == 0, threads);
  }

  RowBlock block;
  Profile data;
  Settle request;
};

}  // namespace

Scores measured_scores(const Posterior& model, const Observations& X, int threads,
                       const Callbacks& callbacks) {
  const NewRows rows(model, X, threads, callbacks);
  const Handle settled = answer(rows.block, rows.request).rows;
  return {mapped(row_state(settled).factor, score_map(model), threads),
          rows.data.summary.empty_rows};
}

RowBound measured_bound(const Posterior& model, const Observations& X, int threads,
                        const Callbacks& callbacks) {
  NewRows rows(model, X, threads, callbacks);
  const Profile& data = rows.data;
  Sweep& sweep = rows.request;
  const bool uniform = sweep.cells.uniform();
  if (sweep.cells.cellwise()) sweep.rows = {answer(rows.block, rows.request).rows};
  sweep.cells.grid.reset();  // its votes are no part of the ELBO
  sweep.collect_columns = uniform;
  const Answer<SweepSums> found = answer(rows.block, sweep);
  const FactorSums& sums = found.row_sums;
  double total = sums.entropy - sums.penalty + log_normalizer(sweep.prior, data.shape.rows) +
                 data.log_jacobian() + found.row_scales.bound;
  if (uniform) {
    const CellModel& cells = sweep.cells;
    double error = sum(data.energy) - 2 * dot(sweep.columns.mean, found.column_rhs) +
                   dot(cells.column_floors, data.n_observed);
    error += dot(sums.second(), unpack_symmetric(sweep.shared_gram.data(), sums.first.size()));
    total += data.observed * cells.terms(0, term::constant) -
             cells.precision() * (std::max(error, 0.0) + data.observed * cells.floor) / 2;
  } else {
    sweep.rows = {found.rows};
    sweep.cells.weighting = Weighting::cellwise;
    sweep.update_rows = false;
    total += answer(rows.block, sweep).noise.log_evidence;
  }
  return {total, static_cast<Index>(data.observed)};
}

}  // namespace bayesmf::detail
