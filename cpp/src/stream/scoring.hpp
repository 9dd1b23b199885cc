// The local step on a stream's rows.
#pragma once

#include <functional>
#include <numeric>
#include <vector>

#include "model/state.hpp"
#include "stream/memory.hpp"

namespace bayesmf::detail {

struct Scored {
  Evidence evidence;
  std::vector<double> energies, errors, cells;  // of each row: the sums of x^2, E[e^2] and 1
  double bound = 0.0;                           // in the data's units

  double error() const { return std::accumulate(errors.begin(), errors.end(), 0.0); }
};

// `state` gives the components, the noise and the scores' prior. All columns have one unit.
Scored score_rows(State state, const MatrixView& rows, int threads,
                  const std::function<void()>& poll);

}  // namespace bayesmf::detail
