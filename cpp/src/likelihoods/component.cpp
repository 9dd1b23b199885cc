#include "likelihoods/component.hpp"

#include <cmath>

#include "bayesmf/special.hpp"
#include "special/gamma.hpp"

namespace bayesmf::detail {

double Gamma::mean_log() const { return digamma(shape) - std::log(rate); }

double Gamma::divergence_from(const Gamma& prior) const {
  return (shape - prior.shape) * digamma(shape) - log_gamma(shape) + log_gamma(prior.shape) +
         prior.shape * std::log(rate / prior.rate) + shape * (prior.rate - rate) / rate;
}

InverseScale::InverseScale(const Gamma& prior, double count, double linear, double quadratic) {
  const JplusMoments q = jplus_moments(count + 2 * prior.shape - 1, linear, prior.rate + quadratic);
  mean = q.mean;
  second_moment = q.second_moment;
  mean_log = q.mean_log;
  // The prior's density is 2 b0^a0 y^(2 a0 - 1) exp(-b0 y^2) / Gamma(a0).
  const double prior_log_normalizer =
      log_gamma(prior.shape) - std::log(2.0) - prior.shape * std::log(prior.rate);
  divergence = count * mean_log + linear * mean - quadratic * second_moment - q.log_normalizer +
               prior_log_normalizer;
}

}  // namespace bayesmf::detail
