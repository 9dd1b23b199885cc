// What a pass over counts carries, and what it finds. See docs/counts.md for the model.
#pragma once

#include "support/public_fields.hpp"

namespace bayesmf::detail {

struct CountPass {
  CountModel model;
  bool variational = true;  // or else the scores are point estimates, as they are in the start
  double momentum = 0.0;    // the share of its last step that a score takes again
};
BAYESMF_RECORD(CountPass, s.model, s.variational, s.momentum)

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

// The entries of a survey's totals.
namespace count_total {
enum : Index { fractional, negative, squared_depth, saturated, size };
}

// Below, w is a cell's weight, and p is the share of its count that a component explains.
struct CountSums {
  Matrix totals;      // of a survey
  double loss = 0.0;  // half the deviance, at the posteriors that the pass began from
  Matrix before;      // the Gamma sums of those
  Matrix after;       // 1 x components: the sum of E[u] / depth of the new ones
  // Columns x components. A sweep sums w x p, an inspection w x p^2, and a survey x in one column.
  Matrix column_counts;
  Matrix column_exposure;  // columns x components: the sum of w E[u]
  Matrix score_totals;     // 1 x components, of an inspection: the sum of E[u]
  Matrix gram;             // of an inspection: the sum of u u' over the variance of the row
  double parameters = 0;   // of an inspection: how many scores the data determine, in effect
};
BAYESMF_RECORD(CountSums, s.totals, s.loss, s.before, s.after, s.column_counts, s.column_exposure,
               s.score_totals, s.gram, s.parameters)

void add(CountSums& total, const CountSums& more);

}  // namespace bayesmf::detail
