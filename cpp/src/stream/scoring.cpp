#include "stream/scoring.hpp"

#include <algorithm>
#include <cmath>

#include "model/priors/prior.hpp"
#include "model/step.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {

Scored score_rows(const Problem& problem, State state, const MatrixView& rows,
                  const std::function<void()>& poll) {
  const double gain = problem.data.gains[0];
  LocalExecutor executor(rows, problem.threads, poll);
  const Shape shape = executor.shape();
  Scored scored{{{}, {}, Matrix(1, shape.columns), {}, 1.0 * shape.rows}, {}, {}, {}};
  for (Index i = 0; i < shape.rows; ++i) {
    double energy = 0.0, stored = 0.0, observed = 0.0;
    const double rest = for_each_stored(rows, i, [&](Index j, double x) {
      const double squared = x == x ? square(x * gain) : 0.0;
      scored.evidence.energy[j] += squared;
      energy += squared, stored += 1, observed += x == x;
    });
    scored.energies.push_back(energy);
    scored.cells.push_back(observed + (rest == 0 ? shape.columns - stored : 0.0));
    scored.evidence.cells += scored.cells.back();
  }

  state.weighting = scored.evidence.cells == 1.0 * shape.rows * shape.columns ? Weighting::uniform
                                                                              : Weighting::masked;
  Pass pass = sweep_from(problem, state);
  pass.single_precision = shape.single_precision;
  pass.row_start.mean = Matrix(1, state.rank);
  pass.row_family.most_sweeps = 200;
  pass.row_family.least_gain = 1e-2;
  pass.row_family.least_share = 0.0;
  pass.report_row_fits = true;
  const Statistics found = executor.run(pass).statistics;
  scored.evidence.scores = found.rows;
  scored.evidence.rhs = found.column_rhs;
  scored.evidence.gram = state.uniform() ? pack_symmetric(found.rows.second()) : found.column_gram;
  for (Index i = 0; i < shape.rows; ++i)
    scored.errors.push_back(scored.energies[i] + found.row_fits(i, 0) - 2 * found.row_fits(i, 1));
  scored.bound =
      scored.evidence.cells * (pass.likelihood.terms(0, term::constant) + std::log(gain)) -
      pass.likelihood.precision() * std::max(scored.error(), 0.0) / 2 + found.rows.entropy -
      found.rows.penalty + log_prior_normalizer(pass.row_family, shape.rows);
  return scored;
}

}  // namespace bayesmf::detail
