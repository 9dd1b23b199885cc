// The prior of a fit of fractions, on both sides. Its start finds the components
// (methods/gaussian/start/fractions.hpp). The fit then holds them, and learns the rows and the
// noise. Its own steps would creep toward unlike components, which a posterior of independent
// coordinates favours whatever the data say.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

struct Simplex : PriorKind<Simplex> {
  Simplex() { form.nonnegative = true; }

  ItemPrior of_items(const State& state, Side side) const override;
  double bound(const State& state, Side side) const override;
  // Finds only the columns' variances.
  SolvedColumns solve(const State& state, const ColumnEquations& equations, const Effort& effort,
                      int threads) const override;
  bool holds_means() const override { return true; }

  Brightness brightness{Matrix(1, 0)};
  Matrix score_mean{1, 0}, score_precision{1, 0};  // 1 x coordinates: the rest of the rows' prior
  double component_precision = 1.0;                // of the elements' half normal prior
  double volume_cost = 0.0;                        // minus the log of the minimum-volume prior
};
BAYESMF_DERIVED_RECORD(Simplex, Prior, s.brightness, s.score_mean, s.score_precision,
                       s.component_precision, s.volume_cost)

}  // namespace bayesmf::detail
