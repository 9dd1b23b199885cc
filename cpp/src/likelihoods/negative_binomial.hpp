// The negative binomial distribution of mean m and variance m + d m^2. At d = 0 it is Poisson.
// Counts need not be whole, and every formula keeps its digits for huge counts and a tiny d.
#pragma once

namespace bayesmf::detail {

// log p(x) at m = x.
double saturated_log_probability(double x, double dispersion);

struct NegativeBinomial {
  double mean = 0.0;
  double dispersion = 0.0;

  // The one with the moments of a new count, whose own mean is known only to within `variance`.
  static NegativeBinomial predictive(double mean, double variance, double dispersion);

  double half_deviance(double x) const;
  double log_probability(double x) const;
  // The least whole number that has at least this share of the mass at or below it. It is exact for
  // small counts, and from a saddlepoint approximation beyond a few hundred.
  double quantile(double share) const;
};

}  // namespace bayesmf::detail
