// Statistics of small samples.
#pragma once

#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

// Each is zero for no values.
double mean(const std::vector<double>& values);
// These two interpolate between neighbouring values, and reorder `values`.
double quantile(std::vector<double>& values, double share);
double median(std::vector<double>& values);

double gaussian_quantile(double share);

// The chance that a standard Gaussian is below z.
double gaussian_cdf(double z);

struct Estimate {
  double value = 0.0;
  double standard_error = 0.0;
};

// The mean of a[i] - b[i].
Estimate paired_difference(const std::vector<double>& a, const std::vector<double>& b);

// The share of the values' variance that lies between their groups, and the standard error of that
// share if the groups do not differ.
Estimate intraclass_correlation(const std::vector<double>& values,
                                const std::vector<Index>& groups);

// The values less the means of their groups.
std::vector<double> within_groups(std::vector<double> values, const std::vector<Index>& groups);

// The third moment over its standard error: a test of skewness. It uses the central values or
// nearly all of them, whichever gives the stronger evidence.
double skew_of(std::vector<double> values);

}  // namespace bayesmf::detail
