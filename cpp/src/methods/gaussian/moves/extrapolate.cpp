// Factors that cannot be rotated freely creep, so push the columns further along their last step.
// The push grows while it succeeds.
#include <algorithm>
#include <utility>

#include "methods/gaussian/moves/moves.hpp"

namespace bayesmf::detail {

std::optional<State> Extrapolate::propose(const Problem&, const State& old, const Occasion&) {
  if (old.symmetry() == Symmetry::rotation || old.column_prior->holds_means() ||
      old.likelihood.cellwise())
    return std::nullopt;
  const Matrix columns = old.columns.mean, before = std::exchange(last_columns, columns);
  if (before.empty() || before.columns() != columns.columns()) return std::nullopt;
  const double least = old.column_prior->form.nonnegative ? 0.0 : -kInfinity;
  State state = old;
  Matrix& pushed = state.columns.mean = columns.clone();
  for (Index j = 0; j < columns.rows(); ++j) {
    for (Index k = 0; k < state.rank; ++k)
      pushed(j, k) = std::max(columns(j, k) + momentum * (columns(j, k) - before(j, k)), least);
  }
  momentum = std::min(momentum * 1.1, 0.95);
  return state;
}

}  // namespace bayesmf::detail
