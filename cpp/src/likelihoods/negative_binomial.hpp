// The negative binomial distribution of mean m and variance m + d m^2. At d = 0 it is Poisson.
// Counts need not be whole, and every formula keeps its digits for huge counts and a tiny d.
#pragma once

namespace bayesmf::detail {

// log p(x) at m = x.
double saturated_log_probability(double x, double dispersion);

// The log probability that a cell of this mean is an outlier and holds x. One cell in 1000 is, and
// is drawn from c / ((x + c)(x + c + 1)) with c = m + 1: a law with about the cell's median, and a
// tail so heavy that it has no mean.
double outlier_log_probability(double x, double mean);

struct NegativeBinomial {
  double mean = 0.0;
  double dispersion = 0.0;

  // The one with the moments of a new count, whose own mean is known only to within `variance`.
  static NegativeBinomial predictive(double mean, double variance, double dispersion);

  double half_deviance(double x) const;
  double log_probability(double x) const;
  // The normal quantile of the mass below x and half that at x.
  double normal_score(double x) const;
  // The least whole number that has at least this share of the mass at or below it. It is exact for
  // small counts, and from a saddlepoint approximation beyond a few hundred.
  double quantile(double share) const;
};

}  // namespace bayesmf::detail
