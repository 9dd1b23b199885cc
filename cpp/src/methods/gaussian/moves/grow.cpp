// More factors, from the directions in the residuals that noise does not explain.
#include <algorithm>

#include "methods/gaussian/moves/moves.hpp"
#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {

std::optional<State> AddFactors::propose(const Problem& problem, const State& old,
                                         const Occasion& now) {
  State state = old;
  // A trial that added no factor is the last.
  exhausted |= proposals > 0 && state.rank <= rank_before;
  // At a rank that is given, left-out cells may still be a better factor than the weakest.
  const bool swaps = problem.fixed_rank && state.rank == problem.most_rank &&
                     sum(state.likelihood.screening.n_left_out) > 0;
  const Index room = swaps ? state.rank : problem.most_rank - state.rank;
  if (room <= 0 || state.symmetry() != Symmetry::rotation || exhausted) return std::nullopt;
  Random random(now.seed, 100 + now.iteration);
  const Index width = std::max<Index>(8, state.rank / 8 * 8);
  State pulled = state;
  pulled.likelihood.screening.pull = 1.0;  // left-out cells may be a missing factor
  const Spectrum spectrum = probe(problem, pulled, std::min(room + 2, width), random);
  Index count = std::min(room, spectrum.clear_by(1.0));
  if (swaps && count > 0) {
    // Only those that the left-out cells make, and not the mere rest of the spectrum.
    const Spectrum without = probe(problem, state, 2, random);
    count = std::min(count,
                     spectrum.clear_by(without.heights.empty() ? 1.0 : 1.5 * without.heights[0]));
  }
  if (count == 0) {
    exhausted = true;
    return std::nullopt;
  }
  // Diagonal covariances have a lower ELBO, so the fit changes to them first, and grows later.
  if (!swaps && !state.row_prior->form.descends &&
      suits_descent(problem, state, state.rank + count)) {
    begin_descent(state);
    rank_before = 0;
  } else {
    rank_before = state.rank;
    grow(problem, state, spectrum, count);
    offer_left_out_cells(problem, state);
    if (swaps) {
      keep_first_factors(state, problem.most_rank, problem.threads);
      screen(problem, state);
    }
  }
  return state;
}

}  // namespace bayesmf::detail
