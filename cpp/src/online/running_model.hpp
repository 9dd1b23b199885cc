// A model that keeps sums over its rows in place of the rows. Its updates are those of a batch fit,
// on sums that may fade. The names in both records are part of the model file's format.
#pragma once

#include <cmath>

#include "model/state.hpp"

namespace bayesmf::detail {

// What some rows tell of the columns, in working units. A cell of the noise's bulk has weight 1.
struct Evidence {
  Matrix gram;    // the sum of E[u u'], packed: one row, or one for each column if weights differ
  Matrix rhs;     // columns x coordinates: of x E[u]
  Matrix energy;  // 1 x columns: of x^2
  Matrix cells;   // 1 x columns: the number that were observed and not left out
  FactorSums scores;
  double rows = 0.0;
};
BAYESMF_RECORD(Evidence, s.gram, s.rhs, s.energy, s.cells, s.scores, s.rows)

// a * first + b * second
Evidence combined(double a, const Evidence& first, double b, const Evidence& second);
// The same rows, were each one's scores u map.
Evidence mapped(const Evidence& evidence, const Matrix& map);
// The same rows, were column j multiplied by factors[j].
Evidence rescaled(Evidence evidence, const Matrix& factors);

// Each column's sum of E[e^2] over those rows, were its loadings certain.
Matrix column_errors(const Evidence& evidence, const Matrix& loadings);

// A cell that is far from the fit, with its residual in working units.
struct WildCell {
  Index row, column;
  double residual;
};

// What the row step found in a batch.
struct Scored {
  Evidence evidence;
  Matrix noise_sums;           // of each component of a mixture
  Matrix observed;             // 1 x columns: the number of cells
  std::vector<WildCell> wild;  // in the order of the rows
  // Of each row: the sums of x^2, of 1 and of E[e^2], where a wild cell counts as at its limit.
  std::vector<double> energies, cells, errors;
  double bound = 0.0;  // in the data's units
};

struct RunningModel {
  bool nonnegative = true;  // or else the last coordinate is that of the columns' offsets
  bool screens = false;
  bool column_scales = false;  // each column's unit follows its noise
  std::optional<OutlierGrid> grid;

  double score_unit = 1.0;
  Matrix units;  // 1 x columns
  // 1 x columns, or empty for zeros: in the data's units, what is taken off each cell beforehand.
  Matrix origins;
  double variance_floor = 0.0;
  Matrix floors, slack;  // 1 x columns, or empty: as in Scales, and ColumnUnits::tie_slack
  Factor components;
  Matrix location, precision;      // of non-negative components, before their truncation
  double squared_error = 0.0;      // of all the cells in `total`, under Gaussian noise
  std::optional<Mixture> mixture;  // any other noise
  std::optional<ScalePrior> row_scale_prior;
  Matrix recent;  // 3 x columns, or empty: see changes.hpp

  Evidence total;                     // of every row so far
  std::optional<Evidence> of_held;    // the part of it that is from rows that will be scored again
  std::optional<Evidence> of_latest;  // and the part from the latest rows

  Index columns() const { return components.mean.rows(); }
  Index order() const { return components.mean.columns(); }
  Index rank() const { return order() - !nonnegative; }
  bool has_foreground() const { return grid && !mixture; }
  double noise_variance() const;  // of the noise's bulk
  // Beside the square of an offset above this, sums would not have the digits for the noise.
  double farthest_offset() const { return 1e5 * std::sqrt(noise_variance()); }

  template <class Change>
  void for_each_evidence(const Change& change) {
    change(total);
    if (of_held) change(*of_held);
    if (of_latest) change(*of_latest);
  }
};
BAYESMF_RECORD(RunningModel, s.nonnegative, s.screens, s.column_scales, s.grid, s.score_unit,
               s.units, s.origins, s.variance_floor, s.floors, s.slack, s.components, s.location,
               s.precision, s.squared_error, s.mixture, s.row_scale_prior, s.recent, s.total,
               s.of_held, s.of_latest)

// The model as the passes need it. Only the priors and the threads of `options` are used below.
State state_of(const RunningModel& model, const StreamOptions& options);

// Takes on a batch fit, with sums that hold only its scores and its noise.
void adopt(RunningModel& model, const Posterior& fitted, double cells,
           const StreamOptions& options);

// Multiplies column j's cells by factors[j], which is a change of its unit.
void rescale(RunningModel& model, const Matrix& factors);

// Raises a column's level by so many working units, and leaves the sums as they are.
void move_origin(RunningModel& model, Index column, double distance);

// Keeps these factors, in this order, where -1 adds one of zeros.
void keep_factors(RunningModel& model, std::vector<Index> kept);

// Multiplies the weight of all rows so far by `keep`.
void forget(RunningModel& model, double keep, const StreamOptions& options);

void add_rows(RunningModel& model, const Scored& scored, const StreamOptions& options);

// Solves the columns and their noise from all the evidence; or, given a batch's, with the last
// posterior as the prior. With `prunes`, a factor that is no longer worth its cost goes.
void update_columns(RunningModel& model, const StreamOptions& options, double rounding, bool prunes,
                    const Evidence* batch = nullptr);

// Throws std::invalid_argument unless its arrays fit together.
void check(const RunningModel& model);

}  // namespace bayesmf::detail
