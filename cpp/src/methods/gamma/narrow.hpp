// Components that rest on a few cells, or on one row or column. They are wild counts or a noisy
// column, which are then fitted exactly and so hide from the screen and from the dispersions.
#pragma once

#include "methods/gamma/rank.hpp"

namespace bayesmf::detail {

// Under a dispersion a mean that is far too high costs little, so point estimates use a rare
// component to fit the noise of one of its rows in every column. This leaves it its markers, and
// hands its other counts to the other components. What it truly needs grows back.
CountState pared_to_markers(const CountProblem& problem, const CountState& state);

// If wild counts have taken several components, this screens the counts without those, and then
// starts afresh.
struct RestartWithoutWildCounts : Trial {
  std::optional<CountState> propose(const CountProblem& problem, const CountState& state,
                                    const Occasion& now);
};

// Tries the fit without one narrow component, whose counts become wild ones or a column's noise.
struct DropNarrowComponent : Trial {
  std::optional<CountState> propose(const CountProblem& problem, const CountState& state,
                                    const Occasion& now);
  Verdict judge(const GammaMethod& method, const Evaluated<CountState>& now,
                const Evaluated<CountState>& best, double gain);

  Index search = 0;  // as in DropComponents
  // Components change places, so each is known by its top column. The last is on trial.
  std::vector<Index> tried;
  bool rests_on_column = false;
};
BAYESMF_DERIVED_RECORD(DropNarrowComponent, Trial, s.search, s.tried, s.rests_on_column)

}  // namespace bayesmf::detail
