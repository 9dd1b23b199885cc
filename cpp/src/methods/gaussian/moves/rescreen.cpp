// Leaving wild cells out lowers the noise, which shows more of them. So the screen runs again when
// the noise has changed.
#include <cmath>

#include "methods/gaussian/moves/moves.hpp"
#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// A wild cell may have made a factor before it was seen. That factor has fitted the rest of the
// cell's row as well, and so seems to predict the cell. It rests on one column, so try without.
std::optional<State> without_lone_factors(const Problem& problem, State state) {
  // In a short row the screen sees through it, and real factors rest on few columns.
  if (state.items(Side::columns) < 4 * state.rank) return std::nullopt;
  const auto is_lone = [&](Index k) {
    return largest_share(state.columns.mean, state.column_sums, k) > 0.5;
  };
  if (!drop_factors(state, is_lone, problem.threads)) return std::nullopt;
  // It may also have hidden that the column's other loadings are wrong, or that the whole column is
  // noisy. A few steps mend both.
  constexpr int kSteps = 6;
  for (int step = 0; step <= kSteps; ++step) {
    if (step % 3 == 0) screen(problem, state);
    if (step < kSteps) state = take_step(problem, state).next;
  }
  return state;
}

}  // namespace

std::optional<State> Rescreen::propose(const Problem& problem, const State& old,
                                       const Occasion& now) {
  // Root mean square changes of the logarithms of the columns' deviations. The second moves the
  // limit by 0.4 deviations. With 0.2 for the first, as many wrong cells were found, more slowly.
  constexpr double kWhileMoving = 0.5, kWhenSettled = 0.1;
  const Likelihood& likelihood = old.likelihood;
  if (!likelihood.screening.on || likelihood.annealing.variance > 0) return std::nullopt;
  if (last_noise.empty()) last_noise = likelihood.screening.deviations;
  const Matrix noise = screen_deviations(likelihood);
  double change = last_noise.empty() ? kInfinity : 0.0;
  for (Index j = 0; j < last_noise.size(); ++j)
    change += square(std::log(noise[j] / last_noise[j]));
  if (std::sqrt(change / noise.size()) >= (now.settled ? kWhenSettled : kWhileMoving)) {
    last_noise = noise;
    State state = old;
    screen(problem, state);
    if (sum(state.likelihood.screening.n_left_out) + sum(likelihood.screening.n_left_out) > 0)
      return state;
  }
  if (!now.settled || old.rank == last_rank || old.symmetry() != Symmetry::rotation)
    return std::nullopt;
  last_rank = old.rank;
  return without_lone_factors(problem, old);
}

}  // namespace bayesmf::detail
