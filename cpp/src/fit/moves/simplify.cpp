// Fewer factors, and fewer components of the noise.
#include "fit/moves/move.hpp"
#include "model/priors/prior.hpp"
#include "model/rotation.hpp"

namespace bayesmf::detail {

std::optional<State> drop_factors(const Occasion& now, MoveHistory& history) {
  State state = now.state;
  if (!state.bounded || now.iteration < history.barred_until) return std::nullopt;
  // A dead non-negative factor can come back to life, so a rank that was given keeps it.
  if (now.problem.fixed_rank && state.nonnegative) return std::nullopt;
  const std::vector<double> relevance = prior_of(now.problem, state, Side::rows)->relevance();
  std::vector<Index> kept;
  for (Index k = 0; k < state.rank; ++k) {
    if (!(relevance[k] < 0)) kept.push_back(k);
  }
  if (static_cast<Index>(kept.size()) == state.rank) return std::nullopt;
  keep_factors(now.problem, state, kept);
  return state;
}

std::optional<State> merge_noise(const Occasion& now, MoveHistory& history) {
  constexpr double kAlike = 0.05;  // nats for each cell
  State state = now.state;
  if (state.annealing.variance > 0 || state.noise_frozen || now.iteration < history.barred_until)
    return std::nullopt;
  const auto simpler = simplified(state.noise, kAlike, now.problem.noise_prior);
  // A lone outlier may not stand out until the fit has settled, so a component is kept for it.
  const bool last =
      simpler && (state.noise.components.size() == 2 || simpler->components.size() == 1);
  if (!simpler || (last && !now.settled)) return std::nullopt;
  state.noise = *simpler;
  return state;
}

}  // namespace bayesmf::detail
