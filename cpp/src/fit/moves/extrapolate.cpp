// Factors that cannot be rotated creep, so push the columns further along their last step.
// The push grows while it succeeds.
#include <algorithm>
#include <utility>

#include "fit/moves/move.hpp"

namespace bayesmf::detail {

std::optional<State> extrapolate(const Occasion& now, MoveHistory& history) {
  if (!now.state.nonnegative || now.state.cellwise()) return std::nullopt;
  const Matrix columns = now.state.columns.mean,
               before = std::exchange(history.last_columns, columns);
  if (std::exchange(history.failures, 0) > 0) history.momentum /= 1.5;
  if (before.empty() || before.columns() != columns.columns()) return std::nullopt;
  State state = now.state;
  Matrix& pushed = state.columns.mean = Matrix::uninitialized(columns.rows(), columns.columns());
  for (Index i = 0; i < columns.size(); ++i)
    pushed[i] = std::max(columns[i] + history.momentum * (columns[i] - before[i]), 0.0);
  history.momentum = std::min(history.momentum * 1.1, 0.95);
  return state;
}

}  // namespace bayesmf::detail
