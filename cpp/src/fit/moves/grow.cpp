// More factors, from the directions in the residuals that noise does not explain.
#include <algorithm>

#include "fit/moves/move.hpp"
#include "model/priors/prior.hpp"
#include "model/spectrum.hpp"
#include "model/step.hpp"

namespace bayesmf::detail {

std::optional<State> add_factors(const Occasion& now, MoveHistory& history) {
  const Problem& problem = now.problem;
  State state = now.state;
  // A trial that added no factor is the last.
  history.exhausted |= history.proposals > 0 && state.rank <= history.rank_before;
  const Index room = problem.most_rank - state.rank;
  if (room <= 0 || symmetry_of(problem, state) != Symmetry::rotation || history.exhausted)
    return std::nullopt;
  Random random(now.seed, 100 + now.iteration);
  const Index width = std::max<Index>(8, state.rank / 8 * 8);
  const Spectrum spectrum = probe(problem, state, std::min(room + 2, width), random);
  const Index count = std::min(room, spectrum.clear_by(1.0));
  if (count == 0) {
    history.exhausted = true;
    return std::nullopt;
  }
  // Diagonal covariances have a lower ELBO, so the factors must wait for a rival of their own kind.
  if (!state.diagonal && suits_descent(problem, state, state.rank + count)) {
    begin_descent(state);
    history.rank_before = 0;
  } else {
    history.rank_before = state.rank;
    grow(problem, state, spectrum, count);
  }
  return state;
}

}  // namespace bayesmf::detail
