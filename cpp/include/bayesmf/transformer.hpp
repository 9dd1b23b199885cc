// Scoring rows as they come, a few at a time.
#pragma once

#include <memory>

#include "bayesmf/options.hpp"
#include "bayesmf/posterior.hpp"

namespace bayesmf {

// Gives what `transform` does, but keeps what that derives from the model for each call. It takes
// up to seven times the memory of the components. Threads may share one.
class Transformer {
 public:
  explicit Transformer(Posterior model);
  Scores operator()(const MatrixView& X, const SideData& sides = {}, int threads = 0,
                    const Callbacks& callbacks = {}) const;

 private:
  struct Kept;
  std::shared_ptr<Kept> kept_;
};

}  // namespace bayesmf
