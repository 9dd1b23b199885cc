// Point estimates under a Gaussian prior of fixed width, which is flat for offsets.
#include <cmath>

#include "model/priors/prior.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kFlat = 1e-12;       // a precision
constexpr double kNearlyFlat = 1e-5;  // beside known components, which may be collinear
constexpr double kDead = 1e-12;       // a factor's sum of squares

class RidgePrior : public Prior {
 public:
  using Prior::Prior;

  FactorFamily family() const override {
    FactorFamily family = standard_family();
    for (Index k = 0; k < state_.order(); ++k)
      family.prior_precision[k] = k < state_.rank                        ? *state_.ridge
                                  : k < state_.rank + problem_.offsets() ? kFlat
                                                                         : kNearlyFlat;
    if (side_ == Side::rows && state_.learns_mean)
      family.prior_mean = scaled(state_.row_sums.first, 1.0 / problem_.items(side_));
    return family;
  }

  double bound() const override {
    const FactorFamily prior = family();
    double total = log_prior_normalizer(prior, problem_.items(side_));
    const FactorSums& sums = state_.sums(side_);
    for (Index k = 0; k < state_.rank; ++k)
      total -= *state_.ridge * (sums.second(k) - sums.first[k] * prior.prior_mean[k]) / 2;
    return total;
  }

  std::vector<double> relevance() const override {
    std::vector<double> result;
    for (Index k = 0; k < state_.rank; ++k)
      result.push_back(state_.row_sums.means(k, k) * state_.column_sums.means(k, k) - kDead);
    return result;
  }

  Symmetry symmetry() const override {
    return state_.nonnegative ? Symmetry::scaling : Symmetry::rotation;
  }
};

}  // namespace

std::unique_ptr<Prior> ridge_prior(const Problem& problem, const State& state, Side side) {
  return std::make_unique<RidgePrior>(problem, state, side);
}

}  // namespace bayesmf::detail
