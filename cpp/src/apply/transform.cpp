// New rows of measurements: the fit's own screen and row step, under the stored model.
#include "apply/answers.hpp"
#include "factors/systems.hpp"
#include "passes/inspect.hpp"
#include "passes/screen.hpp"
#include "passes/settle.hpp"
#include "passes/sweep.hpp"
#include "result/stored.hpp"
#include "support/cache.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

struct NewRows {
  NewRows(const Posterior& model, const Observations& X, int threads, const Callbacks& callbacks,
          std::any* cache = nullptr)
      : block{X, 0, threads, callbacks.poll} {
    LocalExecutor executor(X, threads, callbacks.poll);
    State state = *cached<State>(part_of(cache, "state"), [&] {
      return std::make_shared<State>(held_state(model, threads));
    });
    const ColumnUnits& columns = state.likelihood.columns;
    data = profile_in_units(executor, columns.units, columns.deviation_units);
    if (!X.sides[side_array::censored]) choose_weighting(state, data.gaussian_weighting());
    const bool floats =
        data.single_precision || (state.row_prior->form.descends && data.in_float_range &&
                                  suits_floats(state, sum(data.energy) / data.observed));
    const std::string kind = names(Weighting())[static_cast<int>(state.likelihood.weighting)];
    request = *cached<Settle>(part_of(cache, floats ? kind + " in floats" : kind), [&] {
      return std::make_shared<Settle>(
          settle_from(state, rounding_of(floats), floats && model.n_known == 0, threads));
    });
    block.column_cache = part_of(cache, "passes");
  }

  RowBlock block;
  Profile data;
  Settle request;
};

// Under Gaussian noise, the cells' part of each row's ELBO follows from the row's sums.
void add_gaussian_evidence(const RowBlock& block, const CellModel& cells, const Matrix& fits,
                           Matrix& table) {
  const Observations& X = block.cells;
  const double all_floors = sum(cells.column_floors);
  for (Index i = 0; i < table.rows(); ++i) {
    const bool whole = table(i, 1) == cells.gains.size();
    double error = fits(i, item_fit::quadratic) - 2 * fits(i, item_fit::linear),
           floors = whole ? all_floors : 0.0;
    for_each_observed(whole ? without_implicit_zeros(X.values) : X.values, i,
                      [&](Index j, double x) {
                        const double precision =
                            cells.deviation_units.empty()
                                ? 1.0
                                : cells.deviation_units[j] / X.side(side_array::deviation, i, j);
                        error += square(std::min(std::abs(x * cells.gains[j] * precision), 1e60));
                        if (!whole && !cells.column_floors.empty())
                          floors += cells.column_floors[j];
                      });
    table(i, 0) +=
        table(i, 1) * cells.terms(0, term::constant) -
        cells.precision() * (std::max(error, 0.0) + floors + table(i, 1) * cells.floor) / 2;
  }
}

// Otherwise each row gets a pass of its own, since a pass adds up its rows.
void add_cellwise_evidence(const RowBlock& block, Sweep sweep, Matrix& table) {
  const Factor rows = row_state(sweep.rows.stored).factor;
  sweep.update_rows = false;
  run_team(threads_for(block.threads, 1e5 * table.rows()), [&](const Team& team) {
    std::any cache;
    Sweep own = sweep;
    for (auto [i, end] = team.share(table.rows()); i < end; ++i) {
      const auto one = std::make_shared<RowState>();
      one->factor = slice(rows, {i, i + 1});
      own.rows = {one};
      table(i, 0) +=
          answer({slice(block.cells, {i, i + 1}), 0, 1, {}, &cache}, own).noise.log_evidence;
      if (const auto& prior = sweep.row_scale_prior)
        table(i, 0) += scale_sums(*prior, 1 / rows.noise_scales[i], table(i, 1)).bound;
    }
  });
}

// Takes the densities of each row's observed cells into the data's units.
void add_jacobians(const Observations& X, const CellModel& cells, Matrix& table) {
  Matrix logs = cells.gains.clone();
  for (Index j = 0; j < logs.size(); ++j) logs[j] = std::log(logs[j]);
  const double of_all = sum(logs);
  for (Index i = 0; i < table.rows(); ++i) {
    if (!X.has_sides() && count_observed(X.values, i) == logs.size()) {
      table(i, 0) += of_all;
      continue;
    }
    for_each_observed(X.values, i, [&](Index j, double) {
      table(i, 0) += logs[j];
      if (!cells.deviation_units.empty())
        table(i, 0) += std::log(cells.deviation_units[j] / X.side(side_array::deviation, i, j));
    });
  }
}

}  // namespace

Scores measured_scores(const Posterior& model, const Observations& X, int threads,
                       const Callbacks& callbacks, std::any* cache) {
  const NewRows rows(model, X, threads, callbacks, cache);
  const Handle settled = answer(rows.block, rows.request).rows;
  return {mapped(row_state(settled).factor, score_map(model), threads),
          rows.data.summary.empty_rows};
}

Matrix measured_densities(const Posterior& model, const Observations& X, bool screened, int threads,
                          const Callbacks& callbacks) {
  NewRows rows(model, X, threads, callbacks);
  RowBlock& block = rows.block;
  Settle& request = rows.request;
  Matrix wild;
  if (screened && request.limits.judges_cells) {
    Matrix means = incoming_rows(block, request.rows, false).mean;
    wild = screen_rows(block, {request, request.prior, request.limits}, means).left_out;
  }
  if (wild.rows() > 0) leave_out(wild, block, request.cells);
  request.limits.judges_cells = request.heavy_tails = false;
  if (request.cells.cellwise()) request.rows = {answer(block, request).rows};

  Sweep sweep = request;
  sweep.cells.grid.reset();  // its votes are no part of the ELBO
  sweep.report_row_fits = true;
  // A descent has no fits to report, and one exact step from where it ended costs little.
  if (sweep.prior.descends) sweep.prior.descends = false, sweep.prior.form = Covariance::full;
  const Answer<SweepSums> found = answer(block, sweep);
  Matrix table(block.rows(), 2);
  const double normalizer = log_normalizer(sweep.prior, 1);
  for (Index i = 0; i < table.rows(); ++i) {
    table(i, 0) = found.row_fits(i, item_fit::prior_part) + normalizer;
    table(i, 1) = static_cast<double>(count_observed(block.cells.values, i));
  }
  sweep.rows = {found.rows};
  if (sweep.prior.form == Covariance::full) sweep.columns = with_full_covariance(sweep.columns);
  if (sweep.cells.cellwise()) {
    add_cellwise_evidence(block, sweep, table);
  } else {
    add_gaussian_evidence(block, sweep.cells, found.row_fits, table);
  }
  add_jacobians(X, sweep.cells, table);
  for (Index c = 0; c < wild.rows(); ++c) {
    double* row = table.row(static_cast<Index>(wild(c, cell::row)));
    row[0] += left_out_bound(Matrix(1, 1, 1.0), request.limits.deviation);
    ++row[1];
  }
  return table;
}

Matrix measured_distances(const Posterior& model, const Factor& scores, const Observations& X,
                          int threads) {
  State state = held_state(model, threads);
  const ScorePrior& prior = *model.score_prior;
  Matrix map = scaled_rows(identity(prior.units.size()), inverses(prior.units));
  if (!prior.axes.empty()) map = product(map, inverse_of(prior.axes));
  const auto rows = std::make_shared<RowState>();
  rows->factor = means_of(scores);
  state.rows = rows;
  state.row_map = map;
  return answer({X, 0, threads, {}}, measure_from(state)).cells;
}

}  // namespace bayesmf::detail
