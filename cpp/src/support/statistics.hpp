// Statistics of small samples.
#pragma once

#include <vector>

namespace bayesmf::detail {

// Each is zero for no values.
double mean(const std::vector<double>& values);
// These two interpolate between neighbouring values, and reorder `values`.
double quantile(std::vector<double>& values, double share);
double median(std::vector<double>& values);

// Whether `errors` exceed their pairs in `others` by more than `share` of those, and by more than
// so many standard errors.
bool worse(const std::vector<double>& errors, const std::vector<double>& others, double share,
           double standard_errors);

// The third moment over its standard error: of the middle of the values or of nearly all, whichever
// is the clearer.
double skew_of(std::vector<double> values);

}  // namespace bayesmf::detail
