// Fewer factors, and fewer components of the noise.
#include "methods/gaussian/moves/moves.hpp"
#include "model/rotation.hpp"

namespace bayesmf::detail {

bool drop_dead_factors(State& state, bool rank_is_given, int threads) {
  const std::vector<double> relevance = state.column_prior->relevance(state, rank_is_given);
  return drop_factors(state, [&](Index k) { return relevance[k] < 0; }, threads);
}

std::optional<State> DropFactors::propose(const Problem& problem, const State& old,
                                          const Occasion&) {
  State state = old;
  if (!state.has_bound() || !drop_dead_factors(state, problem.fixed_rank, problem.threads))
    return std::nullopt;
  return state;
}

std::optional<State> MergeNoise::propose(const Problem&, const State& old, const Occasion& now) {
  constexpr double kAlike = 0.05;  // nats for each cell
  const Likelihood& likelihood = old.likelihood;
  if (likelihood.annealing.variance > 0 || !likelihood.learns) return std::nullopt;
  const auto simpler = simplified(likelihood.noise, kAlike, likelihood.prior);
  // A lone outlier may not stand out until the fit has settled, so a component is kept for it.
  const bool last =
      simpler && (likelihood.noise.components.size() == 2 || simpler->components.size() == 1);
  if (!simpler || (last && !now.settled)) return std::nullopt;
  State state = old;
  state.likelihood.noise = *simpler;
  return state;
}

}  // namespace bayesmf::detail
