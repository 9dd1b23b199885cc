// The six predictors of a fitted imputer, ready for rows. Threads may share them.
#pragma once

#include <array>
#include <optional>

#include "impute/columns.hpp"
#include "impute/conditional.hpp"
#include "impute/neighbours.hpp"

namespace bayesmf::detail::imputer {

namespace predictor {
enum : std::size_t { linear, plain, logarithmic, duplicates, rough, smooth, count };
inline constexpr std::size_t of_neighbours[] = {duplicates, rough, smooth};
}  // namespace predictor
// A predictor that the model lacks has an empty forecast.
using Forecasts = std::array<Forecast, predictor::count>;

inline const Ensemble& ensemble_of(const ColumnGroup& group, View view) {
  return view == View::plain ? group.plain : group.logarithmic;
}
inline Ensemble& ensemble_of(ColumnGroup& group, View view) {
  return view == View::plain ? group.plain : group.logarithmic;
}

// The mean and the variance, in working units, of each of a row's holes under one mixture.
void hole_moments(const Columns& columns, View view, const std::vector<Index>& group,
                  const std::vector<Index>& holes,
                  const std::vector<ComponentPosterior>& posteriors, std::vector<double>& means,
                  std::vector<double>& variances);

// The mean of the two views' mixtures.
Forecast of_both_views(const Forecasts& forecasts);

// Cells in the data's units, in the logarithmic view, with their holes at `fills` in working units.
Donors as_donors(const Columns& columns, const Cells& cells, const Matrix& fills);

// Cells are in the data's units, and all but `screened` take screened ones.
class Predictors {
 public:
  explicit Predictors(const Imputer& model);

  // With holes in place of the wild cells.
  Cells screened(const Cells& cells) const;
  Forecasts forecasts(const Cells& cells) const;

  // The steps of `forecasts`, for a fit that is still putting the model together.
  Forecast of_mixtures(View view, const Cells& cells) const;
  void add_neighbours(const Neighbours& neighbours, const Cells& cells, Forecasts& forecasts) const;

 private:
  const Imputer& model_;
  std::vector<PreparedMixture> screens_;                            // one for each group
  std::vector<std::array<std::vector<PreparedMixture>, 2>> local_;  // by group, then by view
  std::optional<Neighbours> neighbours_;
};

}  // namespace bayesmf::detail::imputer
