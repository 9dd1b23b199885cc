// The likelihood as a pass needs it: how a cell and the fit's moments there give a weight, a shift
// and a term of the ELBO. Its form is looked at once for a tile, never for a cell.
#pragma once

#include <optional>

#include "likelihoods/cells.hpp"
#include "support/public_fields.hpp"

namespace bayesmf::detail {

enum class Weighting {
  uniform,   // Gaussian noise and no missing values: all rows share one Gram matrix
  masked,    // Gaussian noise with missing values or known deviations: constant weights
  cellwise,  // from the noise's terms
};
inline auto names(Weighting) { return std::array{"uniform", "masked", "cellwise"}; }

struct CellModel {
  Matrix gains;                   // 1 x columns, or empty: multiplies the cells into working units
  bool single_precision = false;  // of the work on cells
  Weighting weighting = Weighting::cellwise;
  Matrix terms;
  double floor = 0.0;    // added to every cell's variance
  Matrix column_floors;  // 1 x columns, or empty: and this too, before the rows' weights
  std::optional<OutlierGrid> grid;
  Matrix deviation_units;  // 1 x columns, if the cells have deviations: that of a cell of weight 1
  // These two stabilise the first iterations. Without the first it would fit only the few most
  // precise cells, and without the second a column of censored cells could drift ever further
  // beyond its limit.
  double least_deviation = 0.0;  // in those units
  bool limits_are_exact = false;
  double missing_at_random = 0.0;  // the chance of that, for a cell under a soft limit

  // What becomes of the cells that the screen has left out. At 0 they count for nothing, and at
  // infinity they count in full. At 1 they pull the fit toward them: see passes/left_out.hpp.
  double pull = 0.0;

  void temper() { least_deviation = 1.0, limits_are_exact = true; }
  bool uniform() const { return weighting == Weighting::uniform; }
  bool cellwise() const { return weighting == Weighting::cellwise; }
  // A factor common to all cells' weights, which the passes leave out.
  double precision() const { return cellwise() ? 1.0 : 2 * terms(0, term::quadratic); }

  // Unless cellwise, only the values and the weights are touched.
  template <class T>
  void weigh(const Tile<T>& cells, CellSums& sums) const {
    if (cellwise()) return weigh_cells(terms, floor, cells, sums);
    if (!uniform()) mask_cells(cells.size, cells.values, cells.weights);
  }
};
BAYESMF_RECORD(CellModel, s.gains, s.single_precision, s.weighting, s.terms, s.floor,
               s.column_floors, s.grid, s.deviation_units, s.least_deviation, s.limits_are_exact,
               s.missing_at_random, s.pull)

// A variance that is added to every cell's and shrinks step by step, so that a narrow peak of the
// noise cannot take hold of the first cells that happen to fit.
struct Annealing {
  double variance = 0.0;
  double rate = 0.0;  // of the deviation

  void cool() { variance *= rate * rate; }
};
BAYESMF_RECORD(Annealing, s.variance, s.rate)

}  // namespace bayesmf::detail
