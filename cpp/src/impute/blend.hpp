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
Moment blended(const Opinions& opinions, const Matrix& weights, const Columns& columns,
               Index column);

// A row for each column, of weights that are not negative and sum to 1.
Matrix blend_weights(const std::vector<HeldOutCell>& cells, const Columns& columns,
                     const std::vector<bool>& is_rare);

// Over the columns.
double mean_weight(const Matrix& weights, std::size_t predictor);

// In deviations of the cells' columns. Outliers among the cells shift it alike for all predictors.
double mean_absolute_error(const std::vector<HeldOutCell>& cells, const Columns& columns,
                           std::size_t predictor);

}  // namespace bayesmf::detail::imputer
