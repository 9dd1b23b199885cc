// The passes that look at the cells and change nothing.
#pragma once

#include "passes/executor.hpp"

namespace bayesmf::detail {

ColumnTotals answer(const RowBlock& block, const SumColumns& request);
Listed answer(const RowBlock& block, const Gather& request);
Listed answer(const RowBlock& block, const SampleResiduals& request);
Listed answer(const RowBlock& block, const MeasureRows& request);

}  // namespace bayesmf::detail
