#include "model/likelihood.hpp"

#include "support/linalg.hpp"

namespace bayesmf::detail {

Matrix Likelihood::gains() const { return scaled_columns(columns.gains, scales.weights); }

CellModel Likelihood::for_pass(bool single_precision) const {
  CellModel model;
  model.gains = gains();
  model.single_precision = single_precision;
  model.weighting = weighting;
  model.terms = noise.terms();
  model.floor = columns.variance_floor + annealing.variance;
  model.column_floors = scales.floors;
  if (noise.components.size() > 1) model.grid = grid;
  // To a pass, the planes of a colour image are one tall image.
  if (model.grid && !grid->whole_matrix) model.grid->height = columns.units.size() / grid->width;
  model.deviation_units = columns.deviation_units;
  model.missing_at_random = censoring.curve.random_share;
  model.pull = screening.pull;
  // A Huber loss needs no screen.
  if (is_huber_loss(noise)) model.temper(), model.pull = kInfinity;
  return model;
}

Matrix Likelihood::slack() const {
  if (columns.tie_slack.empty()) return {};
  return scaled_columns(columns.tie_slack, scales.weights);
}

ScreenLimits Likelihood::screen_limits() const {
  // A row that is noisy all over has no wild cells in particular, so its limit grows with its
  // median error. But one huge cell raises that median too, and so the growth has a cap.
  constexpr double kMostRowFactor = 3.0;  // at 8, real tables did no better
  double quiet = 1.0, most_factor = kMostRowFactor;
  if (const auto& prior = scales.row_prior) {
    // The limit begins at the quiet rows', and may grow to that of the noisiest. The prior's least
    // strength hides how far they differ, but the ratio of their two means shows it.
    quiet = 1 / std::sqrt(prior->mean);
    const double to_typical = std::max(scales.typical_row_scale() / quiet, 1.0);
    const double log_variance = std::max(1 / (2 * prior->degrees_of_freedom), std::log(to_typical));
    most_factor *= to_typical * std::exp(kWildLimit * std::sqrt(log_variance));
  }
  Matrix allowed = slack();
  for (Index j = 0; j < std::min(allowed.size(), scales.floors.size()); ++j)
    allowed[j] = std::sqrt(square(allowed[j]) + scales.floors[j]);
  return {screening.on,
          quiet * std::sqrt(square(widest_deviation(described(noise, 1.0))) + annealing.variance),
          allowed, most_factor};
}

Matrix Likelihood::kept(const Matrix& n_observed) const {
  Matrix cells = n_observed.clone();
  add(cells, screening.n_left_out, -1.0);
  return cells;
}

double Likelihood::bound(const CellSums& sums) const {
  return sums.log_evidence - noise.divergence + scales.bound() + screening.bound;
}

double Likelihood::bound(double cells, double squared_error) const {
  const Component& gaussian = noise.components[0];
  return cells * gaussian.constant - gaussian.quadratic * squared_error - noise.divergence +
         scales.bound() + screening.bound;
}

double Likelihood::narrowest_deviation() const {
  double narrowest = kInfinity;
  for (const Component& c : noise.components) narrowest = std::min(narrowest, c.deviation);
  return narrowest;
}

void Likelihood::cool() {
  annealing.cool();
  const double negligible = std::max(
      {0.05 * square(narrowest_deviation()), columns.variance_floor, prior.least_variance});
  if (annealing.variance < negligible) annealing.variance = 0.0;
}

}  // namespace bayesmf::detail
