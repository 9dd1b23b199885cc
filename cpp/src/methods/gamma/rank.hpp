// The search for the rank. It begins with spare components, which avoids most poor optima, and
// drops them by Akaike's criterion. See docs/counts.md.
#pragma once

#include "fit/loop.hpp"
#include "methods/gamma/state.hpp"

namespace bayesmf::detail {

struct GammaMethod;

// Point estimates, after one sweep, of the known components and `width` random ones. The counts
// that `before` leaves out stay out.
CountState random_start(const CountProblem& problem, Index width, std::uint32_t seed,
                        const CountState& before = {});

// Without the learned components that the result has no room for.
CountState without_surplus(const CountProblem& problem, const CountState& state);

// Point estimates with the loadings `means` and the state's scores times `of_rows`, still to be
// fitted. Each component has the priors' shapes of the one of the state in `origins`.
CountState rearranged(const CountProblem& problem, const CountState& state, const Matrix& means,
                      const Matrix& of_rows, const std::vector<Index>& origins);

// A number that changes whenever the search is widened or begun again.
inline Index search_of(const CountProblem& problem, const CountState& state) {
  return state.width + problem.most_width * state.restarts;
}

// The next three are of assessed states. Whether the search may have too few components:
bool must_widen(const CountProblem& problem, const CountState& state);

// Roughly what the removal of a component would lose after a refit, in nats.
double estimated_loss(const CountProblem& problem, const CountState& state, Index k);

// Whether the further components of the larger fit gain less than their price.
bool are_spare(const CountProblem& problem, const CountState& larger, const CountState& smaller,
               Index ignored_column = -1);

// Drops all the components that look spare. If they prove to be needed, it tries half as many.
struct DropComponents : Trial {
  std::optional<CountState> propose(const CountProblem& problem, const CountState& state,
                                    const Occasion& now);
  Verdict judge(const GammaMethod& method, const Evaluated<CountState>& now,
                const Evaluated<CountState>& best, double gain);

  Index search = 0;    // tells the start that the rest is about from earlier ones
  Index most = 0;      // components that it may drop at once
  Index refusals = 0;  // to drop a single one from the present state
};
BAYESMF_DERIVED_RECORD(DropComponents, Trial, s.search, s.most, s.refusals)

// If nearly all components were needed there may be more, so this starts afresh with twice as many.
// Components that are added to a settled fit would wither.
struct Widen : Trial {
  std::optional<CountState> propose(const CountProblem& problem, const CountState& state,
                                    const Occasion& now);
};

// Groups that share no column can end in one component, while spare ones die. Their columns then
// look very noisy, so this splits the component whose columns look noisiest.
struct SplitComponent : Trial {
  std::optional<CountState> propose(const CountProblem& problem, const CountState& state,
                                    const Occasion& now);
  Verdict judge(const GammaMethod& method, const Evaluated<CountState>& now,
                const Evaluated<CountState>& best, double gain);
};

}  // namespace bayesmf::detail
