// Refusals of options, and of models, that cannot work. Each throws std::invalid_argument.
#pragma once

#include "bayesmf/counts.hpp"
#include "data/rows.hpp"
#include "support/public_fields.hpp"

namespace bayesmf::detail {

void check(const CountOptions& options, const Shape& shape);
void check(const RobustOptions& options, const Shape& shape);
void check(const NmfOptions& options, const Shape& shape);
void check(const StreamOptions& options, const Shape& shape);

void check_grid(const std::optional<OutlierGrid>& grid, Index columns);
void check_limits(const DetectionLimits& limits, Index columns);

// That its arrays fit together, so that using it reads nothing out of bounds.
void check(const Posterior& model);
void check(const Posterior& model, const Factor& scores);
void check(const Posterior& model, const MatrixView& X);
void check(const Factor& factor, Index items, Index order, const char* name);

}  // namespace bayesmf::detail
