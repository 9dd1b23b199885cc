// The predictors of a fitted imputer, ready for rows. Threads may share them.
#pragma once

#include <array>
#include <bitset>
#include <optional>

#include "impute/categories.hpp"
#include "impute/columns.hpp"
#include "impute/conditional.hpp"
#include "impute/neighbours.hpp"

namespace bayesmf::detail::imputer {

// The first `weighted` are the columns of Blend::weights. The means of `softmax` are chances.
namespace predictor {
enum : std::size_t {
  linear,
  global,
  plain,
  logarithmic,
  duplicates,
  kriging,
  softmax,
  time,
  count
};
inline constexpr std::size_t weighted = softmax;
}  // namespace predictor
using Forecasts = std::array<Forecast, predictor::count>;  // empty where not needed
using Needs = std::bitset<predictor::weighted>;

// The predictors that have weight, and those that they begin from.
Needs needs_of(const Blend& blend);

// The mean and the variance, in working units, of each of a row's missing values under one mixture.
void missing_moments(const Columns& columns, View view, const std::vector<Index>& group,
                     const std::vector<Index>& missing,
                     const std::vector<ComponentPosterior>& posteriors, std::vector<double>& means,
                     std::vector<double>& variances);

// The mean of the two views' mixtures.
Matrix of_both_views(const Forecasts& forecasts);

// Cells in the data's units, in the logarithmic view, with missing values at `fills` in working
// units.
Donors as_donors(const Columns& columns, const Cells& cells, const Matrix& fills);

// Adds the neighbours' forecasts to those of the mixtures.
void add_neighbours(const Neighbours& neighbours, const Columns& columns, const Cells& cells,
                    Forecasts& forecasts);

// What the softmax regression reads: the rows as the global models complete them, and a 1.
Forecast softmax_features(const Imputer& model, const Cells& cells);

class Predictors {
 public:
  Predictors(const Imputer& model, Needs needs);

  // All but that of time. Cells are screened, and in the data's units.
  Forecasts forecasts(const Cells& cells) const;

 private:
  using Mixtures = std::vector<std::vector<PreparedMixture>>;  // by group
  Forecast averaged(const Mixtures& mixtures, View view, const Cells& cells) const;

  const Imputer& model_;
  const Needs needs_;
  Mixtures global_, plain_, logarithmic_;
  std::optional<Neighbours> neighbours_;
};

}  // namespace bayesmf::detail::imputer
