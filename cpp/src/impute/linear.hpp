// The low-rank fit of the whole table, by the engine of RobustMF.
#pragma once

#include "impute/cells.hpp"
#include "impute/jobs.hpp"

namespace bayesmf::detail::imputer {

enum class LinearKind {
  gaussian,  // quick, and as good as any where the noise is Gaussian
  probe,     // a few iterations with a mixture for the noise, to see whether it is not
  robust,    // RobustMF's defaults, which take some 20 times as long
};

// Cells are in the data's units. If any bound is soft, the fit learns its own curve.
Posterior fit_linear(const Cells& cells, LinearKind kind, std::uint32_t seed,
                     const Workers& workers);
Forecast linear_forecast(const Posterior& model, const Columns& columns, const Cells& cells);

}  // namespace bayesmf::detail::imputer
