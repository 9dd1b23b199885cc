// The blend's account of the missing values of new rows, from which fills, intervals and draws are
// made.
#pragma once

#include "data/observations.hpp"
#include "impute/calibration.hpp"
#include "impute/screening.hpp"
#include "impute/series.hpp"

namespace bayesmf::detail::imputer {

// Some rows, in the imputer's own columns.
struct Fills {
  const Imputer& model;
  Cells cells;     // as they came
  Cells screened;  // without the wild ones
  Forecasts forecasts;

  Moment moment(Index cell) const;
  // The unit of the calibrated errors of a cell that has this moment, in working units.
  double unit(Index cell, Moment moment) const;
  // A value in working units as one in the data's, inside its column's limits and its own bound.
  double value(Index cell, double z) const;
  // A cell with a hard bound, or of a two-valued column, has errors that are far from symmetric.
  // This is its quantile at so many deviations of a Gaussian.
  bool is_skewed(Index cell) const;
  double skewed_value(Index cell, double deviations) const;
  // Of the levels of the category whose first indicator is this cell.
  std::vector<double> chances(Index cell, Index n_levels) const;
};

// A model that is ready for one table. It checks them both.
class Filler {
 public:
  Filler(const Imputer& model, const MatrixView& X, const SideData& sides, int threads,
         const Callbacks& callbacks);

  // Calls `use` for runs of rows that cover the table, on several threads at once.
  void for_each_run(const std::function<void(Range, const Fills&)>& use) const;
  // Copies these rows of the table, and calls visit(place in the copy, column, cell of `fills`) for
  // each cell that is to be filled.
  void fill(Range rows, const Fills& fills, double* out,
            const std::function<void(double&, Index, Index)>& visit) const;

  const Imputer& model;
  const Observations table;
  const Workers workers;
  const Layout layout;
  const Screen screen;
  const Predictors predictors;
  std::optional<SeriesPosterior> series;
};

}  // namespace bayesmf::detail::imputer
