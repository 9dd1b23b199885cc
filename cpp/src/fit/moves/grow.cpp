// More factors, from the directions in the residuals that noise does not explain.
#include <algorithm>

#include "fit/moves/move.hpp"
#include "model/priors/prior.hpp"
#include "model/spectrum.hpp"
#include "model/step.hpp"

namespace bayesmf::detail {

std::optional<State> add_factors(const Occasion& now, MoveHistory& history) {
  // The progress, in nats for each cell, after which weaker factors may have surfaced.
  constexpr double kWorthProbing = 0.1;
  const Problem& problem = now.problem;
  State state = now.state;
  const Index room = problem.most_rank - state.rank;
  if (room <= 0 || symmetry_of(problem, state) != Symmetry::rotation ||
      now.bound < history.fruitless_at + kWorthProbing * problem.data.observed)
    return std::nullopt;
  Random random(now.seed, 100 + now.iteration);
  const Index width = round_up(state.rank / 2 + 1, 8) + (history.raised_rank ? 8 : 0);
  const Spectrum spectrum = probe(problem, state, std::min(room + 2, width), random);
  const Index count = std::min(room, spectrum.clear_by(1.0));
  if (count == 0) {
    history.fruitless_at = now.bound;
    return std::nullopt;
  }
  // Diagonal covariances have a lower ELBO, so the factors must wait for a rival of their own kind.
  if (!state.diagonal && suits_descent(problem, state, state.rank + count)) {
    begin_descent(state);
  } else {
    grow(problem, state, spectrum, count);
  }
  return state;
}

}  // namespace bayesmf::detail
