// The learned noise as a distribution of residuals.
#pragma once

#include <vector>

#include "noise/mixture.hpp"

namespace bayesmf::detail {

// The components from narrow to wide, times `unit`, with the outliers' ones marked.
std::vector<NoiseComponent> described(const Mixture& mixture, double unit);

// The mean square of the components that are not the outliers'.
double bulk_variance(const std::vector<NoiseComponent>& components);

// The log of a component's weight times its density, blurred by the fit's own variance.
double log_density(const NoiseComponent& component, double residual, double variance = 0.0);

}  // namespace bayesmf::detail
