// A coordinate that is fixed on one side can be mixed into that side's free ones, and the other
// side can make up for it: a factor's scores take in some of a covariate, or a component some of a
// known one. The likelihood is the same either way, so the priors decide how much, and how well
// that is known.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

// With F the fixed coordinates and X the free ones of one side, and W and Y their partners on the
// other, X becomes X - F B, and W becomes W + Y B'.
struct Shear {
  Matrix shift;  // B: fixed x rank
  // An item y of the other side has the variances (y axes)^2 variances in W, from the doubt about
  // B.
  Matrix axes, variances;  // rank x rank, and rank x fixed
};

// The best shear for these sums. `fully` is for the result: offsets and the effects of covariates
// count as having a flat prior, and X as having the mean and the variance that its items have.
Shear best_shear(const State& state, Side side, const FactorSums& own, const FactorSums& other,
                 bool fully);

}  // namespace bayesmf::detail
