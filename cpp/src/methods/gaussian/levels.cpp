#include "methods/gaussian/levels.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/density.hpp"
#include "methods/gaussian/step.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The loadings that come closest to a column of ones.
Matrix loadings_of_ones(ItemPrior prior, const State& state) {
  prior.form = Covariance::none;
  prior.mean = Matrix(1, state.order());
  prior.precision = Matrix(1, state.order(), 1e-9);
  prior.effort.most_sweeps = 1000;
  const ColumnEquations equations{pack_symmetric(state.row_sums.second()), state.row_sums.first};
  return solve_columns(prior, Matrix(1, state.order()), equations, 1).columns.mean;
}

// What censoring adds to the variance of a Gaussian sample's mean, if the spread is unknown too,
// over the variance of one value. Up to half censored this is within 2% of the Fisher information.
double added_by_censoring(double cells, double censored) {
  return square(censored / cells) / std::max(cells - censored, 0.25);
}

}  // namespace

void doubt_censored_levels(const Problem& problem, const Dropout& dropout, State& state) {
  const Profile& data = problem.data;
  if (data.summary.n_censored == 0) return;
  const ItemPrior prior = state.item_prior(Side::columns);
  const Matrix ones = loadings_of_ones(prior, state), gains = state.likelihood.gains();
  const double noise_variance =
      state.likelihood.bulk_variance() * square(state.likelihood.scales.typical_row_scale());
  const double level = std::max(dropout.hidden_level, prior.nonnegative ? 0.0 : -kInfinity);
  Factor& columns = state.columns = mapped(state.columns, {}, 1);
  for (Index j = 0; j < data.shape.columns; ++j) {
    const bool hidden = data.n_observed[j] == 0 && !std::isnan(dropout.hidden_level);
    if (!hidden && data.n_censored[j] == 0) continue;
    const double variance =
        hidden ? square(dropout.hidden_deviation * gains[j])
               : noise_variance * added_by_censoring(data.n_observed[j], data.n_censored[j]);
    if (hidden && !columns.covariance.empty())
      std::fill_n(columns.covariance.row(j), columns.covariance.columns(), 0.0);
    for (Index k = 0; k < state.order(); ++k) {
      if (hidden && !prior.is_fixed(k)) columns.mean(j, k) = level * gains[j] * ones[k];
      if (columns.form == Covariance::diagonal)
        columns.covariance(j, k) += variance * square(ones[k]);
      for (Index l = 0; l <= k && columns.form == Covariance::full; ++l)
        columns.covariance(j, packed(k, l)) += variance * ones[k] * ones[l];
    }
  }
}

}  // namespace bayesmf::detail
