// The learned noise as a distribution of residuals.
#pragma once

#include <vector>

#include "likelihoods/mixture.hpp"

namespace bayesmf::detail {

// The components from narrow to wide, times `unit`, with the outliers' ones marked.
std::vector<NoiseComponent> described(const Mixture& mixture, double unit);

// The mean square of the components that are not the outliers'.
double bulk_variance(const std::vector<NoiseComponent>& components);

inline double bulk_variance(const Mixture& mixture) {
  return bulk_variance(described(mixture, 1.0));
}

// A cell is wild if it is this many deviations from what the rest of its row predicts. Gaussian
// noise is that far once in 16,000 cells. At 6, wrong cells of real tables were found less often.
inline constexpr double kWildLimit = 4.0;

// The deviation of a Gaussian that reaches as far as the widest component does, at that limit.
double widest_deviation(const std::vector<NoiseComponent>& components);

double noise_median(const std::vector<NoiseComponent>& components);

// The log density of a residual, with the fit's own variance added to the noise's. It includes a
// small heavy-tailed share for wild cells, so that no value has a density of zero.
double log_predictive(const std::vector<NoiseComponent>& components, double residual,
                      double variance);

// The log odds that it is an outlier or wild, and not part of the bulk.
double log_outlier_odds(const std::vector<NoiseComponent>& components, double residual,
                        double variance);

// The mixture that they describe. It scores cells, but cannot go on learning.
Mixture mixture_of(const std::vector<NoiseComponent>& components);

// The components times `unit`.
std::vector<NoiseComponent> scaled(std::vector<NoiseComponent> components, double unit);

}  // namespace bayesmf::detail
