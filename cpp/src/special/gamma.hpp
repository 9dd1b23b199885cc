// The gamma function's logarithm and its derivative, for x > 0. Both throw std::invalid_argument
// elsewhere. Beside their zeros the error is about 1e-15 in absolute terms.
#pragma once

namespace bayesmf::detail {

// Unlike std::lgamma, which writes the global `signgam`, this is safe in threads.
double log_gamma(double x);

double digamma(double x);

}  // namespace bayesmf::detail
