// Filling the missing values of a table, with intervals and draws. The table must be dense, with
// NaN where a value is missing. Bad input throws std::invalid_argument. Results are the same for
// any number of threads. Except in a time series, a row's result depends on that row and the model
// alone.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "bayesmf/matrix.hpp"
#include "bayesmf/options.hpp"
#include "bayesmf/posterior.hpp"

namespace bayesmf {

struct ImputerOptions {
  int threads = 0;  // 0: default_threads()
  std::uint32_t seed = 0;
  DetectionLimits detection_limits = {};
  Missingness missingness = Missingness::random;
  // The columns whose numbers only name levels. They are filled with one of those numbers.
  std::vector<Index> categorical = {};
  // Whether the rows are consecutive equal steps in time.
  bool time_series = false;
  // The lengths of a time series' cycles, in rows. If not given, they are found from the data.
  std::optional<std::vector<Index>> periods = {};
};

// The parts of a fitted imputer are described in docs/model-file.md. They are not meant to be set
// by callers. In them a category is replaced by an indicator column for each level but its first.
namespace imputer_parts {

struct Category {
  Index column = 0;            // of the table
  std::vector<double> levels;  // in increasing order
};

// Each has one number for each column. A value in working units is (x - center) / unit.
struct Columns {
  std::vector<double> center, unit;
  std::vector<double> floor, ceiling;  // no fill lies beyond these, in the data's units
  std::vector<double> two_valued;      // 1 if every value is the floor or the ceiling
  std::vector<double> whole;           // 1 if every value is an integer
  // The rest are in working units.
  std::vector<double> deviation;
  std::vector<double> spread;  // the root mean square of the non-zero distances from the median
  // The logarithmic view of z is (log(log_sign z - log_origin) - log_center) / log_unit, or
  // z / log_unit where log_sign is 0. Where the logarithm would exceed log_limit, which few
  // training values do, it goes on along its tangent.
  std::vector<double> log_sign, log_origin, log_center, log_unit, log_limit;
};

// A mixture of multivariate Student t distributions, with a row for each component.
struct LocalMixture {
  double degrees_of_freedom = 0.0;
  Matrix weights;      // components x 1: their numbers of training rows
  Matrix means;        // components x columns
  Matrix covariances;  // the lower triangle, row by row
};

// The models of some columns in one view: as they are, or in logarithms.
struct Ensemble {
  LocalMixture global;  // of one component
  std::vector<LocalMixture> local;
};

// A vector autoregression. `coefficients` turns a row of regressors into the next row's errors.
struct Dynamics {
  Matrix coefficients;  // columns x regressors, which cpp/src/impute/series.cpp lists
  Matrix precision;     // of those errors
};

// Related columns that are modelled together.
struct ColumnGroup {
  std::vector<Index> columns;
  Ensemble plain, logarithmic;
  std::optional<Dynamics> dynamics = {};
};

// Training rows in the logarithmic view, with their missing values filled.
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

// How the predictors are combined, and how well that did on held-out cells.
struct Blend {
  // A row for each column, with the shares of the linear fit, the global model, the plain and the
  // logarithmic mixtures, near duplicates, and kriging among neighbours.
  Matrix weights;
  // The odds of the autoregression's share against theirs, where both are equally sure.
  double time_odds = 1.0;
  // A level's chance is in proportion to the product of two others, raised to these powers: its
  // filled indicator, and the softmax regression's chance.
  double indicator_power = 0.5, softmax_power = 0.5;
  Calibration calibration;
  // For each column of the table, the root mean square error, or for a category the share that was
  // wrong. NaN if no cell could be held out.
  std::vector<double> held_out_error;
};

}  // namespace imputer_parts

struct Imputer : imputer_parts::Blend {
  // For each column of the table: its observed cells, and the held-out error of its mean or its
  // most common level.
  std::vector<Index> n_observed;
  std::vector<double> held_out_error_of_mean;
  std::vector<imputer_parts::Category> categories;  // in the order of their columns
  std::vector<Index> periods;                       // of a time series

  // The rows that were learned from, which are a sample of a long table, and their cells by column.
  Index n_rows_learned = 0;
  std::vector<Index> n_learned;
  imputer_parts::Columns columns;
  std::optional<Posterior> linear;  // absent if it has no weight
  std::vector<imputer_parts::ColumnGroup> groups;
  Matrix softmax;  // all categories' levels x (columns + 1)
  imputer_parts::Donors donors;
  std::optional<imputer_parts::Blend> blend_without_donors;  // present if there are donors
  DetectionLimits detection_limits;
  MissingCurve missing_curve;
};

// Of `sides` only `censored` may be given, and of `callbacks` only `poll` is called. Below, a
// censored cell counts as missing, with a value that lies beyond its limit.
Imputer fit(const MatrixView& X, const ImputerOptions& options, const Callbacks& callbacks = {});
Imputer fit(const MatrixView& X, const SideData& sides, const ImputerOptions& options,
            const Callbacks& callbacks = {});

// The imputer without its training rows. It uses the other predictors, with weights and intervals
// that were fitted for them alone.
Imputer without_data(Imputer model);

// X with its missing values filled. A column that was wholly missing in the fit is filled with 0.
// A level that the fit did not see is returned as it is, and tells nothing about its row.
Matrix impute(const Imputer& model, const MatrixView& X, const SideData& sides = {},
              int threads = 0, const Callbacks& callbacks = {});

// Where each missing value lies with probability `level`. Both ends of an observed cell are that
// cell, and both ends of any cell of a category are NaN.
Interval predict_interval(const Imputer& model, const MatrixView& X, double level = 0.95,
                          const SideData& sides = {}, int threads = 0,
                          const Callbacks& callbacks = {});

// For each row, the chance of each level of the category in this column of X.
Matrix level_probabilities(const Imputer& model, const MatrixView& X, Index column,
                           const SideData& sides = {}, int threads = 0,
                           const Callbacks& callbacks = {});

// Completed copies of X for multiple imputation, one below another. Rows that are identical get
// different draws, by their order in X.
Matrix sample(const Imputer& model, const MatrixView& X, Index n_draws, std::uint32_t seed = 0,
              const SideData& sides = {}, int threads = 0, const Callbacks& callbacks = {});

}  // namespace bayesmf
