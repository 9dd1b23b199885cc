// Weighing the predictors by how they did on held-out cells (stacking).
#pragma once

#include "impute/predictors.hpp"

namespace bayesmf::detail::imputer {

struct Moment {
  double mean = 0.0, variance = 0.0;
};
using Opinions = std::array<Moment, predictor::count>;

// In working units.
struct HeldOutCell {
  Index column;
  double value;
  Opinions opinions;
};

Opinions opinions_at(const Forecasts& forecasts, Index cell);

// The moments of the weighted mixture of the opinions, with its mean inside the column's limits.
Moment blended(const Opinions& opinions, const std::vector<double>& weights, const Columns& columns,
               Index column);

// Weights that are not negative and sum to 1.
std::vector<double> blend_weights(const std::vector<HeldOutCell>& cells, const Columns& columns);

// Each cell's absolute error under one predictor, in deviations of its column.
std::vector<double> absolute_errors(const std::vector<HeldOutCell>& cells, const Columns& columns,
                                    std::size_t predictor);

}  // namespace bayesmf::detail::imputer
