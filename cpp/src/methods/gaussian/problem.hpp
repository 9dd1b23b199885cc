// Everything that stays the same through a fit of measurements.
#pragma once

#include <algorithm>
#include <optional>

#include "priors/given.hpp"

namespace bayesmf::detail {

inline constexpr double kSmallMatrix = 1e5;  // cells

struct Problem {
  Executor* executor = nullptr;
  Profile data;
  double all_cells = 0.0;  // observed in the whole matrix, of which `data` may be a sample
  int threads = 1;
  double tol = 0.0;
  // Sweeps over a non-negative item are worth repeating while they are cheap beside the products
  // that feed them.
  Index item_sweeps = 6;
  double most_exact_work = 5e7;  // see suits_descent

  Index most_rank = 0;
  bool fixed_rank = false;  // the rank is `most_rank`
  Index expected_rank = 0;  // as found on a sample
  Coordinates coordinates;
  // The covariates add up to a constant, as a batch's indicators do. The fit then has offsets of
  // its own beside them, so that a column's level in one batch says much about its level in
  // another.
  bool shares_level = false;
  // Nearly all columns are observed in most rows. Otherwise blocks may be linked by a few cells,
  // and line up so slowly that neither a small gain nor a sample says anything.
  bool is_well_linked = false;
  bool is_rough = false;       // the last digits of the result are of no interest
  bool is_robust_pca = false;  // rows are trimmed, and the axes are those of a PCA of the rest
  Gamma factor_prior;
  bool learns_mean = false;                      // of the scores' prior
  std::optional<Given> row_prior, column_prior;  // of non-negative factors; unset: learned

  Likelihood likelihood;  // before any noise is learned
  Scaling scaling;
  double needed_for_mixture = 0.0;  // the evidence, as in select/comparison.hpp

  bool is_sample() const { return data.observed < all_cells; }

  // Takes these data, and the units that go with them.
  void set_data(Profile profile) {
    data = std::move(profile);
    coordinates =
        coordinates_of(data, shares_level ? Center::none : coordinates.center, coordinates.known);
    if (shares_level) coordinates.center = Center::features;
    likelihood.columns = data;
    likelihood.prior.least_variance = data.least_variance;
    likelihood.weighting = data.gaussian_weighting();
  }

  Effort effort(Side side) const {
    const Index items = side == Side::rows ? data.shape.rows : data.shape.columns;
    return {item_sweeps, 0.1 * tol * data.observed / items, 0.02, data.rounding()};
  }

  // An iteration that moves each of P parameters by d of its posterior deviation gains P d^2 / 2.
  // Predictions have settled when d is about 0.1. Small matrices, whose iterations cost nothing,
  // settle further, and so does any fit whose `tol` is below the default.
  double negligible_gain(Index rank) const {
    constexpr double kForParameter = 0.006;
    if (tol < CommonOptions().tol || !is_well_linked) return 0.0;
    return kForParameter * rank * (data.shape.rows + data.shape.columns) *
           std::min(1.0, all_cells / kSmallMatrix);
  }

  // The more there are, the easier it is for factors to fit outliers.
  double parameters_per_cell(Index rank) const {
    return 1.0 * rank * (data.shape.rows + data.shape.columns) / data.observed;
  }
  // Of the annealing deviation, in one iteration.
  double cooling_rate(Index rank) const {
    return std::clamp(5 * parameters_per_cell(rank), 0.2, 0.9);
  }
};

// The row posteriors with their pending map applied.
inline Handle settled_rows(const Problem& problem, const State& state) {
  return problem.executor->run(Store{state.row_source()}).rows;
}

}  // namespace bayesmf::detail
