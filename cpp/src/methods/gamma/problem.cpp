#include "methods/gamma/problem.hpp"

#include <algorithm>
#include <cmath>

#include "fit/monitor.hpp"
#include "passes/counts.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// Floats halve the time. They are used where that matters, and no count is so large that their
// rounding would show beside its noise.
constexpr double kFewestForFloats = 2e5, kLargestForFloats = 1e5;
// A row counts as at most this many typical ones, so that a few deep rows do not set the priors and
// the dispersions of the rest. Depths that span 30 times stay as they are.
constexpr double kMostDepthRatio = 10;
// The search may have this many components beyond the final rank, which avoids most poor optima.
constexpr Index kSurplus = 4;

void describe_columns(CountProblem& problem, const CountTotals& found) {
  problem.deepest = kMostDepthRatio * std::exp(found.log_depth / std::max(found.n_depths, 1.0));
  const Matrix& totals = found.columns;
  const Matrix capped = found.largest_depth > problem.deepest
                            ? problem.executor->run(SurveyCounts{{}, problem.deepest}).columns
                            : totals;
  const Profile& data = problem.data;
  CountModel& model = problem.model;
  const double typical = (sum(capped) + 0.5) / data.observed;
  model.shares = Matrix(1, data.shape.columns);
  model.levels = Matrix(1, data.shape.columns);
  for (Index j = 0; j < data.shape.columns; ++j) {
    // Half a count more keeps an empty column positive, and gives a missing one the mean.
    model.shares[j] = (capped[j] + 0.5) / (data.n_observed[j] + 0.5 / typical);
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
  problem.screens = options.screen != Screen::off;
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
  describe_columns(problem, found);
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

  const Index room = std::min(shape.rows, shape.columns);
  if (options.n_components) {
    problem.most_learned = *options.n_components - known.rows();
  } else if (problem.total > 0) {
    problem.most_learned = std::min(options.max_components.value_or(kDefaultMostRank), room);
  }
  if (problem.most_learned > 0)
    problem.most_width = std::min(problem.most_learned + kSurplus, room);
  return problem;
}

}  // namespace bayesmf::detail
