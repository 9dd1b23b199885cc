#include "methods/gaussian/start/coarse.hpp"

#include <algorithm>
#include <cmath>

#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/start/gaussian.hpp"
#include "methods/gaussian/step.hpp"
#include "model/column_weights.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kLongOverShort = 5;                    // in the sample, and the whole over that
constexpr double kFewestCells = 2e5, kMostCells = 4e6;  // of the sample
constexpr Index kMostIterations = 200;
// More sweeps under a Huber loss let the factors take in long runs of outliers, such as a person
// who stands still.
constexpr double kHuberShrinkage = 3.0, kMostHuberSweeps = 8;
constexpr int kScaleSweeps = 2;  // each saves about one whole iteration, at a quarter of its cost
// With fewer cells for each factor, a new row or column would fit its outliers. The further factors
// are then added later, when those are known.
constexpr double kCellsForFactor = 4;

Matrix at_columns(const Matrix& row, const std::vector<Index>& columns) {
  return transposed(rows_of(transposed(row), columns));
}

// The problem of some rows and columns, in the units of the whole.
Problem part_of(const Problem& whole, Executor& executor, const std::vector<Index>& columns) {
  Problem part = whole;
  part.executor = &executor;
  Profile& data = part.data;
  for (Matrix* each : {&data.units, &data.gains, &data.tie_slack, &data.medians, &data.spreads})
    *each = at_columns(*each, columns);
  data.constant.clear();
  for (const Index j : columns) data.constant.push_back(whole.data.constant[j]);
  const Profile counted = profile_in_units(executor, data.units);
  data.shape = counted.shape, data.summary = counted.summary, data.energy = counted.energy;
  data.observed = counted.observed, data.n_observed = counted.n_observed;
  data.nonzero = counted.nonzero, data.n_nonzero = counted.n_nonzero;
  part.coordinates.known = Matrix(data.shape.columns, 0);
  part.likelihood.columns = data;
  return part;
}

// Makes a side's sums those of so many times as many items, which leaves its prior as it is.
void multiply(FactorSums& sums, double times) {
  for (Matrix* each : {&sums.first, &sums.means, &sums.spread}) *each = scaled(*each, times);
}

// Every row is scored as a new row would be.
void extend_rows(const Problem& problem, bool has_constant_weights, State& state) {
  multiply(state.row_sums, 1.0 * problem.data.shape.rows / state.n_rows);
  state.n_rows = problem.data.shape.rows;
  state.row_map = {};
  const bool floats = sweep_from(problem, state).cells.single_precision;
  Settle request = settle_from(state, problem.data.rounding(), floats, problem.threads);
  request.limits.judges_cells = request.heavy_tails = false;
  if (has_constant_weights) {
    // One exact step then does it, and the next sweep finds the covariances.
    request.cells.weighting = problem.data.gaussian_weighting();
    request.prior.descends = false;
    request.prior.form = Covariance::none;
  }
  state.rows = problem.executor->run(request).rows;
}

// Each column begins as its median, and is then regressed on the rows under a Huber loss whose
// delta shrinks to the noise.
void extend_columns(const Problem& problem, State& state) {
  const Profile& data = problem.data;
  Likelihood& likelihood = state.likelihood;
  Scales& scales = likelihood.scales;
  const Index columns = data.shape.columns;
  likelihood.columns = data;
  if (!scales.weights.empty()) {
    std::vector<double> weights(scales.weights.data(), scales.weights.row(1));
    scales.weights = Matrix(1, columns, median(weights));
  }
  likelihood.lower_floors();
  multiply(state.column_sums, 1.0 * columns / state.items(Side::columns));

  const Matrix ones = solve_positive(state.row_sums.second(), transposed(state.row_sums.first));
  state.columns = {scaled_rows(product_transposed(transposed(data.medians), ones), scales.weights),
                   {}};
  for (Index j = 0; j < columns && state.coordinates.center == Center::both; ++j)
    state.columns.mean(j, state.rank + 1) =
        state.coordinates.sample_offset_unit * data.gains[j] * scales.weight(j);

  const double noise = std::sqrt(likelihood.bulk_variance());
  const double excess = std::max(scales.weight(0) / noise, 1.0);
  const double sweeps =
      std::min(1 + std::floor(std::log(excess) / std::log(kHuberShrinkage)), kMostHuberSweeps);
  Matrix huber = huber_loss().terms();
  for (double sweep = 0; sweep < sweeps; ++sweep) {
    const double delta = noise * std::pow(excess, 1 - (sweep + 1) / sweeps);
    huber(0, term::absolute) = 1 / delta;
    state.columns = stepped_columns(problem, state, huber, square(delta));
  }
  state.column_sums = sums_of(state.columns, problem.threads);
}

// Under the sample's noise and its prior of the scales, which columns of one weight would spoil.
void weigh_columns(const Problem& problem, State& state) {
  for (int pass = 0; pass < kScaleSweeps && problem.scaling.columns; ++pass) {
    Sweep sweep = sweep_from(problem, state);
    sweep.cells.weighting = Weighting::cellwise;
    sweep.update_rows = sweep.collect_columns = false;
    sweep.collect_column_noise = true;
    state.likelihood.scales.column_sums = {};
    reweigh(state, state.likelihood.kept(problem.data.n_observed), problem.executor->run(sweep),
            problem.threads);
    state.likelihood.lower_floors();
  }
}

}  // namespace

std::optional<State> coarse_start(const Problem& problem, const NoiseRecipe& recipe,
                                  std::uint32_t seed, Index attempt, Monitor& monitor) {
  const Profile& data = problem.data;
  const Shape& shape = data.shape;
  const Index longer = std::max(shape.rows, shape.columns);
  const double in_line = data.observed / longer;
  const double lines = std::ceil(
      std::max(kLongOverShort * std::min(shape.rows, shape.columns), kFewestCells / in_line));
  if (kLongOverShort * lines > longer || lines * in_line > kMostCells || !problem.is_well_linked ||
      data.has_sides() || problem.coordinates.n_supplied() > 0 || problem.likelihood.grid ||
      shape.implicit_zeros)
    return std::nullopt;

  const bool tall = shape.rows == longer, robust = needs_robust_start(problem, recipe);
  // These columns share one Gram matrix, which a Huber loss would turn into one for each.
  if (!tall && !robust && data.complete()) return std::nullopt;
  Random random(seed, 3000 + attempt);
  Gather request{all_of(shape.rows), all_of(shape.columns)};
  (tall ? request.rows : request.columns) = stratified(longer, static_cast<Index>(lines), random);
  const Shape part{static_cast<Index>(request.rows.size()),
                   static_cast<Index>(request.columns.size()), shape.single_precision, false};
  LocalExecutor executor(observations_of(problem.executor->run(request).cells, part),
                         problem.threads, monitor.callbacks().poll);
  Problem sample = part_of(problem, executor, request.columns);
  if (robust && !problem.fixed_rank)
    sample.most_rank = std::min(sample.most_rank, static_cast<Index>(in_line / kCellsForFactor));
  // Under constant weights, full covariances on the sample cost less than a descent on the whole.
  if (!robust) sample.most_exact_work *= problem.all_cells / sample.data.observed * kLongOverShort;
  State state = converged(sample, linear_start(sample, recipe, seed, attempt, monitor),
                          kMostIterations, seed, monitor);

  state.coordinates = problem.coordinates;
  state.likelihood.screening = problem.likelihood.screening;
  state.likelihood.annealing.variance = 0.0;
  state.forget_bound();
  if (suits_descent(problem, state, state.rank)) begin_descent(state);
  if (tall) {
    extend_rows(problem, !robust, state);
  } else {
    Store rows;
    rows.rows.start = executor.run(Fetch{state.row_source()});
    state.rows = problem.executor->run(rows).rows;
    state.row_map = {};
    extend_columns(problem, state);
  }
  screen(problem, state);
  if (!tall) weigh_columns(problem, state);
  return with_bound(problem, state);
}

}  // namespace bayesmf::detail
