// What a stored model says of rows, with its columns held still. The answers depend on its
// likelihood, which the public functions look at once, after they have checked their arguments.
#pragma once

#include <any>

#include "bayesmf/fit.hpp"
#include "data/observations.hpp"

namespace bayesmf::detail {

// What is said of one cell. Both are NaN for a missing one.
struct CellVerdicts {
  Matrix probability;  // of being an outlier
  Matrix residual;     // standardized
};

struct Answers {
  // `cache` may keep what is derived from the model: see support/cache.hpp.
  Scores (*scores)(const Posterior& model, const Observations& X, int threads,
                   const Callbacks& callbacks, std::any* cache);
  // Rows x 2: each row's log density, and its number of observed cells. With `screened`, a wild
  // cell counts as if it lay at its limit.
  Matrix (*densities)(const Posterior& model, const Observations& X, bool screened, int threads,
                      const Callbacks& callbacks);
  // X may be empty.
  Interval (*interval)(const Posterior& model, const Factor& scores, const Observations& X,
                       double level, int threads);
  // In the shape of X, or with `stored_only` as in stored_verdicts.
  CellVerdicts (*verdicts)(const Posterior& model, const Factor& scores, const Observations& X,
                           bool stored_only, int threads);
  // The table of MeasureRows.
  Matrix (*distances)(const Posterior& model, const Factor& scores, const Observations& X,
                      int threads);
};

extern const Answers kCountAnswers;

// For counts, a row's covariates multiply a cell's mean, and its deviation unless that is null.
void multiply_by_levels(const Posterior& model, const Factor& scores, Index row, Index column,
                        double& mean, double* deviation);

// Those for measurements.
Scores measured_scores(const Posterior&, const Observations&, int, const Callbacks&, std::any*);
Matrix measured_densities(const Posterior&, const Observations&, bool, int, const Callbacks&);
Interval measured_interval(const Posterior&, const Factor&, const Observations&, double, int);
CellVerdicts measured_verdicts(const Posterior&, const Factor&, const Observations&, bool, int);
Matrix measured_distances(const Posterior&, const Factor&, const Observations&, int);

// For every cell of these rows: the low-rank part, and the two parts of its variance as in Moments.
struct CellMoments {
  Matrix mean, of_row, of_column;
};
CellMoments cell_moments(const Posterior& model, const Factor& scores, int threads);

// What multiplies the noise of measurements at a cell. Without a deviation of its own, a cell gets
// its column's typical one.
double noise_scale(const Posterior& model, const Factor& scores, const Observations& cells,
                   Index row, Index column);

// Rows whose scores are known, checked against the model and censored as its training rows were.
Observations scored_rows(const Posterior& model, const Factor& scores, const MatrixView& X,
                         const SideData& sides);

// At the cells that X stores and that are not NaN, in row-major order, as 1 x n matrices. Under an
// outlier grid a cell depends on its neighbours, so that costs all cells.
CellVerdicts stored_verdicts(const Posterior& model, const Factor& scores, const MatrixView& X,
                             const SideData& sides, int threads);

}  // namespace bayesmf::detail
