// A model as its parts, with the posteriors of both factors.
#pragma once

#include "model/coordinates.hpp"
#include "model/likelihood.hpp"
#include "model/prior.hpp"

namespace bayesmf::detail {

// A value: nothing that it points to is ever changed, so a copy is independent of the original.
struct State {
  Coordinates coordinates;
  AnyPrior row_prior, column_prior;
  Likelihood likelihood;

  Index rank = 0;  // the number of free coordinates
  Index n_rows = 0;
  Handle rows;
  Matrix row_map;  // still to be applied to `rows`; the sums already include it
  FactorSums row_sums;
  Factor columns;
  FactorSums column_sums;
  Matrix inclusion;  // as in SolvedColumns

  Index order() const { return columns.mean.columns(); }
  Index items(Side side) const { return side == Side::rows ? n_rows : columns.mean.rows(); }
  const FactorSums& sums(Side side) const { return side == Side::rows ? row_sums : column_sums; }
  const Prior& prior(Side side) const { return side == Side::rows ? *row_prior : *column_prior; }
  ItemPrior item_prior(Side side) const { return prior(side).of_items(*this, side); }
  Symmetry symmetry() const { return std::min(row_prior->symmetry(), column_prior->symmetry()); }
  RowSource row_source() const { return {rows, row_map}; }

  // The ELBO needs the posteriors' entropy, which is unknown from a change of them to the next
  // step.
  bool has_bound() const { return !std::isnan(row_sums.entropy); }
  void forget_bound() { row_sums.entropy = kNaN; }
  // Both factors' part of the ELBO.
  double factor_bound() const {
    return row_prior->bound(*this, Side::rows) + column_prior->bound(*this, Side::columns);
  }
};
BAYESMF_RECORD(State, s.coordinates, s.row_prior, s.column_prior, s.likelihood, s.rank, s.n_rows,
               s.rows, s.row_map, s.row_sums, s.columns, s.column_sums, s.inclusion)

// Whether the noise is so far above the rounding of floats that they will do for the work on cells
// of this mean square, in weighted units.
bool suits_floats(const State& state, double mean_square);

// The row step under this model, for a fit, a stream or new rows alike.
Sweep sweep_from(const State& state, const Effort& effort, bool single_precision, int threads);

// The same step, repeated from the prior's mean until each row has settled.
Settle settle_from(const State& state, double rounding, bool single_precision, int threads);

MeasureRows measure_from(const State& state);

}  // namespace bayesmf::detail
