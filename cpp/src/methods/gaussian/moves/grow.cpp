// More factors, from the directions in the residuals that noise does not explain.
#include <algorithm>
#include <cmath>

#include "methods/gaussian/moves/moves.hpp"
#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The least height of a direction that the ELBO will keep as a factor: see priors/ard.cpp.
double margin_for(const Problem& problem) {
  const Shape& shape = problem.data.shape;
  const auto [shorter, longer] = std::minmax(shape.rows, shape.columns);
  // Scales that have not quite settled leave that much too, however sharp the noise's edge is.
  const bool has_scales = problem.scaling.columns || problem.scaling.rows;
  return 1 + 0.13 * (has_scales ? 1.0 : std::sqrt(1.0 * shorter / longer));
}

// Whether one of the first `count` directions owes much of its size to the left-out cells.
bool rests_on_left_out_cells(const Problem& problem, const State& state, const Spectrum& spectrum,
                             Index count) {
  constexpr double kOwnShare = 0.8;
  if (sum(state.likelihood.screening.n_left_out) == 0) return false;
  const auto sizes = sizes_along(problem, state, columns_of(spectrum.directions, 0, count));
  for (Index k = 0; k < count; ++k) {
    if (sizes[k] < kOwnShare * spectrum.sizes[k]) return true;
  }
  return false;
}

}  // namespace

std::optional<State> AddFactors::propose(const Problem& problem, const State& old,
                                         const Occasion& now) {
  State state = old;
  exhausted |= state.rank < rank_to_go_on;
  // At a rank that is given, left-out cells may still be a better factor than the weakest.
  const bool swaps = problem.fixed_rank && state.rank == problem.most_rank &&
                     sum(state.likelihood.screening.n_left_out) > 0;
  const Index room = swaps ? state.rank : problem.most_rank - state.rank;
  if (room <= 0 || state.symmetry() != Symmetry::rotation || exhausted) return std::nullopt;
  Random random(now.seed, 100 + now.iteration);
  const Index width = std::max<Index>(8, round_up(state.rank, 8));
  State pulled = state;
  pulled.likelihood.screening.pull = 1.0;  // left-out cells may be a missing factor
  const Spectrum spectrum = probe(problem, pulled, std::min(room + 2, width), random);
  Index count = std::min(room, spectrum.clear_by(margin_for(problem)));
  if (swaps && count > 0) {
    // Only those that the left-out cells make, and not the mere rest of the spectrum.
    const Spectrum without = probe(problem, state, 2, random);
    count = std::min(count,
                     spectrum.clear_by(without.heights.empty() ? 1.0 : 1.5 * without.heights[0]));
  }
  // A real spectrum never quite ends. So the search does, once a trial has kept under half of its
  // factors, or the next would add only a few weak ones.
  exhausted = count == 0 || (rank_to_go_on > 0 && 8 * count <= state.rank && !spectrum.clear_by(2));
  if (exhausted) return std::nullopt;
  const bool offers = swaps || rests_on_left_out_cells(problem, state, spectrum, count);
  if (!swaps && !state.row_prior->form.descends &&
      suits_descent(problem, state, state.rank + count)) {
    // Diagonal covariances have a lower ELBO, so this trial cannot be judged. Dead factors go
    // anyway, but those that wild cells make must wait for the next.
    begin_descent(state);
    if (offers) return state;
  }
  rank_to_go_on = state.rank + std::max<Index>(1, count / 2);
  grow(problem, state, spectrum, count);
  if (offers) offer_left_out_cells(problem, state);
  if (swaps) {
    keep_first_factors(state, problem.most_rank, problem.threads);
    screen(problem, state);
  }
  return state;
}

}  // namespace bayesmf::detail
