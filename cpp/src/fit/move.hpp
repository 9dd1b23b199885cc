// A move is a bolder change of the state than a step makes. It owns whatever it remembers, and has
//   std::optional<State> propose(const Problem&, const State&, const Occasion&);
#pragma once

#include <algorithm>

#include "support/numbers.hpp"
#include "support/record.hpp"

namespace bayesmf::detail {

// Where the loop stands when it asks for a move.
struct Occasion {
  bool settled;  // the ELBO has nearly stopped rising
  Index iteration;
  std::uint32_t seed;
};

// A move that may follow any step. It is taken back if the next ELBO is lower.
struct QuickMove {
  static constexpr bool kIsTrial = false;
  static constexpr bool kDelaysEnd = true;  // the fit must take a step after it

  // Each failure doubles the wait before the move is proposed again.
  void rejected(Index iteration) {
    barred_until = iteration + (Index{2} << std::min<Index>(++failures, 8));
  }
  void forgive() { failures = barred_until = 0; }

  Index failures = 0, barred_until = 0;
};
BAYESMF_RECORD(QuickMove, s.failures, s.barred_until)

enum class Verdict { undecided, keep, reject };

// A move that is proposed when the fit has nearly settled, and judged when it has done so again.
struct Trial {
  static constexpr bool kIsTrial = true;

  // A trial that is behind the best state goes on while 15 more steps, at its latest gain, would
  // overtake it.
  template <class Method, class Evaluated>
  Verdict judge(const Method& method, const Evaluated& now, const Evaluated& best,
                double gain) const {
    constexpr double kPatience = 15;
    const double lead = method.lead(now, best);
    if (!(lead < 0)) return Verdict::keep;
    return kPatience * gain > -lead ? Verdict::undecided : Verdict::reject;
  }

  Index proposals = 0;
  bool exhausted = false;  // it has no more to offer
};
BAYESMF_RECORD(Trial, s.proposals, s.exhausted)

}  // namespace bayesmf::detail
