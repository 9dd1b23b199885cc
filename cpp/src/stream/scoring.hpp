// The screen and the row step on a stream's rows.
#pragma once

#include <functional>

#include "stream/memory.hpp"

namespace bayesmf::detail {

// How the rows of one call are worked on.
struct StreamCall {
  const StreamSettings& options;
  bool single_precision;  // of the batch
  std::function<void()> poll;

  // Floats cannot hold the sums of columns whose level is far above their noise.
  bool uses_floats() const { return single_precision && options.nonnegative; }
  double rounding() const { return rounding_of(uses_floats()); }
};

// Dense, in working units, and less the columns' levels.
Matrix working_rows(const RunningModel& model, const MatrixView& rows);

Scored score_rows(const RunningModel& model, const MatrixView& rows, const StreamCall& call);

}  // namespace bayesmf::detail
