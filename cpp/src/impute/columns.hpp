// What each column plainly is, and the two views in which the mixtures see it.
#pragma once

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// Cells are in the data's units. The floors and ceilings come from all of them. The units and views
// come from those that are not held out, since they would otherwise flatter the predictors.
Columns describe_columns(const Cells& all, const Matrix& training,
                         const std::vector<bool>& is_indicator);

// The distance from `middle` within which this share of the values lies that differ from it.
double distance_quantile(const std::vector<double>& values, double middle, double share);

// Relations between amounts are often products, which logarithms make linear. Sums are linear as
// they are. So there are models of both views.
enum class View { plain, logarithmic };
inline constexpr View kViews[] = {View::plain, View::logarithmic};

template <class Group>
auto& ensemble_of(Group& group, View view) {
  return view == View::plain ? group.plain : group.logarithmic;
}

inline double to_working(const Columns& columns, Index j, double x) {
  return (x - columns.center[j]) / columns.unit[j];
}
inline double to_data(const Columns& columns, Index j, double z) {
  return columns.center[j] + columns.unit[j] * z;
}

// Whether the logarithmic view is that of the value itself, so that whatever it predicts is
// positive.
bool is_log_of_value(const Columns& columns, Index j);

// Between working units and a view. The logarithm of a column with a long left tail reverses its
// order.
double to_view(const Columns& columns, View view, Index j, double z);
double from_view(const Columns& columns, View view, Index j, double y);

// These columns of cells in the data's units, in a view.
Cells in_view(const Columns& columns, View view, const Cells& cells,
              const std::vector<Index>& chosen);

// Turns the mean and the variance of a Gaussian in a view into those of its values in working
// units.
void moments_from_view(const Columns& columns, View view, Index j, double& mean, double& variance);

}  // namespace bayesmf::detail::imputer
