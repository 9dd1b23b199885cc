#include "fit/step.hpp"

#include <algorithm>
#include <cmath>

#include "factors/systems.hpp"
#include "fit/priors.hpp"
#include "fit/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// A feature's weight has a prior worth this many cells at weight 1, which keeps a column that one
// factor can fit exactly from taking over.
constexpr double kPriorCells = 4.0;

constexpr double kSampledCells = 6000;

double weight_of(const State& state, Index j) {
  return state.feature_weights.empty() ? 1.0 : state.feature_weights[j];
}

// The bound's terms for the feature weights: the cells' Jacobian, and the weights' prior.
double weights_bound(const Problem& problem, const State& state) {
  double total = 0.0;
  for (Index j = 0; j < state.feature_weights.size(); ++j) {
    const double weight = state.feature_weights[j];
    total += (problem.data.counts[j] + kPriorCells) * std::log(weight) +
             kPriorCells * (1 - square(weight)) / 2;
  }
  return total;
}

// The f that maximises cells log f - f^2 squares / 2 + f shifts.
double best_multiplier(double cells, double squares, double shifts) {
  return (shifts + std::sqrt(square(shifts) + 4 * cells * squares)) / (2 * squares);
}

// The mixture's update, from the same sums, corrects the common scale. So that is left out here.
Matrix reweighted(const Problem& problem, const State& state, const Statistics& found) {
  const double common =
      best_multiplier(problem.data.observed, sum(found.column_square), sum(found.column_shift));
  Matrix weights = state.feature_weights.clone();
  for (Index j = 0; j < weights.size(); ++j) {
    weights[j] *=
        best_multiplier(problem.data.counts[j] + kPriorCells,
                        square(common) * found.column_square[j] + kPriorCells * square(weights[j]),
                        common * found.column_shift[j]);
  }
  return weights;
}

// For one Gaussian. Its precision is updated next and makes up for any common factor, which is
// therefore set to suit the weights' prior.
Matrix best_weights(const Profile& data, const Matrix& errors, double precision) {
  Matrix weights(1, errors.size());
  for (Index j = 0; j < weights.size(); ++j) {
    weights[j] = best_multiplier(data.counts[j] + kPriorCells,
                                 precision * std::max(errors[j], 0.0) + kPriorCells, 0.0);
  }
  return scaled(weights, std::sqrt(static_cast<double>(weights.size()) / dot(weights, weights)));
}

// Takes in the new rows and solves the columns. Returns the solver's fits, unless cellwise.
Matrix update_factors(const Problem& problem, const Pass& pass, const Outcome& outcome,
                      State& state) {
  const Statistics& found = outcome.statistics;
  state.rows = outcome.rows;
  state.row_map = {};
  state.row_sums = found.rows;

  const bool uniform = state.weighting == Weighting::uniform,
             cellwise = state.weighting == Weighting::cellwise;
  const Matrix gram = uniform ? pack_symmetric(found.rows.second()) : found.column_gram;
  const Matrix rhs = state.stand_in
                         ? product(state.stand_in->columns, found.column_rhs, problem.threads)
                         : found.column_rhs;
  Matrix fits = Matrix::uninitialized(cellwise ? 0 : rhs.rows(), 2);
  Systems systems{gram.data(), uniform ? 0 : gram.columns(), rhs.data(), rhs.columns(),
                  cellwise ? 1.0 : pass.precision};
  if (!state.feature_weights.empty()) systems.item_weights = state.feature_weights.data();
  if (!cellwise) systems.fits = fits.data();

  const FactorFamily family = family_of(problem, state, Side::columns);
  const bool shared = uniform && !family.nonnegative && !systems.item_weights;
  state.columns = {
      state.columns.mean.clone(),
      Matrix::uninitialized(shared ? 1 : rhs.rows(), covariance_size(family.form(), state.order())),
      family.form()};
  state.column_sums = solve_all(family, systems, state.columns, problem.threads);
  state.bounded = true;
  rotate(problem, state);
  return fits;
}

Step cellwise_step(const Problem& problem, const State& state) {
  Pass pass = sweep_from(problem, state);
  pass.update_rows = state.noise_only_steps == 0;
  pass.collect_columns = pass.update_rows;
  const Outcome outcome = problem.executor->run(pass);
  const Statistics& found = outcome.statistics;

  Step step{{}, state, kNaN, found.noise};
  if (state.bounded) {
    step.bound = found.noise.log_evidence - state.noise.divergence + weights_bound(problem, state) +
                 factor_bound(problem, state);
  }
  if (pass.update_rows) {
    update_factors(problem, pass, outcome, step.cautious);
  } else {
    --step.cautious.noise_only_steps;
  }
  step.next = step.cautious;
  if (state.noise_frozen) return step;
  step.next.noise = updated(state.noise, found.noise.components, problem.noise_prior);
  if (!found.column_square.empty()) step.next.feature_weights = reweighted(problem, state, found);
  return step;
}

// One Gaussian's squared error follows from the Gram sums, after both factors have moved.
Step gaussian_step(const Problem& problem, const State& state) {
  const Profile& data = problem.data;
  const Pass pass = sweep_from(problem, state);
  State next = state;
  const Matrix fits = update_factors(problem, pass, problem.executor->run(pass), next);

  const Matrix energy =
      state.stand_in ? Matrix(1, fits.rows(), state.stand_in->energy / fits.rows()) : data.energy;
  const Matrix errors = squared_errors(energy, fits, state.feature_weights);
  if (!state.feature_weights.empty())
    next.feature_weights = best_weights(data, errors, pass.precision);
  double error = 0.0, total = 0.0;
  for (Index j = 0; j < errors.size(); ++j) {
    error += square(weight_of(next, j)) * errors[j];
    total += square(weight_of(next, j)) * energy[j];
  }
  const double cells = state.stand_in ? 1.0 * data.shape.rows * data.shape.columns : data.observed;
  error = std::max(error, 10 * data.rounding() * total) + cells * data.variance_floor;
  // A rank near full can fit the rounding of the values, and would drive the noise to nothing.
  const bool near_full =
      !problem.fixed_rank && 2 * state.rank > std::min(data.shape.rows, data.shape.columns);
  next.noise = single_gaussian(
      cells, std::max(error, near_full ? cells * data.least_variance : 0.0), problem.noise_prior);

  const Component& noise = next.noise.components[0];
  const double bound = cells * noise.constant - noise.quadratic * error - next.noise.divergence +
                       weights_bound(problem, next) + factor_bound(problem, next);
  // That error is a difference of large sums. Once little of it is left, look at each cell.
  const double trusted = data.shape.single_precision ? 2e-4 : 1e-8;
  if (error < trusted * total && !data.shape.implicit_zeros && !state.stand_in)
    next.weighting = Weighting::cellwise;
  return {next, next, bound, {}};
}

}  // namespace

Step take_step(const Problem& problem, const State& state) {
  return state.weighting == Weighting::cellwise ? cellwise_step(problem, state)
                                                : gaussian_step(problem, state);
}

Pass sweep_from(const Problem& problem, const State& state) {
  Pass pass;
  pass.rows = state.rows;
  pass.row_map = state.row_map;
  pass.gains = problem.data.gains;
  pass.feature_weights = state.feature_weights;
  pass.columns = state.columns;
  pass.weighting = state.weighting;
  pass.terms = state.noise.terms();
  pass.precision = 2 * pass.terms(0, term::quadratic);
  pass.floor = problem.data.variance_floor + state.cooling;
  pass.row_family = family_of(problem, state, Side::rows);
  if (state.noise.components.size() > 1) pass.grid = problem.grid;
  if (state.weighting == Weighting::uniform) {
    pass.shared_gram = second_moments(state.columns, state.feature_weights, problem.threads);
  }
  if (state.stand_in) {
    pass.stand_in = state.stand_in->rows;
    pass.gains = {};
    pass.columns = {inner_products(state.stand_in->columns, state.columns.mean, problem.threads),
                    {},
                    Covariance::none};
  }
  return pass;
}

Matrix sample_cells(const Problem& problem, const State& state, std::uint32_t seed) {
  Pass pass;
  pass.task = Task::residuals;
  pass.weighting = constant_weighting(problem.data);
  pass.rows = state.rows;
  pass.row_map = state.row_map;
  pass.gains = problem.data.gains;
  pass.columns = state.columns;
  pass.spacing = std::max(1.0, problem.data.observed / kSampledCells);
  pass.seed = seed;
  return problem.executor->run(pass).statistics.cells;
}

Weighting constant_weighting(const Profile& data) {
  return data.complete() ? Weighting::uniform : Weighting::masked;
}

Matrix squared_errors(const Matrix& energy, const Matrix& fits, const Matrix& feature_weights) {
  Matrix errors = energy.clone();
  for (Index j = 0; j < errors.size(); ++j) {
    // The right-hand side was of weighted cells.
    errors[j] += fits(j, 0) - 2 * fits(j, 1) / (feature_weights.empty() ? 1.0 : feature_weights[j]);
  }
  return errors;
}

}  // namespace bayesmf::detail
