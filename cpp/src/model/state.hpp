// What a fit is given, and where it stands.
#pragma once

#include <optional>

#include "model/profile.hpp"
#include "model/scales.hpp"
#include "noise/mixture.hpp"

namespace bayesmf::detail {

// A truncated Gaussian prior that the caller set, in working units.
struct FixedPrior {
  Matrix mean, precision;  // one row for all items or one for each; one column or one a coordinate
};

// Everything that stays the same through a fit.
struct Problem {
  Executor* executor = nullptr;
  Profile data;
  int threads = 1;
  Index most_rank = 0;
  bool fixed_rank = false;  // the rank is `most_rank`
  Index expected_rank = 0;  // that the noise's selection found on a sample
  double all_cells = 0.0;   // observed in the whole matrix, of which `data` may be a sample
  double tol = 0.0;
  Gamma factor_prior;
  NoisePrior noise_prior;
  Center center = Center::none;
  Scaling scaling;
  bool learns_mean = false;  // of the scores' prior
  // A sample's offset is in the data's units, or else in those of each column.
  bool offsets_in_common_unit = true;
  std::optional<OutlierGrid> grid;
  // Of non-negative factors; unset ones are learned.
  std::optional<FixedPrior> row_prior, column_prior;

  Index offsets() const { return static_cast<Index>(center); }
};

// A low-rank fit, rows * columns', that takes the matrix's place in cheap early sweeps.
struct Surrogate {
  Handle rows;
  Matrix columns;
  double energy = 0.0;  // its sum of squares, and the noise's
};
BAYESMF_RECORD(Surrogate, s.rows, s.columns, s.energy)

// A value: a copy is a branch, since nothing that it points to is ever changed. The coordinates are
// `rank` free ones, then the features' offsets, then the samples' offsets. The precisions of the
// factors' priors are not here, because they follow from the sums.
struct State {
  Handle rows;
  Matrix row_map;  // still to be applied to `rows`; the sums already include it
  FactorSums row_sums;
  Factor columns;
  FactorSums column_sums;
  Index rank = 0;

  Mixture noise;
  Scales scales;
  Weighting weighting = Weighting::cellwise;

  bool nonnegative = false;
  bool learns_mean = false;
  bool diagonal = false;  // Gaussian factors that are updated by descent
  double ridge = 0.0;     // if positive, the factors are point estimates with this prior precision
  std::optional<Surrogate> surrogate;
  bool noise_frozen = false;
  Index noise_only_steps = 0;  // for which the factors wait
  double cooling = 0.0;        // a variance that is added to every cell's, and shrinks
  double cooling_rate = 0.0;
  bool bounded = false;  // the sums' entropies are those of these posteriors

  Index order() const { return columns.mean.columns(); }
  bool point() const { return ridge > 0; }
};
BAYESMF_RECORD(State, s.rows, s.row_map, s.row_sums, s.columns, s.column_sums, s.rank, s.noise,
               s.scales, s.weighting, s.nonnegative, s.learns_mean, s.diagonal, s.ridge,
               s.surrogate, s.noise_frozen, s.noise_only_steps, s.cooling, s.cooling_rate,
               s.bounded)

// The share of the observed cells that the factors use up: how easy it is to fit outliers.
inline double parameters_per_cell(const Problem& problem, Index rank) {
  return 1.0 * rank * (problem.data.shape.rows + problem.data.shape.columns) /
         problem.data.observed;
}

enum class Side { rows, columns };

}  // namespace bayesmf::detail
