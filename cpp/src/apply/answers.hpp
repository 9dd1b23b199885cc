// What a stored model says of rows, with its columns held still. The answers depend on its
// likelihood, which the public functions look at once, after they have checked their arguments.
#pragma once

#include "bayesmf/fit.hpp"
#include "data/observations.hpp"

namespace bayesmf::detail {

struct Answers {
  Scores (*scores)(const Posterior& model, const Observations& X, int threads,
                   const Callbacks& callbacks);
  RowBound (*bound)(const Posterior& model, const Observations& X, int threads,
                    const Callbacks& callbacks);
  // X may be empty.
  Interval (*interval)(const Posterior& model, const Factor& scores, const Observations& X,
                       double level, int threads);
  // In the shape of X, or with `stored_only` as in stored_outlier_probability.
  Matrix (*outliers)(const Posterior& model, const Factor& scores, const Observations& X,
                     bool stored_only, int threads);
};

extern const Answers kCountAnswers;

// Those for measurements, each in a file of its own.
Scores measured_scores(const Posterior&, const Observations&, int, const Callbacks&);
RowBound measured_bound(const Posterior&, const Observations&, int, const Callbacks&);
Interval measured_interval(const Posterior&, const Factor&, const Observations&, double, int);
Matrix measured_outliers(const Posterior&, const Factor&, const Observations&, bool, int);

// What multiplies the noise of measurements at a cell. Without a deviation of its own, a cell gets
// its column's typical one.
double noise_scale(const Posterior& model, const Factor& scores, const Observations& cells,
                   Index row, Index column);

// Rows whose scores are known, checked against the model and censored as its training rows were.
Observations scored_rows(const Posterior& model, const Factor& scores, const MatrixView& X,
                         const SideData& sides);

// `outlier_probability` at the cells that X stores and that are not NaN, in row-major order, as a
// 1 x n matrix. Under an outlier grid a cell depends on its neighbours, so that costs all cells.
Matrix stored_outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                                  const SideData& sides, int threads);

}  // namespace bayesmf::detail
