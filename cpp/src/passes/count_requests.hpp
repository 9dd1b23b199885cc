// The requests of a fit to counts, and their replies. See docs/counts.md for the model.
#pragma once

#include <cmath>

#include "passes/requests.hpp"

namespace bayesmf::detail {

struct CountTotals {
  Matrix columns;   // columns x 1: the sum of each
  Matrix negative;  // a list of cells, with the first negative one of each part of the matrix
  double n_negative = 0.0, n_fractional = 0.0;
  // Of the rows' totals: how many are above 0, the sums of their logarithms and of their squares,
  // and the largest.
  double n_depths = 0.0, log_depth = 0.0, squared_depth = 0.0, largest_depth = 0.0;
  double saturated = 0.0;  // the log likelihood of a model that fits every cell exactly
};
BAYESMF_RECORD(CountTotals, s.columns, s.negative, s.n_negative, s.n_fractional, s.n_depths,
               s.log_depth, s.squared_depth, s.largest_depth, s.saturated)

struct SurveyCounts {
  using Reply = CountTotals;
  Matrix dispersions = {};     // 1 x columns, if the saturated likelihood is wanted
  double deepest = kInfinity;  // in the columns' sums, a deeper row is scaled down to this total
};
BAYESMF_RECORD(SurveyCounts, s.dispersions, s.deepest)

// The rows of a table of sums over the items of one side, which has a column for each component.
// They are all that a Gamma prior needs. `size` is a row's depth, or a column's share.
namespace gamma_sum {
enum : Index {
  ratio,      // of E[u] / size
  log_ratio,  // of E[log u] - log size
  entropy,    // of the posterior of log u
  size
};
}

// Below, w is a cell's weight, and p is the share of its count that a component explains.
struct CountSums {
  double loss = 0.0;       // half the deviance, at the posteriors that the pass began from
  Matrix before;           // the Gamma sums of those
  Matrix after;            // 1 x components: the sum of E[u] / depth of the new ones
  Matrix column_counts;    // columns x components. A sweep sums w x p, and an inspection w x p^2
  Matrix column_exposure;  // columns x components: the sum of w E[u]
  Matrix level_counts;     // levels of the covariates x columns: the sum of w x
  Matrix level_means;      // and of w m
  // Of an inspection:
  Matrix score_totals;    // 1 x components: the sum of E[u]
  Matrix gram;            // the sum of u u' over the variance of the row
  double parameters = 0;  // how many scores the data determine, in effect
};
BAYESMF_RECORD(CountSums, s.loss, s.before, s.after, s.column_counts, s.column_exposure,
               s.level_counts, s.level_means, s.score_totals, s.gram, s.parameters)

// A fit, but for its scores.
struct CountColumnsFit {
  Matrix columns;  // the loadings' means
  Matrix effects;  // levels of the covariates x columns: the logarithms of their factors
  CountModel model;
};
BAYESMF_RECORD(CountColumnsFit, s.columns, s.effects, s.model)

// Updates each row once. Without stored rows, it begins from the prior.
struct SweepCounts : CountColumnsFit {
  using Reply = CountSums;
  RowSource rows;
  bool single_precision = false;
  bool variational = true;  // or else the scores are point estimates, as they are in the start
  double momentum = 0.0;    // the share of its last step that a score takes again
};
BAYESMF_DERIVED_RECORD(SweepCounts, CountColumnsFit, s.rows, s.single_precision, s.variational,
                       s.momentum)

// Leaves the rows' means as they are, and gives them calibrated variances.
struct InspectCounts : SweepCounts {
  double most_loss = kInfinity;    // that one cell can add
  bool append_covariates = false;  // to the scores, as further coordinates
};
BAYESMF_DERIVED_RECORD(InspectCounts, SweepCounts, s.most_loss, s.append_covariates)

// The dispersions at which likelihoods are computed. The first stands for 0, and the others double
// from about 1e-7 to 128.
inline constexpr Index kDispersionGrid = 32;
inline double grid_dispersion(double place) { return place == 0 ? 1e-30 : std::exp2(place - 24); }

struct DispersionCurves {
  Matrix curves;  // columns x grid: the log likelihood, up to a constant
};
BAYESMF_RECORD(DispersionCurves, s.curves)

// Both factors: what the passes below compare the cells with.
struct CountComparison : CountColumnsFit {
  RowSource rows;
  Matrix variances;    // of the loadings
  double share = 1.0;  // of the rows, which are drawn at random
};
BAYESMF_DERIVED_RECORD(CountComparison, CountColumnsFit, s.rows, s.variances, s.share)

// The likelihood of each column's dispersion, under the rows that an inspection has left.
struct ProfileDispersions : CountComparison {
  using Reply = DispersionCurves;
  double deepest = kInfinity;  // a deeper row counts for less, in proportion
};
BAYESMF_DERIVED_RECORD(ProfileDispersions, CountComparison, s.deepest)

// Gives all rows a new list of left-out cells. A sweep sees each as its `left_out::fit`.
struct ScreenCounts : CountComparison {
  using Reply = ScreenSums;
  double limit = 0.0;  // as a normal quantile
};
BAYESMF_DERIVED_RECORD(ScreenCounts, CountComparison, s.limit)

// As MeasureRows does for measurements.
struct MeasureCounts : CountComparison {
  using Reply = Listed;
};
template <class Visitor>
void fields(Visitor& visitor, MeasureCounts& request) {
  fields(visitor, static_cast<CountComparison&>(request));
}

void add(CountTotals& total, const CountTotals& later);
void add(CountSums& total, const CountSums& later);
void add(DispersionCurves& total, const DispersionCurves& later);

}  // namespace bayesmf::detail
