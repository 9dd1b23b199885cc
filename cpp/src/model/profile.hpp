// What is learned of the data before any model: its units, its holes and its ties.
#pragma once

#include <optional>
#include <vector>

#include "passes/executor.hpp"
#include "support/random.hpp"

namespace bayesmf::detail {

// Priors have units, so the engine works on the cells divided by a robust scale. Everything here is
// in those working units, but for `units`, `common_unit`, `score_unit`, `resolution` and
// `tied_value`.
struct Profile {
  Shape shape;
  DataSummary summary;
  double observed = 0.0, nonzero = 0.0;  // counts of cells
  Matrix units, gains;       // 1 x columns: a working unit in the data's units, and its inverse
  double common_unit = 1.0;  // that of all columns together
  double score_unit = 1.0;   // the scores' share of a unit; the components have the rest
  Matrix counts, energy, medians;  // 1 x columns: of observed cells; energy is the sum of squares
  Matrix checksum;                 // 1 x columns, which tells this matrix from others
  Matrix censored;                 // 1 x columns: how many of the observed cells are
  Matrix nonzero_counts;           // 1 x columns

  std::vector<bool> constant;     // for each column, to within rounding
  bool single_precision = false;  // whether float arithmetic is enough for the cells
  bool coarse = false;  // they have few digits, as the pixels of an image do, whatever their type
  double resolution = 0.0;              // the spacing of the values, if they lie on a lattice
  double variance_floor = 0.0;          // below which residuals are rounding
  double least_variance = 0.0;          // of rounding, if the values lie on a lattice
  std::optional<double> tied_value;     // a cap or a zero that many cells share
  Index peak_row = 0, peak_column = 0;  // of the cell that is largest in size
  double peak = 0.0;                    // its size

  // If the cells have deviations, `energy` is weighted, and these are 1 x columns in the data's
  // units:
  Matrix deviation_units;     // that of a cell of weight 1
  Matrix typical_deviations;  // the geometric mean
  FactorSums covariates;      // in the data's units

  bool has_sides() const { return !deviation_units.empty() || summary.n_censored > 0; }
  // Whether all cells weigh the same under Gaussian noise.
  bool complete() const { return summary.n_missing == 0 && !has_sides(); }
  Index n_covariates() const { return covariates.first.size(); }
  // 1 x covariates: the inverses of their root mean squares.
  Matrix covariate_gains() const;
  double rounding() const { return single_precision ? 2e-7 : 1e-15; }
  // What turns a bound in working units into one in the data's.
  double log_jacobian() const;
};

// With `own_units`, or if the cells have deviations, each column has its own. Throws
// std::invalid_argument for infinite cells, or if no cell is observed.
Profile profile_of(Executor& executor, bool own_units, int threads);

// Only the counts and sums, in units that are given. Wholly missing rows are allowed.
Profile profile_in_units(Executor& executor, const Matrix& units,
                         const Matrix& deviation_units = {});

// Throws std::invalid_argument unless these sums, from a checkpoint, are those of `data`.
void require_same_data(const Profile& data, const Matrix& counts, const Matrix& checksum,
                       const Matrix& energy);

// Throws std::invalid_argument if a cell is too large to be a count.
void require_countable(const Profile& data);

// `count` of the numbers below n, in increasing order, one from each of `count` equal strata.
std::vector<Index> stratified(Index n, Index count, Random& random);

// Puts `wanted` among the sorted `chosen`, instead of a neighbour, and returns its place.
Index include(std::vector<Index>& chosen, Index wanted);

}  // namespace bayesmf::detail
