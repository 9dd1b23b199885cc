// Special functions behind the variational posteriors. Each throws std::invalid_argument outside
// its domain.
#pragma once

namespace bayesmf {

// Of the density x^A exp(B x - C x^2) / J+(A, B, C) on x > 0, for A > -1 and C > 0.
struct JplusMoments {
  double log_normalizer;  // log J+
  double mean;
  double second_moment;
  double mean_log;
};
JplusMoments jplus_moments(double A, double B, double C);

// Of the generalized inverse Gaussian density, proportional to x^(order-1) exp(-(a x + b/x) / 2),
// for a > 0 and b > 0.
struct GigMoments {
  double log_normalizer;  // log of the integral of that expression
  double mean;
  double mean_inverse;
  double mean_log;
};
GigMoments gig_moments(double order, double a, double b);

// Of the normal distribution of the given mean and precision, truncated to [0, infinity).
struct TruncatedNormalMoments {
  double mean;
  double variance;
};
TruncatedNormalMoments truncated_normal_moments(double mean, double precision);

}  // namespace bayesmf
