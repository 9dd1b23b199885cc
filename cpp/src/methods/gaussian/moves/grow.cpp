// More factors, from the directions in the residuals that noise does not explain.
#include <algorithm>

#include "methods/gaussian/moves/moves.hpp"
#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/step.hpp"

namespace bayesmf::detail {

std::optional<State> AddFactors::propose(const Problem& problem, const State& old,
                                         const Occasion& now) {
  State state = old;
  // A trial that added no factor is the last.
  exhausted |= proposals > 0 && state.rank <= rank_before;
  const Index room = problem.most_rank - state.rank;
  if (room <= 0 || state.symmetry() != Symmetry::rotation || exhausted) return std::nullopt;
  Random random(now.seed, 100 + now.iteration);
  const Index width = std::max<Index>(8, state.rank / 8 * 8);
  State pulled = state;
  pulled.likelihood.screening.pull = 1.0;  // left-out cells may be a missing factor
  const Spectrum spectrum = probe(problem, pulled, std::min(room + 2, width), random);
  const Index count = std::min(room, spectrum.clear_by(1.0));
  if (count == 0) {
    exhausted = true;
    return std::nullopt;
  }
  // Diagonal covariances have a lower ELBO, so the fit changes to them first, and grows later.
  if (!state.row_prior->form.descends && suits_descent(problem, state, state.rank + count)) {
    begin_descent(state);
    rank_before = 0;
  } else {
    rank_before = state.rank;
    grow(problem, state, spectrum, count);
    offer_left_out_cells(problem, state);
  }
  return state;
}

}  // namespace bayesmf::detail
