// What a fit is given, and where it stands.
#pragma once

#include <optional>

#include "model/profile.hpp"
#include "model/scales.hpp"
#include "model/simplex.hpp"
#include "noise/mixture.hpp"

namespace bayesmf::detail {

enum class Side { rows, columns };

// A truncated Gaussian prior that the caller set, in working units.
struct FixedPrior {
  Matrix mean, precision;  // one row for all items or one for each; one column or one a coordinate
};

// Everything that stays the same through a fit.
struct Problem {
  Executor* executor = nullptr;
  Profile data;
  double all_cells = 0.0;  // observed in the whole matrix, of which `data` may be a sample
  int threads = 1;
  double tol = 0.0;

  Index most_rank = 0;
  bool fixed_rank = false;  // the rank is `most_rank`
  Index expected_rank = 0;  // as found on a sample
  // After the free coordinates come those that are fixed on one side, in this order.
  Center center = Center::none;  // the features' offsets, the samples', and then the covariates
  Matrix known;                  // columns x known components, in the data's units
  Gamma factor_prior;
  bool learns_mean = false;                           // of the scores' prior
  std::optional<FixedPrior> row_prior, column_prior;  // of non-negative factors; unset: learned

  NoisePrior noise_prior;
  Scaling scaling;
  bool offsets_in_common_unit = true;  // those of samples; or else in each column's own
  std::optional<OutlierGrid> grid;
  Censoring censoring;

  Index items(Side side) const { return side == Side::rows ? data.shape.rows : data.shape.columns; }
  const auto& prior(Side side) const { return side == Side::rows ? row_prior : column_prior; }
  Index offsets() const { return static_cast<Index>(center); }
  // Covariates and known components.
  Index given() const { return data.n_covariates() + known.columns(); }
  Index fixed() const { return offsets() + given(); }
  bool is_sample() const { return data.observed < all_cells; }
};

// A low-rank fit, rows * columns', that takes the matrix's place in cheap early sweeps.
struct Surrogate {
  Handle rows;
  Matrix columns;
  double energy = 0.0;  // its sum of squares, and the noise's
};
BAYESMF_RECORD(Surrogate, s.rows, s.columns, s.energy)

// A value: a copy is a branch, since nothing that it points to is ever changed. The precisions of
// the factors' priors are not here, because they follow from the sums.
struct State {
  Handle rows;
  Matrix row_map;  // still to be applied to `rows`; the sums already include it
  FactorSums row_sums;
  Factor columns;
  FactorSums column_sums;
  Index rank = 0;        // the number of free coordinates
  bool bounded = false;  // the sums' entropies are those of these posteriors

  // These select the priors.
  bool nonnegative = false;
  bool learns_mean = false;
  bool diagonal = false;        // Gaussian factors that are updated by descent
  std::optional<double> ridge;  // the prior precision of point estimates
  std::optional<Simplex> simplex;

  Mixture noise;
  Scales scales;
  Weighting weighting = Weighting::cellwise;
  Annealing annealing;
  bool noise_frozen = false;
  Index noise_only_steps = 0;  // for which the factors wait
  std::optional<Surrogate> surrogate;

  Index order() const { return columns.mean.columns(); }
  const FactorSums& sums(Side side) const { return side == Side::rows ? row_sums : column_sums; }
  bool point() const { return ridge.has_value(); }
  bool uniform() const { return weighting == Weighting::uniform; }
  bool cellwise() const { return weighting == Weighting::cellwise; }
};
BAYESMF_RECORD(State, s.rows, s.row_map, s.row_sums, s.columns, s.column_sums, s.rank, s.bounded,
               s.nonnegative, s.learns_mean, s.diagonal, s.ridge, s.noise, s.scales, s.weighting,
               s.annealing, s.noise_frozen, s.noise_only_steps, s.surrogate, s.simplex)

inline std::vector<Index> fixed_coordinates(const Problem& problem, const State& state, Side side) {
  std::vector<Index> coordinates;
  for (Index k = 0; k < problem.fixed(); ++k) {
    const bool on_columns =
        (k == 1 && problem.offsets() > 1) || k >= problem.fixed() - problem.known.columns();
    if (on_columns == (side == Side::columns)) coordinates.push_back(state.rank + k);
  }
  return coordinates;
}

// The more there are, the easier it is for factors to fit outliers.
inline double parameters_per_cell(const Problem& problem, Index rank) {
  return 1.0 * rank * (problem.data.shape.rows + problem.data.shape.columns) /
         problem.data.observed;
}

}  // namespace bayesmf::detail
