// The scores of new rows of counts.
#include "factors/gamma_posterior.hpp"
#include "passes/count_row.hpp"
#include "passes/counts.hpp"
#include "passes/row_workers.hpp"
#include "special/gamma.hpp"

namespace bayesmf::detail {
namespace {

// As in a fit, point estimates come first: variational updates drop a small score for good.
constexpr Index kStartSteps = 30, kMostSteps = 1000;
// A row has settled when no score's step is more than this share of its deviation.
constexpr double kSettled = 1e-4;

struct Sides {
  const CountColumns<double>& fit;       // weighed as in the fit
  const CountColumns<double>& observed;  // by the dispersion, with plain means
  const CountColumns<double>& bound;     // by the dispersion
};

class RowSolver {
 public:
  RowSolver(const RowBlock& block, const Sides& sides, Factor* scores)
      : X_(block.cells.values),
        model_(sides.fit.model),
        scores_(*scores),
        rank_(sides.fit.rank),
        row_(sides.fit),
        observed_row_(sides.observed),
        bound_row_(sides.bound),
        geometric_(rank_),
        logarithm_(rank_),
        entropy_(rank_),
        last_(rank_) {}

  void work(Range rows) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      double *mean = scores_.mean.row(i), *variance = scores_.covariance.row(i);
      row_.load(X_, i);
      for (Index k = 0; k < rank_; ++k) mean[k] = last_[k] = model_.prior_mean[k] * row_.depth;
      settle(mean, variance, false, kStartSteps);
      settle(mean, variance, true, kMostSteps);

      bound_row_.load(X_, i);
      found.bound += bound_of(mean, variance);
      found.observed += row_.observed;
      found.empty_rows += row_.observed == 0;
      observed_row_.load(X_, i);
      observed_row_.evaluate(mean, mean);
      observed_row_.calibrate(mean, variance, nullptr);
    }
  }

  void flush() {}

  SolvedCounts found;

 private:
  void take_terms(const double* mean, const double* variance) {
    gamma_terms(mean, variance, rank_, geometric_.data(), logarithm_.data(), entropy_.data());
  }

  // Momentum builds up, and is dropped whenever the update turns against it (the gradient restart
  // of O'Donoghue and Candes).
  void settle(double* mean, double* variance, bool variational, Index most) {
    for (Index step = 0, streak = 0; step < most; ++step, ++streak) {
      take_terms(mean, variational ? variance : nullptr);
      row_.evaluate(geometric_.data(), mean);
      double largest = 0.0, agreement = 0.0;
      double* next = logarithm_.data();
      for (Index k = 0; k < rank_; ++k) {
        const double shape = variational ? model_.prior_shape[k] : kStartShape;
        const double rate = row_.rate(k, shape);
        next[k] = (shape + row_.counts[k]) / rate;
        variance[k] = next[k] / rate;
        largest = std::max(largest, square(next[k] - mean[k]) / variance[k]);
        agreement += (next[k] - mean[k]) * (next[k] - last_[k]) / variance[k];
      }
      const bool settled = largest < square(kSettled);
      if (agreement < 0 || settled) streak = 0;
      for (Index k = 0; k < rank_; ++k) {
        mean[k] = with_momentum(next[k], last_[k], momentum_after(streak));
        variance[k] *= mean[k] / next[k];
        last_[k] = next[k];
      }
      if (settled) return;
    }
  }

  double bound_of(const double* mean, const double* variance) {
    take_terms(mean, variance);
    double bound = -bound_row_.evaluate(geometric_.data(), mean);
    for (Index k = 0; k < rank_; ++k) {
      bound += entropy_[k] + expected_log_prior(model_.prior_shape[k], model_.prior_mean[k], 1.0,
                                                mean[k] / row_.depth,
                                                logarithm_[k] - std::log(row_.depth));
    }
    return bound;
  }

  const MatrixView& X_;
  const CountModel& model_;
  Factor& scores_;
  const Index rank_;
  CountRow<double, 0> row_, observed_row_, bound_row_;
  std::vector<double> geometric_, logarithm_, entropy_, last_;
};

}  // namespace

SolvedCounts solve_counts(const RowBlock& block, const Matrix& columns, const CountModel& model) {
  CountModel bound = model;
  bound.weight_dispersion = model.dispersion;
  CountModel observed = bound;
  observed.geometric = columns;
  const CountColumns<double> of_fit(columns, model, block.threads),
      of_observed(columns, observed, block.threads), of_bound(columns, bound, block.threads);

  const Index rows = shape_of(block.cells.values).rows, rank = of_fit.rank;
  SolvedCounts result;
  result.scores = {Matrix(rows, rank), Matrix(rows, rank), Covariance::diagonal};
  const double cells = stored_in_row(block.cells.values) + of_fit.cellwise.size();
  const double work = 16.0 * kStartSteps * (cells + 32) * (rank + 8);
  for (const auto& worker :
       work_on_rows<RowSolver>(block, work, Sides{of_fit, of_observed, of_bound}, &result.scores)) {
    result.bound += worker->found.bound;
    result.observed += worker->found.observed;
    result.empty_rows += worker->found.empty_rows;
  }
  return result;
}

}  // namespace bayesmf::detail
