// Filling the holes of a numeric table, with intervals and draws. The table must be dense, with NaN
// for its holes. Bad input throws std::invalid_argument. A row's result depends on that row and the
// model alone, and is the same for any number of threads.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bayesmf/matrix.hpp"
#include "bayesmf/options.hpp"
#include "bayesmf/posterior.hpp"

namespace bayesmf {

struct ImputerOptions {
  int threads = 0;  // 0: OpenMP's default
  std::uint32_t seed = 0;
  DetectionLimits detection_limits = {};
  Missingness missingness = Missingness::random;
};

// The parts of a fitted imputer are described in docs/model-file.md. They are not meant to be read
// or set by callers.
namespace imputer_parts {

// Each has one number for each column. A value in working units is (x - center) / unit.
struct Columns {
  std::vector<double> center, unit;
  std::vector<double> floor, ceiling;  // no fill lies beyond these, in the data's units
  std::vector<double> two_valued;      // 1 if every value is the floor or the ceiling
  std::vector<double> whole;           // 1 if every value is an integer
  // The rest are in working units.
  std::vector<double> deviation;
  std::vector<double> lowest, highest;  // of the training cells
  std::vector<double> fence;            // a cell further than this from 0 is ignored
  // The logarithmic view of z is (log(log_sign z - log_origin) - log_center) / log_unit, or
  // z / log_unit where log_sign is 0.
  std::vector<double> log_sign, log_origin, log_center, log_unit;
};

// A mixture of multivariate Student t distributions, with a row for each component.
struct LocalMixture {
  double degrees_of_freedom = 0.0;
  Matrix weights;      // components x 1
  Matrix means;        // components x columns
  Matrix covariances;  // the lower triangle, row by row
};

// The models of some columns in one view: as they are, or in logarithms.
struct Ensemble {
  LocalMixture global;  // of one component
  std::vector<LocalMixture> local;
};

// Related columns that are modelled together.
struct ColumnGroup {
  std::vector<Index> columns;
  Ensemble plain, logarithmic;
};

// Training rows in the logarithmic view, with their holes filled.
struct Donors {
  Matrix values;
  Matrix observed;  // 1 or 0
};

// From the predictors' own deviations to calibrated ones.
struct Calibration {
  std::vector<double> column_factors;
  double exponent = 1.0;
  std::vector<double> error_quantiles;  // of held-out errors over their calibrated deviations
  double error_deviation = 1.0;         // of the same
};

}  // namespace imputer_parts

struct Imputer {
  // For each column: its observed cells, and the root mean square error on held-out cells of the
  // imputer and of the column's mean. An error is NaN if no cell could be held out.
  std::vector<Index> n_observed;
  std::vector<double> held_out_error;
  std::vector<double> held_out_error_of_mean;
  // A row for each column, with the shares of the linear fit, the plain mixtures, the logarithmic
  // mixtures, near duplicates, and rough and smooth kriging among neighbours.
  Matrix weights;

  // The rows that were learned from, which are a sample of a long table, and their cells by column.
  Index n_rows_learned = 0;
  std::vector<Index> n_learned;
  imputer_parts::Columns columns;
  std::optional<Posterior> linear;  // absent if it has no weight
  std::vector<imputer_parts::ColumnGroup> groups;
  imputer_parts::Donors donors;
  imputer_parts::Calibration calibration;
  DetectionLimits detection_limits;
  MissingCurve missing_curve;
};

// Of `sides` only `censored` may be given, and of `callbacks` only `poll` is called. Below, a
// censored cell counts as a hole, whose value lies beyond its limit.
Imputer fit(const MatrixView& X, const ImputerOptions& options, const Callbacks& callbacks = {});
Imputer fit(const MatrixView& X, const SideData& sides, const ImputerOptions& options,
            const Callbacks& callbacks = {});

// X with its holes filled. A column that was wholly missing in the fit is filled with 0.
Matrix impute(const Imputer& model, const MatrixView& X, const SideData& sides = {},
              int threads = 0, const Callbacks& callbacks = {});

// Where each hole's value lies with probability `level`. Both ends of an observed cell are that
// cell.
Interval predict_interval(const Imputer& model, const MatrixView& X, double level = 0.95,
                          const SideData& sides = {}, int threads = 0,
                          const Callbacks& callbacks = {});

// Completed copies of X for multiple imputation, one below another. Rows that are identical get
// different draws, by their order in X.
Matrix sample(const Imputer& model, const MatrixView& X, Index n_draws, std::uint32_t seed = 0,
              const SideData& sides = {}, int threads = 0, const Callbacks& callbacks = {});

}  // namespace bayesmf
