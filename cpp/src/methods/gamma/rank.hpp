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

// A wild count that has taken a component for itself is fitted exactly, and hides from the screen.
// So this screens the counts without any such component, and then starts afresh.
struct RestartWithoutWildCounts : Trial {
  std::optional<CountState> propose(const CountProblem& problem, const CountState& state,
                                    const Occasion& now);
};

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

}  // namespace bayesmf::detail
