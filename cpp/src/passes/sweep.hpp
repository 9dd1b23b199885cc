// The passes that multiply the cells by the factors, a panel of rows at a time.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

Answer<SweepSums> answer(const RowBlock& block, const Sweep& request);
SweepSums answer(const RowBlock& block, const Probe& request);
SweepSums answer(const RowBlock& block, const Curvature& request);

}  // namespace bayesmf::detail
