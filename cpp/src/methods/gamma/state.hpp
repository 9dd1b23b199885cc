// A fit to counts at one moment, and the two passes that it can make: a sweep and an inspection.
#pragma once

#include "methods/gamma/problem.hpp"

namespace bayesmf::detail {

// Gamma priors, one for each component, of a score over its row's depth or of a loading over its
// column's share.
struct GammaPriors {
  Matrix shape, mean;  // 1 x components
  Matrix most_shape;   // that a posterior's prior may have
};
BAYESMF_RECORD(GammaPriors, s.shape, s.mean, s.most_shape)

// Power sums have a column for each vector x, and rows for the sums of x, x^2 and x^4. The vector
// spans (sum x)^2 / sum x^2 entries, and for its squares that counts its peaks.
inline double span_of(const Matrix& sums, Index k) { return sums(0, k) * sums(0, k) / sums(1, k); }
inline double peaks_of(const Matrix& sums, Index k) { return sums(1, k) * sums(1, k) / sums(2, k); }

// The d in variance = m + d m^2.
struct Dispersions {
  double typical = 0.0;
  Matrix columns;   // 1 x columns
  Matrix cellwise;  // as in CountModel, for weighing cells by these
};
BAYESMF_RECORD(Dispersions, s.typical, s.columns, s.cellwise)

// What is known of point estimates once they have settled.
struct Assessment {
  Dispersions dispersions;
  Matrix score_totals, row_gram;  // as in CountSums
};
BAYESMF_RECORD(Assessment, s.dispersions, s.score_totals, s.row_gram)

// Nothing that it points to is ever changed, so a copy is a branch.
struct CountState {
  Handle rows;
  Matrix row_map;  // still to be applied to the scores, unless it is 0 x 0
  Factor columns;  // without variances while they are point estimates
  Matrix plain;    // their means before momentum
  Matrix effects;  // levels of the covariates x columns: the logarithms of their factors
  GammaPriors row_priors, column_priors;
  double n_wild = 0.0;  // counts that are left out
  Dispersions weights;  // by which the cells are weighed
  bool variational = false;
  double saturated = 0.0;  // the likelihood of an exact fit, once the fit is variational

  std::vector<double> bounds;  // after each step since the rank or the noise last changed
  Index streak = 0;            // how many of the latest raised the bound
  Index width = 0;             // the learned components that the search began with
  Index restarts = 0;          // of the search, after wild counts had taken components
  Index rounds = 0;            // of assessment at this rank
  std::optional<Assessment> assessment;

  Index rank() const { return columns.mean.columns(); }
};
BAYESMF_RECORD(CountState, s.rows, s.row_map, s.columns, s.plain, s.effects, s.row_priors,
               s.column_priors, s.n_wild, s.weights, s.variational, s.saturated, s.bounds, s.streak,
               s.width, s.restarts, s.rounds, s.assessment)

// The fit as the rows see it, with the columns' variances if they have any.
CountColumnsFit fit_of(const CountProblem& problem, const CountState& state,
                       Matrix* column_sums = nullptr);

struct Swept {
  double bound = 0.0;  // of the state that the sweep began from
  CountState next;
};
// Updates the rows, and then the columns, the covariates' effects and the priors.
Swept swept(const CountProblem& problem, const CountState& state);

struct Inspection {
  double loss = 0.0;        // half the deviance, in which far cells count for less
  double parameters = 0.0;  // the effective number
  Matrix score_totals, row_gram;
  // With calibrated variances:
  Handle rows;
  Factor columns;
};
// Of the state's means, with the cells weighed by `weights`. For the result, the scores are
// followed by their covariates.
Inspection inspect(const CountProblem& problem, CountState state, const Dispersions& weights,
                   bool for_result = false);

// Gives the state a new list of wild counts, which are judged under these dispersions and the
// loadings' variances.
void screen(const CountProblem& problem, CountState& state, const Dispersions& noise,
            const Matrix& variances);

// 1 x components: how many counts each explains.
Matrix counts_of(const CountState& state, const Matrix& score_totals);

// levels x columns: the deviations of the covariates' effects.
Matrix effect_deviations(const CountProblem& problem, const CountState& state);

}  // namespace bayesmf::detail
