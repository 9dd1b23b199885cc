// Combining the predictors by how they did on held-out cells (stacking).
#pragma once

#include <functional>

#include "impute/predictors.hpp"

namespace bayesmf::detail::imputer {

struct Moment {
  double mean = 0.0, variance = 0.0;
};
using Opinions = std::array<Moment, predictor::count>;
Opinions opinions_at(const Forecasts& forecasts, Index cell);

// In working units. In a list of them, the indicators of one category in one row stand together.
struct HeldOutCell {
  Index column;
  double value;
  double weight;  // 1 over the number of rows that were held out with it
  Opinions opinions;
};

// The moments of the weighted mixture of the opinions, with its mean inside the column's limits.
Moment blended(const Opinions& opinions, const Blend& blend, const Columns& columns, Index column);

// The chances of a category's n levels. opinions(k) are those of its indicator k, which is in the
// column first + k.
std::vector<double> level_chances(const std::function<Opinions(Index)>& opinions, Index n,
                                  const Blend& blend, const Columns& columns, Index first);

// Uses the allowed predictors alone.
Blend fit_blend(const std::vector<HeldOutCell>& cells, const Imputer& model, Needs allowed);

// For each column of the table, the held-out error of its mean or of its most common level.
std::vector<double> errors_of_mean(std::vector<HeldOutCell> cells, const Imputer& model);

// Over the columns.
double mean_weight(const Matrix& weights, std::size_t predictor);

}  // namespace bayesmf::detail::imputer
