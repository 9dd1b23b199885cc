// The shares of the predictors that see one row at a time.
#pragma once

#include "impute/blend.hpp"

namespace bayesmf::detail::imputer {

// A row for each column, of weights that are not negative and sum to 1.
Matrix blend_weights(const std::vector<HeldOutCell>& cells, const Imputer& model, Needs allowed);

// The scale s of the loss log(1 + (error / s)^2), by which blends are judged.
double loss_scale(std::vector<double> errors);

}  // namespace bayesmf::detail::imputer
