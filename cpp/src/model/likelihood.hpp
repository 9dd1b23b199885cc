// The likelihood of measurements: a cell is the low-rank part plus noise, which is a mixture times
// the scales of the cell's row and column. It owns those parameters, and learns them from sums.
#pragma once

#include "likelihoods/density.hpp"
#include "model/scales.hpp"

namespace bayesmf::detail {

// What the latest screen for wild cells found. The matrices are 1 x columns, or empty before it.
struct Screening : ScreenSums {
  bool on = false;
  double bound = 0.0;      // the ELBO's term for the cells that are left out
  double pull = 0.0;       // as in CellModel
  Matrix deviations = {};  // of the noise that it went by, in the data's units
};
BAYESMF_DERIVED_RECORD(Screening, ScreenSums, s.on, s.bound, s.pull, s.deviations)

inline bool screens(Screen wanted, NoiseFamily named) {
  return wanted == Screen::automatic ? named != NoiseFamily::gaussian : wanted == Screen::on;
}

struct Likelihood {
  ColumnUnits columns;
  Censoring censoring;
  std::optional<OutlierGrid> grid;
  NoisePrior prior;

  Mixture noise;
  Scales scales;
  Weighting weighting = Weighting::cellwise;
  Annealing annealing;
  Screening screening;          // its energies are without the columns' weights
  bool learns = true;           // or else its parameters are held
  double variance_scale = 1.0;  // calibrates the variances of the low-rank part

  bool uniform() const { return weighting == Weighting::uniform; }
  bool cellwise() const { return weighting == Weighting::cellwise; }
  double bulk_variance() const { return detail::bulk_variance(noise); }
  double narrowest_deviation() const;
  // 1 x columns: from the data's units to weighted working units.
  Matrix gains() const;
  CellModel for_pass(bool single_precision) const;
  // ColumnUnits::tie_slack, in weighted units.
  Matrix slack() const;
  ScreenLimits screen_limits() const;
  // Those of these cells, in each column, that the screen has kept.
  Matrix kept(const Matrix& n_observed) const;

  // Its part of the ELBO, from the sums of a cellwise pass, or from a Gaussian's sum of E[e^2].
  double bound(const CellSums& sums) const;
  double bound(double cells, double squared_error) const;

  // These two update the noise from those sums.
  void learn(const CellSums& sums) { noise = updated(noise, sums.components, prior); }
  void learn(double cells, double error) { noise = single_gaussian(cells, error, prior); }
  void lower_floors() { detail::lower_floors(scales, columns, bulk_variance()); }
  // Shrinks the annealing variance, to zero once it no longer matters.
  void cool();
};
BAYESMF_RECORD(Likelihood, s.columns, s.censoring, s.grid, s.prior, s.noise, s.scales, s.weighting,
               s.annealing, s.screening, s.learns, s.variance_scale)

}  // namespace bayesmf::detail
