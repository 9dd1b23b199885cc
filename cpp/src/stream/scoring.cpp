#include "stream/scoring.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "online/background.hpp"
#include "passes/screen.hpp"
#include "result/stored.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The sums that need no scores, over the cells that are not in the list `left_out`.
Scored count_cells(const MatrixView& rows, const Matrix& gains, const Matrix& left_out) {
  const Shape shape = shape_of(rows);
  Scored scored;
  Evidence& e = scored.evidence;
  e.rows = 1.0 * shape.rows;
  e.energy = Matrix(1, shape.columns);
  scored.observed = Matrix(1, shape.columns, shape.implicit_zeros ? e.rows : 0.0);
  const auto before = [&](Index c, Index i, Index j) {
    return c < left_out.rows() && std::pair(left_out(c, cell::row), left_out(c, cell::column)) <
                                      std::pair(1.0 * i, 1.0 * j);
  };
  for (Index i = 0, next = 0; i < shape.rows; ++i) {
    double energy = 0.0, cells = shape.implicit_zeros ? 1.0 * shape.columns : 0.0;
    for_each_stored(rows, i, [&](Index j, double x) {
      const int more = (x == x) - shape.implicit_zeros;
      cells += more, scored.observed[j] += more;
      while (before(next, i, j)) ++next;
      const double squared = x == x && !before(next, i, j + 1) ? square(x * gains[j]) : 0.0;
      e.energy[j] += squared, energy += squared;
    });
    scored.energies.push_back(energy);
    scored.cells.push_back(cells);
  }
  e.cells = scored.observed.clone();
  for (Index c = 0; c < left_out.rows(); ++c) --e.cells[Index(left_out(c, cell::column))];
  return scored;
}

// Under constant weights, the errors follow from each row's sums.
void add_gaussian_errors(const Sweep& sweep, const SweepSums& found, const Matrix& left_out,
                         double variance, Scored& scored) {
  for (Index i = 0; i < found.row_fits.rows(); ++i)
    scored.errors.push_back(scored.energies[i] + found.row_fits(i, 0) - 2 * found.row_fits(i, 1));
  for (Index c = 0; c < left_out.rows(); ++c) {
    const auto i = Index(left_out(c, cell::row)), j = Index(left_out(c, cell::column));
    const double gain = sweep.cells.gains[j], fit = gain * left_out(c, left_out::fit);
    scored.errors[i] += square(kWildLimit) * variance + (sweep.cells.uniform() ? square(fit) : 0.0);
    scored.wild.push_back({i, j, gain * left_out(c, cell::value) - fit});
  }
  if (!found.stand_in_energy.empty()) add(scored.evidence.energy, found.stand_in_energy);
  const double error = std::accumulate(scored.errors.begin(), scored.errors.end(), 0.0);
  scored.bound = sum(scored.observed) * sweep.cells.terms(0, term::constant) -
                 sweep.cells.precision() * std::max(error, 0.0) / 2;
}

// Otherwise each cell is looked at, and those beyond the reach of the noise's bulk count as wild.
// A column's energy is the one that gives its present loadings the error that the pass found.
void add_cellwise_errors(const State& state, const MatrixView& rows, const Answer<SweepSums>& found,
                         Scored& scored) {
  const Factor &scores = row_state(found.rows).factor, &columns = state.columns;
  const ColumnUnits& units = state.likelihood.columns;
  const double variance = state.likelihood.bulk_variance();
  const Index order = state.order();
  scored.errors.resize(scores.mean.rows());
  for (Index i = 0; i < scores.mean.rows(); ++i) {
    for_each_observed(rows, i, [&](Index j, double x) {
      const double residual =
          x * units.gains[j] -
          std::inner_product(scores.mean.row(i), scores.mean.row(i + 1), columns.mean.row(j), 0.0);
      const double slack = units.tie_slack.empty() ? 0.0 : units.tie_slack[j];
      scored.errors[i] += std::min(square(residual), square(kWildLimit) * variance);
      if (square(residual / kWildLimit) > variance + square(slack))
        scored.wild.push_back({i, j, residual});
    });
  }
  Evidence& e = scored.evidence;
  e.gram = scaled(e.gram, variance), e.rhs = scaled(e.rhs, variance);
  for (Index j = 0; j < columns.mean.rows(); ++j) {
    const double *v = columns.mean.row(j), *gram = e.gram.row(j),
                 *covariance = row_or_shared(columns.covariance, j);
    double energy = variance * (found.column_square[j] - found.column_shift[j]);
    for (Index k = 0; k < order; ++k) {
      energy += 2 * v[k] * e.rhs(j, k);
      for (Index l = 0; l < order; ++l) {
        const double doubt =
            columns.form == Covariance::full ? covariance[packed(k, l)] : (k == l) * covariance[k];
        energy -= gram[packed(k, l)] * (v[k] * v[l] + doubt);
      }
    }
    e.energy[j] = energy;
  }
  scored.noise_sums = found.noise.components;
  scored.bound = found.noise.log_evidence + found.row_scales.bound +
                 left_out_bound(Matrix(1, 1, sum(scored.observed) - sum(e.cells)),
                                state.likelihood.screen_limits().deviation);
}

Scored score_under(State state, const MatrixView& rows, const StreamCall& call) {
  LocalExecutor executor(rows, call.options.threads, call.poll);
  const Shape shape = executor.shape();
  const Likelihood& likelihood = state.likelihood;
  // A cell that is moved onto the fit still counts in its row's covariance, which matters in a row
  // with few cells for each factor.
  bool uniform =
      !likelihood.screening.on || shape.implicit_zeros || 4 * state.order() <= shape.columns;
  for (Index i = 0; i < shape.rows && uniform; ++i)
    uniform = count_observed(rows, i) == shape.columns;
  choose_weighting(state, uniform ? Weighting::uniform : Weighting::masked);

  const Settle settle = settle_from(state, 0.0, call.uses_floats(), call.options.threads);
  Sweep sweep = settle;
  if (likelihood.cellwise()) {
    sweep.rows = {executor.run(settle).rows};
  } else if (likelihood.screening.on) {
    sweep.rows = {executor.run(ScreenCells{sweep, sweep.prior, settle.limits}).rows};
  }
  const Matrix left_out = sweep.rows.stored ? row_state(sweep.rows.stored).left_out : Matrix();
  sweep.prior.effort = {200, 1e-2};
  sweep.collect_columns = true;
  (likelihood.cellwise() ? sweep.collect_column_noise : sweep.report_row_fits) = true;
  const Answer<SweepSums> found = executor.run(sweep);

  Scored scored = count_cells(rows, sweep.cells.gains, left_out);
  scored.evidence.scores = found.row_sums;
  scored.evidence.rhs = found.column_rhs;
  scored.evidence.gram =
      likelihood.uniform() ? pack_symmetric(found.row_sums.second()) : found.column_gram;
  if (likelihood.cellwise()) {
    add_cellwise_errors(state, rows, found, scored);
  } else {
    add_gaussian_errors(sweep, found, left_out, likelihood.bulk_variance(), scored);
  }
  scored.bound +=
      found.row_sums.entropy - found.row_sums.penalty + log_normalizer(sweep.prior, shape.rows);
  for (Index j = 0; j < shape.columns; ++j)
    scored.bound += scored.observed[j] * std::log(sweep.cells.gains[j]);
  return scored;
}

}  // namespace

Matrix working_rows(const RunningModel& m, const MatrixView& given) {
  Matrix rows = dense_frames(given);
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < m.columns(); ++j) {
      rows(i, j) = (rows(i, j) - (m.origins.empty() ? 0.0 : m.origins[j])) / m.units[j];
      if (!m.nonnegative) rows(i, j) -= m.components.mean(j, m.rank());
    }
  }
  return rows;
}

Scored score_rows(const RunningModel& model, const MatrixView& given, const StreamCall& call) {
  Matrix moved = model.origins.empty() ? Matrix() : dense_frames(given);
  for (Index c = 0; c < moved.size(); ++c) moved[c] -= model.origins[c % moved.columns()];
  const MatrixView rows = moved.empty() ? given : view_of(moved);

  // A column that has too few cells for its loadings gets next to no say in the scores.
  const Matrix& cells = model.total.cells;
  const double too_few = std::min(1.0 * model.order(), sum(cells) / (4 * model.columns()));
  Matrix say(1, model.columns(), 1.0);
  for (Index j = 0; j < say.size(); ++j) say[j] = cells[j] < too_few ? 1e-3 : 1.0;
  if (sum(say) == say.size()) return score_under(state_of(model, call.options), rows, call);
  State state = state_of(model, call.options);
  ColumnUnits& columns = state.likelihood.columns;
  columns.gains = scaled_columns(columns.gains, say);
  state.columns = scaled_items(state.columns, say);
  Scored scored = score_under(state, rows, call);
  scored.evidence = rescaled(scored.evidence, inverses(say));
  for (WildCell& cell : scored.wild) cell.residual /= say[cell.column];
  return scored;
}

}  // namespace bayesmf::detail
