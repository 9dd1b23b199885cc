// The blend's account of the holes of new rows, from which fills, intervals and draws are made.
#pragma once

#include <functional>

#include "data/observations.hpp"
#include "impute/calibration.hpp"
#include "impute/jobs.hpp"

namespace bayesmf::detail::imputer {

// A run of rows of the caller's table.
struct Fills {
  const Imputer& model;
  Index first_row;
  Cells cells;     // as they came
  Cells screened;  // without the wild ones
  Forecast blend;
  Matrix linear;  // that predictor's means, if the model has it

  bool is_empty(Index row) const;
  // A hole's value in the data's units, inside its column's limits and its own bound, that lies
  // `error` away from the blend's mean, in working units.
  double value(Index cell, double error) const;
  // The same for a hole with a hard bound, or of a two-valued column, where errors are far from
  // symmetric: its quantile at this many deviations of a Gaussian.
  bool is_skewed(Index cell) const;
  double skewed_value(Index cell, double deviations) const;
};

// Checks the model and the table.
void check(const Imputer& model, const MatrixView& X, const SideData& sides);

// Calls `use` for runs of rows that cover X, on several threads at once.
void for_each_run(const Imputer& model, const Observations& X, const Workers& workers,
                  const std::function<void(const Fills&)>& use);

}  // namespace bayesmf::detail::imputer
