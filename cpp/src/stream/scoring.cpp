#include "stream/scoring.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {

Scored score_rows(State state, const MatrixView& rows, int threads,
                  const std::function<void()>& poll) {
  const double gain = state.likelihood.columns.gains[0];
  LocalExecutor executor(rows, threads, poll);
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

  state.likelihood.weighting = scored.evidence.cells == 1.0 * shape.rows * shape.columns
                                   ? Weighting::uniform
                                   : Weighting::masked;
  Sweep sweep = sweep_from(state, {200, 1e-2}, shape.single_precision, threads);
  sweep.rows.start.mean = Matrix(1, state.rank);
  sweep.report_row_fits = true;
  const SweepSums found = executor.run(sweep);
  scored.evidence.scores = found.row_sums;
  scored.evidence.rhs = found.column_rhs;
  scored.evidence.gram =
      sweep.cells.uniform() ? pack_symmetric(found.row_sums.second()) : found.column_gram;
  for (Index i = 0; i < shape.rows; ++i)
    scored.errors.push_back(scored.energies[i] + found.row_fits(i, 0) - 2 * found.row_fits(i, 1));
  scored.bound = scored.evidence.cells * (sweep.cells.terms(0, term::constant) + std::log(gain)) -
                 sweep.cells.precision() * std::max(scored.error(), 0.0) / 2 +
                 found.row_sums.entropy - found.row_sums.penalty +
                 log_normalizer(sweep.prior, shape.rows);
  return scored;
}

}  // namespace bayesmf::detail
