#include "passes/executor.hpp"

#include <algorithm>

#include "passes/counts.hpp"
#include "passes/grid.hpp"
#include "passes/inspect.hpp"
#include "passes/sweep.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The posteriors that the pass begins from, in new storage.
Factor incoming_rows(const RowBlock& block, const Pass& pass) {
  if (pass.rows) {
    Factor stored = row_state(pass.rows).factor;
    const bool reads_covariance =
        pass.task == Task::store || ((pass.task == Task::residuals || pass.likelihood.cellwise()) &&
                                     pass.columns.form != Covariance::none);
    if (!reads_covariance) stored = means_of(stored);
    return mapped(stored, pass.row_map, block.threads);
  }
  const Factor& start = pass.row_start;
  const Index rows = shape_of(block.cells.values).rows;
  if (start.mean.rows() > 1)
    return mapped(slice(start, {block.first_row, block.first_row + rows}), {}, 1);
  Matrix mean = Matrix::uninitialized(rows, start.mean.columns());
  for (Index i = 0; i < rows; ++i) {
    std::copy_n(start.mean.data(), mean.columns(), mean.row(i));
    for (Index c = 0; c < pass.covariate_gains.size(); ++c)
      mean(i, pass.first_covariate + c) = block.cells.covariates(i, c) * pass.covariate_gains[c];
  }
  return {mean, start.covariance.clone(), start.form};
}

// Those of the rows that are chosen, by their places in the whole matrix; or all, if none are.
Factor chosen_of(const Factor& rows, const std::vector<Index>& chosen, Index first_row) {
  if (chosen.empty()) return rows;
  std::vector<Index> own;
  for (const Index row : chosen) {
    if (row >= first_row && row < first_row + rows.mean.rows()) own.push_back(row - first_row);
  }
  return own.empty() ? Factor() : items_of(with_covariance(rows, rows.form, false), own);
}

}  // namespace

void add(Statistics& total, const Statistics& later) {
  add(total.column_sums, later.column_sums);
  total.empty_rows += later.empty_rows;
  total.infinite_cells += later.infinite_cells;
  total.cells = stacked(total.cells, later.cells);
  if (later.fetched.mean.rows() > 0) total.fetched.form = later.fetched.form;
  for (const auto part : {&Factor::mean, &Factor::covariance, &Factor::noise_scales})
    total.fetched.*part = stacked(total.fetched.*part, later.fetched.*part);
  add(total.noise.components, later.noise.components);
  total.noise.log_evidence += later.noise.log_evidence;
  total.noise.weight += later.noise.weight;
  total.noise.squared_score += later.noise.squared_score;
  add(total.rows, later.rows);
  add(total.row_scales, later.row_scales);
  if (!later.row_fits.empty()) total.row_fits = stacked(total.row_fits, later.row_fits);
  add(total.column_gram, later.column_gram);
  add(total.column_rhs, later.column_rhs);
  add(total.column_square, later.column_square);
  add(total.column_shift, later.column_shift);
  add(total.counts, later.counts);
}

const RowState& row_state(const Handle& handle) { return static_cast<const RowState&>(*handle); }

Outcome run_block(const RowBlock& block, const Pass& pass) {
  if (block.poll) block.poll();
  if (pass.task == Task::count_survey) return {survey_counts(block, pass), nullptr};
  if (pass.counts) return pass_over_counts(block, pass);
  if (pass.task == Task::sum_columns) return {sum_columns(block, pass), nullptr};
  if (pass.task == Task::gather) return {gather(block, pass), nullptr};

  Outcome outcome;
  if (pass.task == Task::scales) {
    outcome.statistics.fetched.noise_scales = row_state(pass.rows).factor.noise_scales;
    return outcome;
  }

  const auto rows = std::make_shared<RowState>();
  rows->factor = incoming_rows(block, pass);
  Matrix& scales = rows->factor.noise_scales;
  if (!scales.empty()) scales = scaled(scales, pass.scale_factor);
  if (pass.row_scale_prior && scales.empty()) scales = Matrix(rows->factor.mean.rows(), 1, 1.0);
  if (pass.task == Task::store) return {{}, rows};
  if (pass.task == Task::fetch) {
    outcome.statistics.fetched = chosen_of(rows->factor, pass.chosen_rows, block.first_row);
    return outcome;
  }
  if (pass.task == Task::residuals) return {sample_residuals(block, pass, rows->factor), nullptr};

  if (pass.task == Task::sweep && pass.update_rows) {
    const bool shared = pass.likelihood.uniform() && pass.row_family.shares_covariance();
    rows->factor = with_covariance(rows->factor, pass.row_family.form(), shared);
  }
  std::optional<Grid> grid;
  if (pass.likelihood.grid) {
    grid.emplace(*pass.likelihood.grid, shape_of(block.cells.values),
                 pass.rows ? row_state(pass.rows).labels : Matrix());
    rows->labels = grid->new_labels();
  }
  RowBlock source = block;
  if (pass.surrogate) {
    const Matrix& means = row_state(pass.surrogate).factor.mean;
    source.cells = MatrixView(DenseView<double>{means.data(), means.rows(), means.columns()});
  }
  Statistics statistics = sweep(source, pass, rows->factor, grid ? &*grid : nullptr);
  return {std::move(statistics), pass.task == Task::sweep ? rows : nullptr};
}

}  // namespace bayesmf::detail
