#include "model/priors/prior.hpp"

#include <algorithm>
#include <cmath>

#include "special/gamma.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kFlatPrecision = 1e-12;

// The learned mean of the scores is this much less than their mean: a ridge on it, which keeps the
// variance of a constant factor clear of rounding.
constexpr double kMeanShrinkage = 1e-10;

double items_of(const Problem& problem, Side side) {
  return static_cast<double>(side == Side::rows ? problem.data.shape.rows
                                                : problem.data.shape.columns);
}

const FactorSums& sums_of(const State& state, Side side) {
  return side == Side::rows ? state.row_sums : state.column_sums;
}

const FixedPrior* fixed_of(const Problem& problem, const State& state, Side side) {
  const auto& prior = side == Side::rows ? problem.row_prior : problem.column_prior;
  return state.nonnegative && prior ? &*prior : nullptr;
}

Index pinned_of(const Problem& problem, const State& state, Side side) {
  const Index offset = side == Side::rows ? 0 : 1;
  return offset < problem.offsets() ? state.rank + offset : -1;
}

// Offsets have a prior mean of their own, and so may scores. Loadings have zero.
double learned_mean(const Problem& problem, const State& state, Side side, Index k) {
  const double mean = sums_of(state, side).first[k] / items_of(problem, side);
  if (k >= state.rank) return mean;
  return side == Side::rows && state.learns_mean ? (1 - kMeanShrinkage) * mean : 0.0;
}

// The posterior of a coordinate's precision.
Gamma learned_precision(const Problem& problem, const State& state, Side side, Index k) {
  double items = 0.0, energy = 0.0;
  for (const Side each : {Side::rows, Side::columns}) {
    if (each != side && !(k < state.rank && shares_prior(problem, state))) continue;
    const FactorSums& sums = sums_of(state, each);
    items += items_of(problem, each);
    energy += std::max(sums.second(k) - sums.first[k] * learned_mean(problem, state, each, k),
                       sums.spread(k, k));
  }
  return {problem.factor_prior.shape + items / 2, problem.factor_prior.rate + energy / 2};
}

// Row i of `values`, or its only row, times units[i] to the given power.
Matrix times_powers(const Matrix& values, const Matrix& units, double power) {
  const bool one_unit = std::all_of(units.data(), units.data() + units.size(),
                                    [&](double u) { return u == units[0]; });
  Matrix result(one_unit ? values.rows() : units.size(), values.columns());
  for (Index i = 0; i < result.rows(); ++i) {
    const double factor = std::pow(units[one_unit ? 0 : i], power);
    for (Index k = 0; k < result.columns(); ++k)
      result(i, k) = factor * row_or_shared(values, i)[k];
  }
  return result;
}

double side_bound(const Problem& problem, const State& state, Side side) {
  const FactorSums& sums = sums_of(state, side);
  const double items = items_of(problem, side);
  if (fixed_of(problem, state, side)) {
    return sums.entropy - sums.penalty +
           log_prior_normalizer(family_of(problem, state, side), static_cast<Index>(items));
  }
  double total = sums.entropy;
  const Gamma& prior = problem.factor_prior;
  for (Index k = 0; k < state.order(); ++k) {
    if (k == pinned_of(problem, state, side)) continue;
    total += items * ((state.nonnegative ? std::log(2.0) : 0.0) - kLogTwoPi / 2);
    if (state.point()) {
      total += (items * std::log(state.ridge) - state.ridge * sums.second(k)) / 2;
    } else if (side == Side::rows || k >= state.rank || !shares_prior(problem, state)) {
      // With its best posterior, a precision integrates out. A shared one is counted once.
      const Gamma q = learned_precision(problem, state, side, k);
      total += prior.shape * std::log(prior.rate) - log_gamma(prior.shape) -
               q.shape * std::log(q.rate) + log_gamma(q.shape);
    }
  }
  return total;
}

}  // namespace

FactorFamily family_of(const Problem& problem, const State& state, Side side) {
  FactorFamily family;
  family.nonnegative = state.nonnegative;
  family.point = state.point();
  family.diagonal = state.diagonal;
  if (const Index k = pinned_of(problem, state, side); k >= 0) family.fixed = {k};
  family.rounding = problem.data.rounding();
  // Sweeps are worth repeating while they are cheap beside the products that feed them.
  family.most_sweeps = state.surrogate ? 2 : 6;
  family.least_share = 0.02;
  family.least_gain = 0.1 * problem.tol * problem.data.observed / items_of(problem, side);
  if (const FixedPrior* fixed = fixed_of(problem, state, side)) {
    family.prior_mean = spread_over(fixed->mean, state.order());
    family.prior_precision = spread_over(fixed->precision, state.order());
    if (side == Side::columns && !state.scales.weights.empty()) {
      family.prior_mean = times_powers(family.prior_mean, state.scales.weights, 1);
      family.prior_precision = times_powers(family.prior_precision, state.scales.weights, -2);
    }
    return family;
  }
  family.prior_mean = Matrix(1, state.order());
  family.prior_precision = Matrix(1, state.order());
  for (Index k = 0; k < state.order(); ++k) {
    if (family.is_fixed(k)) {
      family.prior_precision[k] = 1.0;
    } else if (state.point()) {
      family.prior_precision[k] = k < state.rank ? state.ridge : kFlatPrecision;
    } else {
      family.prior_mean[k] = learned_mean(problem, state, side, k);
      family.prior_precision[k] = learned_precision(problem, state, side, k).mean();
    }
  }
  return family;
}

Matrix centered_scores(const State& state, const FactorSums& sums, Index rows) {
  Matrix second = sums.second();
  if (state.learns_mean)
    add(second, inner_products(sums.first, sums.first), (kMeanShrinkage - 1) / rows);
  return second;
}

void add_prior_terms(const Problem& problem, const State& state,
                     std::vector<ScaleObjective>& objectives) {
  if (fixed_of(problem, state, Side::columns)) return;  // it is in the data's units
  const FactorFamily family = family_of(problem, state, Side::columns);
  const Index free =
      state.order() - static_cast<Index>(family.fixed.size());  // the fixed one is last
  for_each_index(state.columns.mean.rows(), problem.threads, 40.0 * free, [&](Index j) {
    ScaleObjective objective = objectives[j];
    objective.count += state.point() ? 0 : free;
    for_each_marginal(state.columns, j, free, [&](Index k, double mean, double variance) {
      objective.squares += family.prior_precision[k] * (square(mean) + variance);
      objective.shifts += family.prior_precision[k] * family.prior_mean[k] * mean;
    });
    objectives[j] = objective;
  });
}

double factor_bound(const Problem& problem, const State& state) {
  return side_bound(problem, state, Side::rows) + side_bound(problem, state, Side::columns);
}

double log_prior_normalizer(const FactorFamily& family, Index items) {
  const Index distinct = std::max(family.prior_mean.rows(), family.prior_precision.rows());
  double total = 0.0;
  for (Index i = 0; i < distinct; ++i) {
    for (Index k = 0; k < family.prior_mean.columns(); ++k) {
      if (family.is_fixed(k)) continue;
      const double precision = row_or_shared(family.prior_precision, i)[k];
      total += (std::log(precision) - kLogTwoPi) / 2;
      if (!family.nonnegative) continue;
      total -= std::log(
          std::erfc(-row_or_shared(family.prior_mean, i)[k] * std::sqrt(precision / 2)) / 2);
    }
  }
  return total * static_cast<double>(items) / static_cast<double>(distinct);
}

bool shares_prior(const Problem& problem, const State& state) {
  return !fixed_of(problem, state, Side::rows) && !fixed_of(problem, state, Side::columns);
}

double balance(const Problem& problem, const State& state, double size) {
  if (state.point()) return 1.0;
  // With y its square, maximise (N - D) log(y) / 2 - shape log(rate + size (y + 1/y) / 2).
  const double rows = items_of(problem, Side::rows), columns = items_of(problem, Side::columns);
  const double shape = problem.factor_prior.shape + (rows + columns) / 2,
               excess = (rows - columns) / 2;
  const double pull = excess * problem.factor_prior.rate / size;
  const double root = std::sqrt(square(pull) + square(shape) - square(excess));
  return std::sqrt(pull > 0 ? (pull + root) / (shape - excess) : (shape + excess) / (root - pull));
}

std::optional<FixedPrior> fixed_prior(const TruncatedPrior& prior, const Matrix& units) {
  const Matrix mean = prior.mean.empty() ? Matrix(1, 1) : times_powers(prior.mean, units, -1);
  if (!prior.precision.empty()) return FixedPrior{mean, times_powers(prior.precision, units, 2)};
  const double energy = dot(mean, mean);
  if (energy == 0) return std::nullopt;
  return FixedPrior{mean, Matrix(1, 1, static_cast<double>(mean.size()) / energy)};
}

Matrix spread_over(const Matrix& values, Index order) {
  return values.columns() == order ? values : product(values, Matrix(1, order, 1.0));
}

}  // namespace bayesmf::detail
