// What a result says of known components and covariates. Their deviations include the uncertainty
// about how much of them the learned factors have absorbed, which no single row or column shows.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

// `state` is in the axes that users get, which `map` orders.
void report_known(const State& state, const Matrix& map, Posterior& posterior);

void report_effects(const State& state, Posterior& posterior);

}  // namespace bayesmf::detail
