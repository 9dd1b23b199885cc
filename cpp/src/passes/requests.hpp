// The messages between a fit and the rows. Each task has a request, which goes to every block of
// rows, and a reply. The blocks' replies add up. Row posteriors stay with their block.
#pragma once

#include <optional>
#include <vector>

#include "factors/factor.hpp"
#include "factors/item_prior.hpp"
#include "likelihoods/cell_model.hpp"
#include "likelihoods/scale_prior.hpp"

namespace bayesmf::detail {

// The columns that the list of left-out cells has after those of any list of cells. All are in the
// data's units, and its rows are those of the whole matrix.
namespace left_out {
enum : Index {
  fit = 3,  // what the rest of the row predicted
  limit,    // the error beyond which the cell was wild
  size
};
}

// What a block keeps between passes.
struct RowState : Held {
  Factor factor;
  Matrix grid_labels;  // under an outlier grid: one byte a cell, eight to a number
  Matrix plain_means;  // of counts: the means before momentum was added
  Matrix left_out;     // a list of the cells that the screen has found wild
};
BAYESMF_RECORD(RowState, s.factor, s.left_out, s.grid_labels, s.plain_means)

// The row posteriors that a pass begins from, which it leaves as they are.
struct RowSource {
  Handle stored;
  Matrix map = {};            // multiplies each of them, unless it is 0 x 0
  double scale_factor = 1.0;  // multiplies each one's noise scale
  // Without stored rows: one item that all rows begin from, or an item for each. The rows'
  // covariates times the gains are added to a shared item's coordinates from `first_covariate` on.
  Factor start = {};
  Matrix covariate_gains = {};
  Index first_covariate = 0;
};
BAYESMF_RECORD(RowSource, s.stored, s.map, s.scale_factor, s.start, s.covariate_gains,
               s.first_covariate)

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

struct ColumnTotals {
  Matrix sums;
  Index empty_rows = 0, infinite_cells = 0;
  Matrix largest;  // a list of cells, with the largest in size of each part of the matrix
  FactorSums covariates;
};
BAYESMF_RECORD(ColumnTotals, s.sums, s.empty_rows, s.infinite_cells, s.largest, s.covariates)

struct SumColumns {
  using Reply = ColumnTotals;
  Matrix gains;  // 1 x columns, or empty: multiplies the cells
};
BAYESMF_RECORD(SumColumns, s.gains)

struct Listed {
  Matrix cells;       // a list of cells
  Matrix covariates;  // of the rows that were gathered
};
BAYESMF_RECORD(Listed, s.cells, s.covariates)

// The observed cells at these rows and columns, with their side values. The list gives each cell's
// row and column as a place among the chosen ones.
struct Gather {
  using Reply = Listed;
  std::vector<Index> rows, columns;  // in increasing order
};
BAYESMF_RECORD(Gather, s.rows, s.columns)

// Keeps the rows as the source gives them.
struct Store {
  using Reply = Factor;
  RowSource rows;
  bool fetch_scales = false;  // the reply has their noise scales, and is otherwise empty
  Matrix column_groups = {};  // unless empty, each row gets the group of the columns that it has
};
BAYESMF_RECORD(Store, s.rows, s.fetch_scales, s.column_groups)

// The posteriors of the chosen rows, or of all if none are chosen.
struct Fetch {
  using Reply = Factor;
  RowSource rows;
  std::vector<Index> chosen = {};  // in increasing order
};
BAYESMF_RECORD(Fetch, s.rows, s.chosen)

// Both factors and the likelihood: what the passes below compare the cells with.
struct Comparison {
  RowSource rows;
  Factor columns;
  CellModel cells;
};
BAYESMF_RECORD(Comparison, s.rows, s.columns, s.cells)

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
  is_left_out,
  size
};
}

// Every `spacing`-th observed cell of each row, with the fit's moments there.
struct SampleResiduals : Comparison {
  using Reply = Listed;
  double spacing = 1.0;
};
BAYESMF_DERIVED_RECORD(SampleResiduals, Comparison, s.spacing)

BAYESMF_RECORD(CellSums, s.components, s.log_evidence, s.weight, s.squared_score)

// Below, w, h, m and s are those of likelihoods/cells.hpp.
struct SweepSums {
  CellSums noise;               // at the posteriors that the pass began from
  FactorSums row_sums;          // of the new row posteriors
  ScaleSums row_scales;         // and of their weights
  Matrix row_fits;              // rows x item_fit::size, if asked for
  Matrix column_gram;           // columns x packed: the sum over rows of w E[u u']
  Matrix column_rhs;            // columns x coordinates: of (w x - h) E[u]
  Matrix column_square;         // columns x 1, if asked for: of w s
  Matrix column_shift;          // and of h m
  double pulled_squares = 0.0;  // of the distances of left-out cells' stand-ins from the fit
  Matrix stand_in_energy;  // 1 x columns, or empty: of the squares that stand in for left-out cells
};
BAYESMF_RECORD(SweepSums, s.noise, s.row_sums, s.row_scales, s.row_fits, s.column_gram,
               s.column_rhs, s.column_square, s.column_shift, s.pulled_squares, s.stand_in_energy)

// The row step: the cells' weights, then new row posteriors, then their sums for the columns.
struct Sweep : Comparison {
  using Reply = SweepSums;
  ItemPrior prior;
  Matrix shared_gram;                         // packed, if the weights are uniform
  std::optional<ScalePrior> row_scale_prior;  // set if the rows' noise scales are to be learned
  Handle surrogate;  // if set, the means of these row posteriors stand in for the matrix
  bool update_rows = true, collect_columns = true;
  bool collect_column_noise = false, report_row_fits = false;
};
BAYESMF_DERIVED_RECORD(Sweep, Comparison, s.prior, s.shared_gram, s.row_scale_prior, s.surrogate,
                       s.update_rows, s.collect_columns, s.collect_column_noise, s.report_row_fits)

// What the screen judges cells by, in working units.
struct ScreenLimits {
  bool judges_cells = false;     // or else only the scores are judged
  double deviation = 1.0;        // of the noise at a cell of weight 1
  Matrix slack;                  // 1 x columns, or empty: a further deviation that each is allowed
  double most_row_factor = 1.0;  // by which the limit may grow in a row that is noisy all over
};
BAYESMF_RECORD(ScreenLimits, s.judges_cells, s.deviation, s.slack, s.most_row_factor)

// For each column.
struct ScreenSums {
  Matrix n_left_out;
  Matrix kept_energy;  // the weighted sum of squares of the other cells
};
BAYESMF_RECORD(ScreenSums, s.n_left_out, s.kept_energy)

// Gives the rows a new list of left-out cells. See passes/screen.hpp.
struct ScreenCells : Comparison {
  using Reply = ScreenSums;
  ItemPrior prior;
  ScreenLimits limits;
};
BAYESMF_DERIVED_RECORD(ScreenCells, Comparison, s.prior, s.limits)

// The screen, and then the row step under fixed columns and noise until each row has settled.
// The reply has no sums.
struct Settle : Sweep {
  double noise_variance = 1.0;  // of the noise's bulk
  ScreenLimits limits;
  bool heavy_tails = true;  // of the scores' prior
};
BAYESMF_DERIVED_RECORD(Settle, Sweep, s.noise_variance, s.limits, s.heavy_tails)

// The columns of a table that has a row for each row of the matrix.
namespace distance {
enum : Index {
  of_scores,     // Hotelling's T^2
  of_residuals,  // Q, in units of the noise's variance
  n_observed,
  leverage,  // the share of its fit that a training row owes to its own pull on the columns
  size
};
}

// How far each row is from the model. The reply's `cells` is that table.
struct MeasureRows : Comparison {
  using Reply = Listed;
  ItemPrior prior;
  double noise_variance = 1.0;
  Matrix slack;        // as in ScreenLimits
  double share = 1.0;  // of the rows, at random. The others seem to have no cells
};
BAYESMF_DERIVED_RECORD(MeasureRows, Comparison, s.prior, s.noise_variance, s.slack, s.share)

// One power iteration on the matrix M of the cells' scores, w m - h. The reply's `column_rhs` is
// M' M directions.
struct Probe : Comparison {
  using Reply = SweepSums;
  Matrix directions;  // a row for each column
};
BAYESMF_DERIVED_RECORD(Probe, Comparison, s.directions)

// For the columns' line search. The reply's `column_square` has each column's sum of
// w (u . direction)^2.
struct Curvature : Comparison {
  using Reply = SweepSums;
  Matrix directions;  // a row for each column
};
BAYESMF_DERIVED_RECORD(Curvature, Comparison, s.directions)

// `later` is of rows that follow those of `total`, whose matrices are changed in place.
void add(ColumnTotals& total, const ColumnTotals& later);
void add(Listed& total, const Listed& later);
void add(ScreenSums& total, const ScreenSums& later);
void add(Factor& total, const Factor& later);
void add(SweepSums& total, const SweepSums& later);

}  // namespace bayesmf::detail
