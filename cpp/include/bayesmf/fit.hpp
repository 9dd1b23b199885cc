// Batch fits, and what can be asked of one. Bad input throws std::invalid_argument, and a fit that
// turns non-finite throws std::runtime_error.
#pragma once

#include <vector>

#include "bayesmf/matrix.hpp"
#include "bayesmf/options.hpp"
#include "bayesmf/posterior.hpp"

namespace bayesmf {

RobustPosterior fit(const MatrixView& X, const RobustOptions& options,
                    const Callbacks& callbacks = {});
NmfPosterior fit(const MatrixView& X, const NmfOptions& options, const Callbacks& callbacks = {});

// The scores of new rows, as robust to outliers and missing values as the fit.
Scores transform(const Posterior& model, const MatrixView& X, int threads = 0,
                 const Callbacks& callbacks = {});

// The rows' part of the lower bound, under the fitted components and noise.
RowBound row_bound(const Posterior& model, const MatrixView& X, int threads = 0,
                   const Callbacks& callbacks = {});

// Below, `scores` is model.scores or those of `transform`.

// The low-rank part.
Prediction predict(const Posterior& model, const Factor& scores, bool with_deviation = false,
                   int threads = 0);

// Chosen cells of the low-rank part, as 1 x n matrices.
Prediction predict_entries(const Posterior& model, const Factor& scores,
                           const std::vector<Index>& rows, const std::vector<Index>& columns);

// Where a new observation of each cell falls with probability `level`, noise included.
Interval predict_interval(const Posterior& model, const Factor& scores, double level = 0.95,
                          int threads = 0);

// For each cell, the probability that it is not part of the bulk of the noise; NaN where missing.
Matrix outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                           int threads = 0);

// Each cell's signed error when it is predicted from the rest of its row, in deviations of that
// error; for counts, the matching normal quantile. NaN where missing.
Matrix standardized_residuals(const Posterior& model, const Factor& scores, const MatrixView& X,
                              const SideData& sides = {}, int threads = 0);

// Rows x 1: each row's log predictive density, wild cells included. Lower is more unusual.
Matrix score_samples(const Posterior& model, const MatrixView& X, const SideData& sides = {},
                     int threads = 0, const Callbacks& callbacks = {});

SampleDiagnostics sample_diagnostics(const Posterior& model, const Factor& scores,
                                     const MatrixView& X, const SideData& sides = {},
                                     int threads = 0);

// Features x components: the calibrated deviations of the components. Those of non-negative ones
// include the rotations that fit as well.
Matrix component_deviations(const Posterior& model);

// The scores of a fit with NmfOptions::fractions, taken apart.
Fractions fractions_of(const Posterior& model, const Factor& scores);

// The calibrated deviations of the components' scores.
Matrix score_deviations(const Posterior& model, const Factor& scores);

// X with its missing cells filled, and its censored ones on the right side of their limits.
Matrix impute(const Posterior& model, const Factor& scores, const MatrixView& X,
              const SideData& sides = {}, int threads = 0);

// The same with side data. A model that was fitted with deviations or covariates needs them for new
// rows. An interval without them is for the column's typical deviation, and that of a censored cell
// is for its unseen value.
RobustPosterior fit(const MatrixView& X, const SideData& sides, const RobustOptions& options,
                    const Callbacks& callbacks = {});
NmfPosterior fit(const MatrixView& X, const SideData& sides, const NmfOptions& options,
                 const Callbacks& callbacks = {});
Scores transform(const Posterior& model, const MatrixView& X, const SideData& sides,
                 int threads = 0, const Callbacks& callbacks = {});
RowBound row_bound(const Posterior& model, const MatrixView& X, const SideData& sides,
                   int threads = 0, const Callbacks& callbacks = {});
Interval predict_interval(const Posterior& model, const Factor& scores, const MatrixView& X,
                          const SideData& sides, double level = 0.95, int threads = 0);
Matrix outlier_probability(const Posterior& model, const Factor& scores, const MatrixView& X,
                           const SideData& sides, int threads = 0);

}  // namespace bayesmf
