// Cells that go missing when they are small: the curve of that chance, learned before the fit.
#pragma once

#include "model/profile.hpp"

namespace bayesmf::detail {

struct Dropout {
  MissingCurve curve;
  // Where a column that is wholly missing lies, were there one curve for all.
  double hidden_level = kNaN, hidden_deviation = 0.0;
  DataSummary summary = {};  // of the cells before any was censored by the curve
};

// Each column is taken to be Gaussian before its cells are lost. The columns get one curve in the
// data's units, as an instrument's floor gives, or each its own threshold, whichever fits better.
Dropout learn_dropout(Executor& executor, const Profile& data);

}  // namespace bayesmf::detail
