// What is learned of counts before any model.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "methods/gamma/state.hpp"
#include "passes/counts.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// Floats halve the time. They are used where that matters, and no count is so large that their
// rounding would show beside its noise.
constexpr double kFewestForFloats = 2e5, kLargestForFloats = 1e5;
// This many cells give the dispersion to a few per cent.
constexpr double kSampledCells = 3e4, kFewestSampledRows = 200;
// A column whose weights would all be within this of 1 can do with a single weight.
constexpr double kNegligibleExcess = 0.05;
// A pass may visit as many zeros as there are other cells, or this many, which take a millisecond.
constexpr double kFreeZeros = 3e5;

// Columns in proportion to their shares, since small counts say little of the dispersion.
std::vector<Index> sample_columns(const Matrix& shares, double wanted, Random& random) {
  std::vector<Index> chosen;
  double reached = random.uniform();
  for (Index j = 0; j < shares.size(); ++j) {
    reached += wanted >= shares.size() ? 1.0 : std::min(wanted * shares[j], 1.0);
    if (reached >= 1) chosen.push_back(j), reached -= 1;
  }
  return chosen;
}

void draw_sample(CountProblem& problem) {
  const Shape& shape = problem.data.shape;
  const double cells = kSampledCells * shape.rows * shape.columns / problem.data.observed;
  const double rows = std::min(
      std::max({kFewestSampledRows, cells / shape.columns, std::sqrt(cells)}), 1.0 * shape.rows);
  Random random(0, 1);
  problem.sampled_rows = stratified(shape.rows, static_cast<Index>(rows), random);
  const Gather request{problem.sampled_rows,
                       sample_columns(problem.model.shares, std::ceil(cells / rows), random)};
  problem.sample = problem.executor->run(request).cells.clone();
  for (Index c = 0; c < problem.sample.rows(); ++c) {
    double& column = problem.sample(c, cell::column);
    column = static_cast<double>(request.columns[static_cast<Index>(column)]);
  }
}

void describe_columns(CountProblem& problem, const Matrix& totals) {
  const Profile& data = problem.data;
  CountModel& model = problem.model;
  const double typical = (problem.total + 0.5) / data.observed;
  model.shares = Matrix(1, data.shape.columns);
  model.levels = Matrix(1, data.shape.columns);
  for (Index j = 0; j < data.shape.columns; ++j) {
    // Half a count more keeps an empty column positive, and gives a missing one the mean.
    model.shares[j] = (totals[j] + 0.5) / (data.n_observed[j] + 0.5 / typical);
    // For Poisson counts, E[x (x - 1)] = m^2.
    model.levels[j] = totals[j] > 0 ? std::max(data.energy[j] / totals[j] - 1, 0.0) : 0.0;
  }
  model.mean_depth = sum(model.shares);
  model.shares = scaled(model.shares, 1 / model.mean_depth);
}

}  // namespace

CountProblem count_problem(Executor& executor, const CountOptions& options) {
  CountProblem problem;
  problem.executor = &executor;
  problem.options = options;
  problem.threads = available_threads(options.threads);
  const CountTotals found = executor.run(SurveyCounts{});

  const Shape shape = executor.shape();
  const Profile& data = problem.data = profile_in_units(executor, Matrix(1, shape.columns, 1.0));
  require(data.observed > 0, "Every cell of X is missing, so there is nothing to fit.");
  require_no_negative(found);
  require_countable(data);

  problem.total = sum(found.columns);
  problem.single_precision = data.nonzero >= kFewestForFloats && data.peak <= kLargestForFloats &&
                             problem.total >= data.nonzero / kLargestForFloats;
  describe_columns(problem, found.columns);
  CountModel& model = problem.model;
  model.largest_count = data.peak;
  model.fractional_share = found.n_fractional / std::max(data.nonzero, 1.0);
  if (square(problem.total) > 0) {
    const double second = shape.rows * found.squared_depth / square(problem.total);
    model.depth_spread = std::sqrt(std::max(second - 1, 0.0));
  }

  const Matrix& known = options.known_components;

  problem.known = Matrix(shape.columns, known.rows());
  for (Index k = 0; k < known.rows(); ++k) {
    const double total = sum(known.slice(k, k + 1));
    for (Index j = 0; j < shape.columns; ++j) problem.known(j, k) = known(k, j) / total;
  }
  if (!options.dispersion) draw_sample(problem);
  return problem;
}

void set_dispersion(const CountProblem& problem, CountState& state, double dispersion) {
  const Profile& data = problem.data;
  const Matrix& levels = problem.model.levels;
  std::vector<Index> order;
  for (Index j = 0; j < levels.size(); ++j) {
    if (dispersion * levels[j] > kNegligibleExcess || data.observed - data.nonzero <= kFreeZeros)
      order.push_back(j);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return levels[a] > levels[b]; });
  state.dispersion = dispersion;
  state.cellwise = Matrix(1, levels.size());
  double zeros = std::max(data.nonzero, kFreeZeros);
  for (const Index j : order) {
    if ((zeros -= data.n_observed[j] - data.n_nonzero[j]) < 0) break;
    state.cellwise[j] = 1;
  }
}

double saturated_likelihood(const CountProblem& problem, double dispersion) {
  return problem.executor->run(SurveyCounts{dispersion}).saturated;
}

}  // namespace bayesmf::detail
