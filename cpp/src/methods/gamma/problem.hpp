// What does not change during a fit to counts.
#pragma once

#include "bayesmf/counts.hpp"
#include "model/profile.hpp"

namespace bayesmf {
BAYESMF_DERIVED_RECORD(CountOptions, CommonOptions, s.known_components, s.dispersion)
}

namespace bayesmf::detail {

struct CountProblem {
  Executor* executor = nullptr;
  CountOptions options;
  int threads = 1;
  Profile data;
  double total = 0.0;          // of all counts
  double deepest = kInfinity;  // a row with a larger total counts as if it had this one
  bool single_precision = false, screens = false;
  CountModel model;  // the parts that come from the data alone
  Matrix known;      // columns x known components, each scaled to sum to 1
  // Of learned components: the most that the result may have, and that the search may.
  Index most_learned = 0, most_width = 0;

  Index n_known() const { return known.columns(); }
  // The rows and columns that have cells: as many as a component has parameters.
  double lines() const {
    return static_cast<double>(data.shape.rows + data.shape.columns - data.summary.empty_rows -
                               data.summary.empty_columns);
  }
};

// Throws std::invalid_argument for data that are not counts.
CountProblem count_problem(Executor& executor, const CountOptions& options);

}  // namespace bayesmf::detail
