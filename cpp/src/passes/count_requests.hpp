// The requests of a fit to counts, and their replies. See docs/counts.md for the model.
#pragma once

#include "passes/requests.hpp"

namespace bayesmf::detail {

struct CountTotals {
  Matrix columns;   // columns x 1: the sum of each
  Matrix negative;  // a list of cells, with the first negative one of each part of the matrix
  double n_negative = 0.0, n_fractional = 0.0;
  double squared_depth = 0.0;  // the sum over rows of their totals' squares
  double saturated = 0.0;      // the log likelihood of a model that fits every cell exactly
};
BAYESMF_RECORD(CountTotals, s.columns, s.negative, s.n_negative, s.n_fractional, s.squared_depth,
               s.saturated)

struct SurveyCounts {
  using Reply = CountTotals;
  std::optional<double> dispersion;  // for the saturated likelihood, if that is wanted
};
BAYESMF_RECORD(SurveyCounts, s.dispersion)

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
  // Of an inspection:
  Matrix score_totals;    // 1 x components: the sum of E[u]
  Matrix gram;            // the sum of u u' over the variance of the row
  double parameters = 0;  // how many scores the data determine, in effect
};
BAYESMF_RECORD(CountSums, s.loss, s.before, s.after, s.column_counts, s.column_exposure,
               s.score_totals, s.gram, s.parameters)

// Updates each row once. Without stored rows, it begins from the prior.
struct SweepCounts {
  using Reply = CountSums;
  RowSource rows;
  Matrix columns;  // the loadings' means
  CountModel model;
  bool single_precision = false;
  bool variational = true;  // or else the scores are point estimates, as they are in the start
  double momentum = 0.0;    // the share of its last step that a score takes again
};
BAYESMF_RECORD(SweepCounts, s.rows, s.columns, s.model, s.single_precision, s.variational,
               s.momentum)

// Leaves the rows' means as they are, and gives them calibrated variances.
struct InspectCounts : SweepCounts {};
template <class Visitor>
void fields(Visitor& visitor, InspectCounts& request) {
  fields(visitor, static_cast<SweepCounts&>(request));
}

void add(CountTotals& total, const CountTotals& later);
void add(CountSums& total, const CountSums& later);

}  // namespace bayesmf::detail
