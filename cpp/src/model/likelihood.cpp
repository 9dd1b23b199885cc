#include "model/likelihood.hpp"

#include "support/linalg.hpp"

namespace bayesmf::detail {

Matrix Likelihood::gains() const {
  return transposed(scaled_rows(transposed(columns.gains), scales.weights));
}

CellModel Likelihood::for_pass(bool single_precision) const {
  CellModel model;
  model.gains = gains();
  model.single_precision = single_precision;
  model.weighting = weighting;
  model.terms = noise.terms();
  model.floor = columns.variance_floor + annealing.variance;
  model.column_floors = scales.floors;
  if (noise.components.size() > 1) model.grid = grid;
  model.deviation_units = columns.deviation_units;
  model.missing_at_random = censoring.curve.random_share;
  if (is_huber_loss(noise)) model.temper();
  return model;
}

double Likelihood::bound(const CellSums& sums) const {
  return sums.log_evidence - noise.divergence + scales.bound();
}

double Likelihood::bound(double cells, double squared_error) const {
  const Component& gaussian = noise.components[0];
  return cells * gaussian.constant - gaussian.quadratic * squared_error - noise.divergence +
         scales.bound();
}

void Likelihood::cool() {
  double narrowest = kInfinity;
  for (const Component& c : noise.components) narrowest = std::min(narrowest, c.deviation);
  annealing.cool();
  const double negligible =
      std::max({0.05 * square(narrowest), columns.variance_floor, prior.least_variance});
  if (annealing.variance < negligible) annealing.variance = 0.0;
}

}  // namespace bayesmf::detail
