// What is learned of the data before any model: their units, missing values and ties.
#pragma once

#include <memory>
#include <vector>

#include "passes/executor.hpp"
#include "support/random.hpp"

namespace bayesmf::detail {

// The relative error of a sum over cells.
inline double rounding_of(bool single_precision) { return single_precision ? 2e-7 : 1e-15; }

// Priors have units, so the engine works on the cells divided by a robust spread: a working unit.
// The matrices are 1 x columns.
struct ColumnUnits {
  Matrix units, gains;          // a working unit in the data's units, and its inverse
  std::vector<bool> constant;   // for each column, to within rounding
  double variance_floor = 0.0;  // in working units: smaller residuals are rounding
  // If the cells have known deviations, in the data's units:
  Matrix deviation_units;     // the deviation of a cell of weight 1
  Matrix typical_deviations;  // their geometric mean
  // In a column whose values mostly tie, as 0 and 1 or the zeros of a sparse matrix do, the noise
  // is no measure of what the other values may be. So a cell's limit allows for this further
  // deviation: the spread of those other values, times the chance that two cells tie.
  Matrix tie_slack = {};
};
BAYESMF_RECORD(ColumnUnits, s.units, s.gains, s.constant, s.variance_floor, s.deviation_units,
               s.typical_deviations, s.tie_slack)

struct Survey;

// In working units, unless a comment says otherwise. The matrices are 1 x columns.
struct Profile : ColumnUnits {
  Shape shape;
  DataSummary summary;
  double observed = 0.0, nonzero = 0.0;      // numbers of cells
  Matrix n_observed, n_nonzero, n_censored;  // the same, in each column
  Matrix energy;  // the sum of squares, weighted if the cells have deviations
  Matrix medians, spreads;
  Matrix checksum;                      // which tells this matrix from others
  Index peak_row = 0, peak_column = 0;  // of the cell that is largest in size
  double peak = 0.0;                    // its size, in the data's units
  FactorSums covariates;                // in the data's units

  double common_unit = 1.0;  // the working unit of all columns together
  double score_unit = 1.0;   // the scores' share of a working unit; the loadings have the rest

  bool single_precision = false;  // whether float arithmetic is enough for the cells
  bool in_float_range = false;    // the cells and the gains, and the squares of their products
  double resolution = 0.0;      // the values' spacing in the data's units, if they lie on a lattice
  double least_variance = 0.0;  // of the rounding to that lattice

  std::shared_ptr<const Survey> survey;  // from which the profile in other units follows

  bool has_sides() const { return !deviation_units.empty() || summary.n_censored > 0; }
  // Whether all cells weigh the same under Gaussian noise.
  bool complete() const { return summary.n_missing == 0 && !has_sides(); }
  // How the cells are weighed under Gaussian noise.
  Weighting gaussian_weighting() const {
    if (summary.n_censored > 0) return Weighting::cellwise;
    return complete() ? Weighting::uniform : Weighting::masked;
  }
  double rounding() const { return rounding_of(single_precision); }
  // What turns an ELBO in working units into one in the data's.
  double log_jacobian() const;
};

// With `own_units`, or if the cells have deviations, each column has its own. Throws
// std::invalid_argument for infinite cells, or if no cell is observed.
Profile profile_of(Executor& executor, bool own_units, int threads);

// The same as profile_of, from an earlier result of it.
Profile with_units(Executor& executor, const Profile& earlier, bool own_units);

// Only the counts and sums, in units that are given. Wholly missing rows are allowed.
Profile profile_in_units(Executor& executor, const Matrix& units,
                         const Matrix& deviation_units = {});

// Throws std::invalid_argument if a cell is too large to be a count.
void require_countable(const Profile& data);

}  // namespace bayesmf::detail
