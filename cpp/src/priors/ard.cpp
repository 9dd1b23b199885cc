#include "priors/ard.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "special/gamma.hpp"

namespace bayesmf::detail {
namespace {

// A mean-field ELBO overcharges a weak factor: in a square matrix it drops those up to 22% above
// the largest eigenvalue of the noise, though they help predictions. Forgiving this share of the
// cheaper side's cost makes that 13%, which noise alone still does not reach.
constexpr double kForgivenShare = 0.2;

bool is_shared(const State& state, Index k) {
  return k < state.rank && state.symmetry() >= Symmetry::scaling;
}

// Offsets have a prior mean of their own, and so may scores. Loadings have zero.
double prior_mean(const State& state, Side side, Index k) {
  const double mean = state.sums(side).first[k] / state.items(side);
  if (k >= state.rank) return learns_mean_beside_fixed(state, side) ? mean : 0.0;
  return state.prior(side).form.learns_mean ? (1 - kMeanShrinkage) * mean : 0.0;
}

// Twice what each factor adds to the ELBO. That is what the columns would lose without it (Tipping
// and Faul 2003), less the divergence of its scores. Columns count one by one, since a few may hold
// most of the cells. Rows are taken to be alike, which errs toward keeping a factor.
std::vector<double> elbo_gains(const State& state) {
  const Index rank = state.rank, columns = state.items(Side::columns);
  std::vector<double> precisions(rank), gains(rank), of_columns(rank), products(rank, 1.0);
  for (Index k = 0; k < rank; ++k) precisions[k] = columns / state.column_sums.second(k);
  for (Index j = 0; j < columns; ++j) {
    for_each_marginal(state.columns, j, rank, [&](Index k, double mean, double variance) {
      gains[k] += square(mean) / variance;
      products[k] *= std::max(precisions[k] * variance, 1e-18);
    });
    // One logarithm for 16 columns.
    for (Index k = 0; k < rank && (j % 16 == 15 || j + 1 == columns); ++k)
      of_columns[k] -= std::log(std::exchange(products[k], 1.0));
  }
  const Matrix scores = centered_scores(state, state.row_sums);
  for (Index k = 0; k < rank; ++k) {
    const double of_rows = state.n_rows * std::log(scores(k, k) / state.row_sums.spread(k, k));
    gains[k] -= of_rows + of_columns[k] + kPrecisionCost -
                kForgivenShare * std::min(of_rows, of_columns[k]);
  }
  return gains;
}

}  // namespace

Gamma Ard::precision(const State& state, Side side, Index k) const {
  double items = 0.0, energy = 0.0;
  for (const Side each : {Side::rows, Side::columns}) {
    if (each != side && !is_shared(state, k)) continue;
    const FactorSums& sums = state.sums(each);
    items += state.items(each);
    // Of offsets far from zero, this difference is mostly rounding. Their prior is then flat.
    energy += std::max({sums.second(k) - sums.first[k] * prior_mean(state, each, k),
                        sums.spread(k, k), 1e-11 * sums.second(k)});
  }
  return {hyperprior.shape + items / 2, hyperprior.rate + energy / 2};
}

double Ard::log_evidence(Gamma q) const {
  return hyperprior.shape * std::log(hyperprior.rate) - log_gamma(hyperprior.shape) -
         q.shape * std::log(q.rate) + log_gamma(q.shape);
}

ItemPrior Ard::of_items(const State& state, Side side) const {
  ItemPrior prior = standard(state, side);
  for (Index k = 0; k < state.order(); ++k) {
    if (prior.is_fixed(k)) continue;
    prior.mean[k] = prior_mean(state, side, k);
    prior.precision[k] = precision(state, side, k).mean();
  }
  return prior;
}

double Ard::bound(const State& state, Side side) const {
  const ItemPrior unit = standard(state, side);
  double total = state.sums(side).entropy + log_normalizer(unit, state.items(side));
  for (Index k = 0; k < state.order(); ++k) {
    // With its best posterior, a precision integrates out. A shared one is counted once.
    if (unit.is_fixed(k) || (side == Side::columns && is_shared(state, k))) continue;
    total += log_evidence(precision(state, side, k));
  }
  return total;
}

// With a rank that is given, only factors that have all but vanished go.
std::vector<double> Ard::relevance(const State& state, bool rank_is_given) const {
  if (form.nonnegative) return Prior::relevance(state, rank_is_given);
  if (!rank_is_given) return elbo_gains(state);
  std::vector<double> result;
  for (Index k = 0; k < state.rank; ++k)
    result.push_back(state.row_sums.certainty(k) * state.column_sums.certainty(k) - 1e-4);
  return result;
}

// With y its square, maximise (N - D) log(y) / 2 - shape log(rate + size (y + 1/y) / 2).
double Ard::balance(const State& state, double size) const {
  const double rows = 1.0 * state.n_rows, columns = 1.0 * state.items(Side::columns);
  const double shape = hyperprior.shape + (rows + columns) / 2, excess = (rows - columns) / 2;
  const double pull = excess * hyperprior.rate / size;
  const double root = std::sqrt(square(pull) + square(shape) - square(excess));
  return std::sqrt(pull > 0 ? (pull + root) / (shape - excess) : (shape + excess) / (root - pull));
}

}  // namespace bayesmf::detail
