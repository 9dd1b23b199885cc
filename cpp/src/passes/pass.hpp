// The messages between the loop and the rows. The loop sends a Pass; each block of rows answers
// with Statistics, which add up, and keeps its own row posteriors.
#pragma once

#include <optional>
#include <vector>

#include "factors/factor.hpp"
#include "factors/family.hpp"
#include "noise/likelihood.hpp"
#include "noise/scale_prior.hpp"
#include "passes/count_pass.hpp"

namespace bayesmf::detail {

enum class Task {
  sum_columns,    // counts and sums of each column
  gather,         // the cells at chosen rows and columns
  residuals,      // an even sample of cells, with the fit's moments there
  sweep,          // the local step
  probe,          // one power iteration on the matrix of scores, w m - h
  curvature,      // each column's sum of w (u . direction)^2, for a descent's line search
  store,          // only applies the row map
  fetch,          // the row posteriors themselves, of a small matrix or of chosen rows
  scales,         // the rows' noise scales alone
  count_survey,   // the totals of counts, and their faults
  count_sweep,    // the local step of a fit to counts
  count_inspect,  // its deviance, and how well the data determine each score
};
inline auto names(Task) {
  return std::array{"sum_columns", "gather",       "residuals",   "sweep",
                    "probe",       "curvature",    "store",       "fetch",
                    "scales",      "count_survey", "count_sweep", "count_inspect"};
}

struct Pass {
  Task task = Task::sweep;
  // The row posteriors to begin from, which are left as they are. Each is first multiplied by
  // `row_map` (0 x 0 for none). Without any, they are `row_start`, which has one item for all
  // rows or one for each.
  Handle rows;
  Matrix row_map;
  double scale_factor = 1.0;  // and its noise scale by this
  Factor row_start;
  // The rows' covariates times these take the place of a shared start, from this coordinate on.
  Matrix covariate_gains;
  Index first_covariate = 0;
  // If set, the means of these row posteriors stand in for the matrix.
  Handle surrogate;

  Matrix gains;                   // 1 x columns, or empty: multiplies the cells into working units
  bool single_precision = false;  // of the work on cells
  Factor columns;

  Likelihood likelihood;
  Matrix shared_gram;                         // packed, if the weights are uniform
  std::optional<ScalePrior> row_scale_prior;  // set if the rows' noise scales are to be learned

  FactorFamily row_family;
  bool update_rows = true;
  bool collect_columns = true;
  bool collect_column_noise = false;
  bool report_row_fits = false;
  Matrix directions;  // a row for each column: of a probe, or of a descent

  std::vector<Index> chosen_rows, chosen_columns;  // of a gather or a fetch, in increasing order
  double spacing = 1.0;                            // between the cells of a sample
  std::uint32_t seed = 0;

  std::optional<CountPass> counts;
};
BAYESMF_RECORD(Pass, s.task, s.rows, s.row_map, s.scale_factor, s.row_start, s.covariate_gains,
               s.first_covariate, s.surrogate, s.gains, s.single_precision, s.columns, s.likelihood,
               s.shared_gram, s.row_scale_prior, s.row_family, s.update_rows, s.collect_columns,
               s.collect_column_noise, s.report_row_fits, s.directions, s.chosen_rows,
               s.chosen_columns, s.spacing, s.seed, s.counts)

// The rows of the table of column sums, which has a column for each of the matrix.
namespace column_sum {
enum : Index {
  count,
  nonzero,
  magnitude,
  squares,
  negative,
  checksum,
  censored,        // cells
  with_deviation,  // cells
  log_deviation,
  weighted_squares,  // of the values over their deviations
  size
};
}

// The columns that a sample of residuals has after those of a list of cells.
namespace sampled {
enum : Index {
  mean = 3,
  row_variance,
  column_variance,
  row_scale,
  row_cells,
  censored,
  blur,
  size
};
}

BAYESMF_RECORD(CellSums, s.components, s.log_evidence, s.weight, s.squared_score)

struct Statistics {
  Matrix column_sums;
  Index empty_rows = 0;
  Index infinite_cells = 0;
  // A list of cells, joined in the order of the blocks. With column sums, the largest.
  Matrix cells;
  Factor fetched;  // of a gather, the means are the covariates

  CellSums noise;        // at the posteriors that the pass began from
  FactorSums rows;       // of the new row posteriors; with column sums, of the covariates
  ScaleSums row_scales;  // and of their weights
  Matrix row_fits;       // rows x 2, if asked for: the solver's fits
  Matrix column_gram;    // columns x packed: the sum over rows of w E[u u']
  Matrix column_rhs;     // columns x coordinates: of (w x - h) E[u]; a probe's result
  Matrix column_square;  // columns x 1, if asked for: of w s
  Matrix column_shift;   // and of h m
  CountSums counts;
};
BAYESMF_RECORD(Statistics, s.column_sums, s.empty_rows, s.infinite_cells, s.cells, s.fetched,
               s.noise, s.rows, s.row_scales, s.row_fits, s.column_gram, s.column_rhs,
               s.column_square, s.column_shift, s.counts)

// `later` is of rows that follow those of `total`, whose matrices are changed in place.
void add(Statistics& total, const Statistics& later);

// What a block keeps between passes.
struct RowState : Held {
  Factor factor;
  // Of an outlier grid: one byte a cell, eight to a number. Of counts: the means before momentum.
  Matrix labels;
};
BAYESMF_RECORD(RowState, s.factor, s.labels)

struct Outcome {
  Statistics statistics;
  Handle rows;  // the new row posteriors of a sweep or a store
};

}  // namespace bayesmf::detail
