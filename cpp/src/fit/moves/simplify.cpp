// Fewer factors, and fewer components of the noise.
#include "fit/moves/move.hpp"
#include "model/spectrum.hpp"

namespace bayesmf::detail {

// Factors that are weak only beside one another must not go together, so after a failure they go
// one at a time.
std::optional<State> drop_factors(const Occasion& now, MoveHistory& history) {
  if (!now.state.bounded || now.iteration < history.barred_until) return std::nullopt;
  State state = now.state;
  if (!drop_weak_factors(now.problem, state, history.failures > 0)) return std::nullopt;
  return state;
}

std::optional<State> merge_noise(const Occasion& now, MoveHistory& history) {
  constexpr double kAlike = 0.05;  // nats for each cell
  State state = now.state;
  if (state.annealing.variance > 0 || state.noise_frozen || now.iteration < history.barred_until)
    return std::nullopt;
  const auto simpler = simplified(state.noise, kAlike, now.problem.noise_prior);
  // A lone outlier may not stand out until the fit has settled, so a component is kept for it.
  if (!simpler || (!now.settled && simpler->components.size() == 1)) return std::nullopt;
  state.noise = *simpler;
  return state;
}

}  // namespace bayesmf::detail
