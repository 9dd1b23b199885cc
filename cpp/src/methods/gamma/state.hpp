// A fit to counts at one moment, and the two things that can be done to it: a step and a look.
#pragma once

#include "bayesmf/counts.hpp"
#include "model/profile.hpp"

namespace bayesmf {
BAYESMF_DERIVED_RECORD(CountOptions, CommonOptions, s.known_components, s.dispersion)
}

namespace bayesmf::detail {

// What does not change during a fit.
struct CountProblem {
  Executor* executor = nullptr;
  CountOptions options;
  int threads = 1;
  Profile data;
  double total = 0.0;  // of all counts
  bool single_precision = false;
  CountModel model;  // the parts that come from the data alone
  Matrix known;      // columns x known components, each scaled to sum to 1

  // The cells from which the dispersion is learned. Their rows are places in `sampled_rows`.
  std::vector<Index> sampled_rows;
  Matrix sample;

  Index n_known() const { return known.columns(); }
};

// Throws std::invalid_argument for data that are not counts.
CountProblem count_problem(Executor& executor, const CountOptions& options);

// Gamma priors, one for each component, of a score over its row's depth or of a loading over its
// column's share.
struct GammaPriors {
  Matrix shape, mean;  // 1 x components
};
BAYESMF_RECORD(GammaPriors, s.shape, s.mean)

// Nothing that it points to is ever changed, so a copy is a branch.
struct CountState {
  Handle rows;
  Matrix row_map;  // still to be applied to the scores, unless it is 0 x 0
  Factor columns;  // without variances while they are point estimates
  Matrix plain;    // their means before momentum
  GammaPriors row_priors, column_priors;
  double dispersion = 0.0;  // by which the cells are weighed
  Matrix cellwise;          // as in CountModel, for that dispersion
  bool variational = false;

  Index rank() const { return columns.mean.columns(); }
};
BAYESMF_RECORD(CountState, s.rows, s.row_map, s.columns, s.plain, s.row_priors, s.column_priors,
               s.dispersion, s.cellwise, s.variational)

void set_dispersion(const CountProblem& problem, CountState& state, double dispersion);

// The model as the rows see it, with the columns' variances if they have any.
CountModel model_of(const CountProblem& problem, const CountState& state,
                    Matrix* column_sums = nullptr);

struct CountStep {
  double bound = 0.0;  // of the state that the step began from, less the saturated likelihood
  CountState next;
};
CountStep step(const CountProblem& problem, const CountState& state, double momentum);

struct Inspection {
  double loss = 0.0;        // half the deviance, in which far cells count for less
  double parameters = 0.0;  // the effective number
  Matrix score_totals, row_gram;
  // With calibrated variances:
  Handle rows;
  Factor sampled_rows, columns;
};
Inspection inspect(const CountProblem& problem, const CountState& state);

// 1 x components: how many counts each explains.
Matrix counts_of(const CountState& state, const Inspection& found);

// The log likelihood of the model that fits every cell exactly.
double saturated_likelihood(const CountProblem& problem, double dispersion);

}  // namespace bayesmf::detail
