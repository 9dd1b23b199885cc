// A whole batch fit, over any executor.
#pragma once

#include <functional>
#include <optional>

#include "model/state.hpp"

namespace bayesmf::detail {

// Between iterations of the main loop, `save` gets its whole state whenever `due` says so.
struct Checkpoints {
  std::optional<Record> resume;
  std::function<bool()> due;
  std::function<void(const Record&)> save;
};

struct Fitted {
  Posterior posterior;  // but for the scores, which stay with the executor
  Handle scores;
};

// These do not check the options.
Fitted fit_batch(Executor& executor, const RobustOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints = {});
Fitted fit_batch(Executor& executor, const NmfOptions& options, const Callbacks& callbacks,
                 const Checkpoints& checkpoints = {});

// The parts of a problem that every model has, and those that non-negative ones add.
Problem problem_of(Executor* executor, Profile data, const CommonOptions& options);
void set_priors(Problem& problem, const TruncatedPrior& of_scores,
                const TruncatedPrior& of_components);

}  // namespace bayesmf::detail
