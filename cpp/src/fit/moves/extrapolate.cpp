// Factors that cannot be rotated creep, so push the columns further along their last step.
// The push grows while it succeeds.
#include <algorithm>
#include <utility>

#include "fit/moves/move.hpp"

namespace bayesmf::detail {

std::optional<State> extrapolate(const Occasion& now, MoveHistory& history) {
  if (!now.state.nonnegative || now.state.cellwise() || now.state.simplex) return std::nullopt;
  const Matrix columns = now.state.columns.mean,
               before = std::exchange(history.last_columns, columns);
  if (std::exchange(history.failures, 0) > 0) history.momentum /= 1.5;
  if (before.empty() || before.columns() != columns.columns()) return std::nullopt;
  State state = now.state;
  Matrix& pushed = state.columns.mean = columns.clone();
  for (Index j = 0; j < columns.rows(); ++j) {
    for (Index k = 0; k < state.rank; ++k)
      pushed(j, k) =
          std::max(columns(j, k) + history.momentum * (columns(j, k) - before(j, k)), 0.0);
  }
  history.momentum = std::min(history.momentum * 1.1, 0.95);
  return state;
}

}  // namespace bayesmf::detail
