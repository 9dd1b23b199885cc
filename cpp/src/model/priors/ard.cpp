// Automatic relevance determination: each coordinate has a Gaussian prior, or a half normal one,
// whose precision has a Gamma prior. A factor that the data do not need gets a large precision, and
// dies. Both sides share a factor's precision, unless the caller has set the prior of one.
#include <algorithm>
#include <cmath>
#include <utility>

#include "model/priors/prior.hpp"
#include "special/gamma.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The learned mean of the scores is this much less than their mean: a ridge on it, which keeps the
// variance of a constant factor clear of rounding.
constexpr double kMeanShrinkage = 1e-10;

// About twice the nats that a factor's learned precision costs.
constexpr double kPrecisionCost = 10.0;

// A mean-field ELBO overcharges a weak factor: in a square matrix it drops those up to 22% above
// the largest eigenvalue of the noise, though they help predictions. Forgiving this share of the
// cheaper side's cost makes that 13%, which noise alone still does not reach.
constexpr double kForgivenShare = 0.2;

class ArdPrior : public Prior {
 public:
  using Prior::Prior;

  FactorFamily family() const override {
    FactorFamily family = standard_family();
    for (Index k = 0; k < state_.order(); ++k) {
      if (family.is_fixed(k)) continue;
      family.prior_mean[k] = mean(side_, k);
      family.prior_precision[k] = precision(k).mean();
    }
    return family;
  }

  double bound() const override {
    const FactorFamily standard = standard_family();
    double total =
        state_.sums(side_).entropy + log_prior_normalizer(standard, problem_.items(side_));
    for (Index k = 0; k < state_.order(); ++k) {
      // With its best posterior, a precision integrates out. A shared one is counted once.
      if (standard.is_fixed(k) || (side_ == Side::columns && is_shared(k))) continue;
      const Gamma q = precision(k), &prior = problem_.factor_prior;
      total += prior.shape * std::log(prior.rate) - log_gamma(prior.shape) -
               q.shape * std::log(q.rate) + log_gamma(q.shape);
    }
    return total;
  }

  // With a rank that is given, only factors that have all but vanished go.
  std::vector<double> relevance() const override {
    if (!problem_.fixed_rank) return elbo_gains();
    std::vector<double> result;
    for (Index k = 0; k < state_.rank; ++k)
      result.push_back(certainty(Side::rows, k) * certainty(Side::columns, k) - 1e-4);
    return result;
  }

  Symmetry symmetry() const override { return Symmetry::rotation; }

 protected:
  // The means' share of a coordinate's second moment.
  double certainty(Side side, Index k) const {
    return state_.sums(side).means(k, k) / state_.sums(side).second(k);
  }

 private:
  bool is_shared(Index k) const {
    return k < state_.rank && symmetry_of(problem_, state_) != Symmetry::none;
  }

  // Offsets have a prior mean of their own, and so may scores. Loadings have zero.
  double mean(Side side, Index k) const {
    const double mean = state_.sums(side).first[k] / problem_.items(side);
    if (k >= state_.rank) return learns_mean_beside_fixed(problem_, state_, side) ? mean : 0.0;
    return side == Side::rows && state_.learns_mean ? (1 - kMeanShrinkage) * mean : 0.0;
  }

  Gamma precision(Index k) const {
    double items = 0.0, energy = 0.0;
    for (const Side side : {Side::rows, Side::columns}) {
      if (side != side_ && !is_shared(k)) continue;
      const FactorSums& sums = state_.sums(side);
      items += problem_.items(side);
      energy += std::max(sums.second(k) - sums.first[k] * mean(side, k), sums.spread(k, k));
    }
    return {problem_.factor_prior.shape + items / 2, problem_.factor_prior.rate + energy / 2};
  }

  // Twice what each factor adds to the ELBO. That is what the columns would lose without it
  // (Tipping and Faul 2003), less the divergence of its scores. Columns count one by one, since a
  // few may hold most of the cells. Rows are taken to be alike, which errs toward keeping a factor.
  std::vector<double> elbo_gains() const {
    const Shape& shape = problem_.data.shape;
    const Index rank = state_.rank;
    std::vector<double> precisions(rank), gains(rank), of_columns(rank), products(rank, 1.0);
    for (Index k = 0; k < rank; ++k) precisions[k] = shape.columns / state_.column_sums.second(k);
    for (Index j = 0; j < shape.columns; ++j) {
      for_each_marginal(state_.columns, j, rank, [&](Index k, double mean, double variance) {
        gains[k] += square(mean) / variance;
        products[k] *= std::max(precisions[k] * variance, 1e-18);
      });
      // One logarithm for 16 columns.
      for (Index k = 0; k < rank && (j % 16 == 15 || j + 1 == shape.columns); ++k)
        of_columns[k] -= std::log(std::exchange(products[k], 1.0));
    }
    const Matrix scores = centered_scores(state_, state_.row_sums, shape.rows);
    for (Index k = 0; k < rank; ++k) {
      const double of_rows = shape.rows * std::log(scores(k, k) / state_.row_sums.spread(k, k));
      gains[k] -= of_rows + of_columns[k] + kPrecisionCost -
                  kForgivenShare * std::min(of_rows, of_columns[k]);
    }
    return gains;
  }
};

class HalfNormalPrior : public ArdPrior {
 public:
  using ArdPrior::ArdPrior;

  // A dead factor is its prior, whose mean holds 2 / pi = 0.64 of its second moment.
  std::vector<double> relevance() const override {
    std::vector<double> result;
    for (Index k = 0; k < state_.rank; ++k)
      result.push_back(std::max(certainty(Side::rows, k), certainty(Side::columns, k)) - 0.72);
    return result;
  }

  Symmetry symmetry() const override { return Symmetry::scaling; }
};

}  // namespace

std::unique_ptr<Prior> ard_prior(const Problem& problem, const State& state, Side side) {
  return std::make_unique<ArdPrior>(problem, state, side);
}

std::unique_ptr<Prior> half_normal_prior(const Problem& problem, const State& state, Side side) {
  return std::make_unique<HalfNormalPrior>(problem, state, side);
}

Matrix centered_scores(const State& state, const FactorSums& sums, Index rows) {
  Matrix second = sums.second();
  if (state.learns_mean)
    add(second, inner_products(sums.first, sums.first), (kMeanShrinkage - 1) / rows);
  return second;
}

double balance(const Problem& problem, const State& state, double size) {
  if (state.point()) return 1.0;
  // With y its square, maximise (N - D) log(y) / 2 - shape log(rate + size (y + 1/y) / 2).
  const double rows = 1.0 * problem.items(Side::rows), columns = 1.0 * problem.items(Side::columns);
  const double shape = problem.factor_prior.shape + (rows + columns) / 2,
               excess = (rows - columns) / 2;
  const double pull = excess * problem.factor_prior.rate / size;
  const double root = std::sqrt(square(pull) + square(shape) - square(excess));
  return std::sqrt(pull > 0 ? (pull + root) / (shape - excess) : (shape + excess) / (root - pull));
}

}  // namespace bayesmf::detail
