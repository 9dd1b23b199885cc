// The scores of new rows of counts.
#include "factors/gamma_posterior.hpp"
#include "passes/count_row.hpp"
#include "passes/count_screen.hpp"
#include "passes/row_workers.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

// As in a fit, point estimates come first: variational updates drop a small score for good.
constexpr Index kStartSteps = 30, kMostSteps = 1000;
// A row has settled when no score's step is more than this share of its deviation.
constexpr double kSettled = 1e-4;
// Against a score that is far beyond its prior: 1000 to 1.
constexpr double kLogOdds = 7;

struct Sides {
  const CountColumns<double>& fit;       // weighed as in the fit
  const CountColumns<double>& observed;  // by the dispersion, with plain means
  const CountColumns<double>& bound;     // by the dispersion
  const ScreenedColumns& screened;
  double limit;
  const Matrix& whole;  // the score at which each component has one count
};

class RowSolver {
 public:
  RowSolver(const RowBlock& block, const Sides& sides, SolvedCounts* found)
      : X_(block.cells.values),
        model_(sides.fit.model),
        whole_(sides.whole),
        limit_(sides.limit),
        found_(*found),
        rank_(sides.fit.rank),
        row_(sides.fit),
        observed_row_(sides.observed),
        bound_row_(sides.bound),
        screen_(sides.screened),
        geometric_(rank_),
        logarithm_(rank_),
        entropy_(rank_),
        last_(rank_),
        prior_mean_(rank_) {}

  void work(const Index* rows, Index count) {
    for (Index r = 0; r < count; ++r) {
      const Index i = rows[r];
      double *mean = found_.scores.mean.row(i), *variance = found_.scores.covariance.row(i);
      double log_odds = solve_row(i, {}, mean, variance);
      Matrix wild;
      if (limit_ > 0) {
        screen_.load(X_, i, mean);
        wild = screen_.run(i, {}, limit_);
      }
      if (!wild.empty()) log_odds = solve_row(i, wild, mean, variance);

      const auto bound = [&](const Matrix& left_out) {
        bound_row_.load(X_, i, left_out);
        return bound_of(bound_row_, mean, variance) - log_odds;
      };
      found_.bounds[i] = bound({});
      found_.screened_bounds[i] =
          wild.empty() ? found_.bounds[i] : bound(wild) - wild.rows() * square(limit_) / 2;
      found_.observed[i] = static_cast<double>(row_.observed);
      observed_row_.load(X_, i, wild);
      observed_row_.evaluate(mean, mean);
      observed_row_.calibrate(mean, variance, nullptr);
    }
  }

  void flush() {}

 private:
  // Returns the log odds against the prior that the row has needed.
  double solve_row(Index i, const Matrix& wild, double* mean, double* variance) {
    row_.load(X_, i, wild);
    std::copy_n(model_.prior_mean.data(), rank_, prior_mean_.data());
    for (Index k = 0; k < rank_; ++k) mean[k] = prior_mean_[k] * row_.depth;
    solve(mean, variance);
    double log_odds = 0.0;
    while (widen_prior(mean, variance)) log_odds += kLogOdds;
    return log_odds;
  }

  void take_terms(const double* mean, const double* variance) {
    gamma_terms(mean, variance, rank_, geometric_.data(), logarithm_.data(), entropy_.data());
  }

  void solve(double* mean, double* variance) {
    std::copy_n(mean, rank_, last_.data());
    settle(mean, variance, false, kStartSteps);
    settle(mean, variance, true, kMostSteps);
  }

  // The learned prior says what the training rows were like, and would hide a component that they
  // lacked. So it has a heavy tail: with a small chance, a score's prior mean is the row's whole
  // depth. This tries that for the score that the likelihood pulls up most, and returns whether the
  // gain in the ELBO has outweighed the odds.
  bool widen_prior(double* mean, double* variance) {
    constexpr double kLeastPull = 2.5;  // standard errors; a weaker pull never gains that much
    take_terms(mean, variance);
    row_.evaluate(geometric_.data(), mean);
    const auto* information = row_.information(nullptr);
    Index pulled = -1;
    double strongest = kLeastPull;
    for (Index k = 0; k < rank_; ++k) {
      const double pull =
          (row_.counts[k] - geometric_[k] * row_.exposure[k]) / std::sqrt(information[k]);
      if (pull > strongest && prior_mean_[k] < whole_[k]) strongest = pull, pulled = k;
    }
    if (pulled < 0) return false;

    const double before = bound_of(row_, mean, variance);
    std::vector<double> wide(mean, mean + rank_), wide_variance(rank_);
    prior_mean_[pulled] = whole_[pulled];
    wide[pulled] = whole_[pulled] * row_.depth;
    solve(wide.data(), wide_variance.data());
    if (!(bound_of(row_, wide.data(), wide_variance.data()) > before + kLogOdds)) {
      prior_mean_[pulled] = model_.prior_mean[pulled];
      return false;
    }
    std::copy(wide.begin(), wide.end(), mean);
    std::copy(wide_variance.begin(), wide_variance.end(), variance);
    return true;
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
        const double rate = shape / (prior_mean_[k] * row_.depth) + row_.exposure[k];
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

  double bound_of(CountRow<double, 0>& row, const double* mean, const double* variance) {
    take_terms(mean, variance);
    double bound = -row.evaluate(geometric_.data(), mean);
    for (Index k = 0; k < rank_; ++k) {
      bound += entropy_[k] + expected_log_prior(model_.prior_shape[k], prior_mean_[k], 1.0,
                                                mean[k] / row_.depth,
                                                logarithm_[k] - std::log(row_.depth));
    }
    return bound;
  }

  const MatrixView& X_;
  const CountModel& model_;
  const Matrix& whole_;
  const double limit_;
  SolvedCounts& found_;
  const Index rank_;
  CountRow<double, 0> row_, observed_row_, bound_row_;
  CountScreen screen_;
  std::vector<double> geometric_, logarithm_, entropy_, last_;
  std::vector<double> prior_mean_;  // this row's
};

}  // namespace

BAYESMF_KERNEL(SolvedCounts, solve_counts, (const RowBlock& block, const ScreenCounts& fit),
               (block, fit)) {
  CountColumnsFit bound = fit;
  bound.model.weight_dispersions = fit.model.dispersions;
  CountColumnsFit observed = bound;
  observed.model.geometric = fit.columns;
  const Matrix whole = inverses(product(Matrix(1, fit.columns.rows(), 1.0), fit.columns));

  const Index rows = block.rows(), rank = fit.columns.columns();
  SolvedCounts result;
  result.scores = {Matrix(rows, rank), Matrix(rows, rank), Covariance::diagonal};
  for (Matrix* part : {&result.observed, &result.bounds, &result.screened_bounds})
    *part = Matrix(rows, 1);
  for (const RowGroup& group : groups_of(block)) {
    const CountColumns<double> of_fit(fit, group, block.threads),
        of_observed(observed, group, block.threads), of_bound(bound, group, block.threads);
    const double cells = stored_in_row(block.cells.values) + of_fit.cellwise.size();
    const double work = 16.0 * kStartSteps * (cells + 32) * (rank + 8);
    const ScreenedColumns screened(fit, fit.variances, group);
    work_on_rows<RowSolver>(block, group.rows, work,
                            Sides{of_fit, of_observed, of_bound, screened, fit.limit, whole},
                            &result);
  }
  result.empty_rows = std::count(result.observed.data(), result.observed.row(rows), 0.0);
  result.scores = with_coordinates(result.scores, block.cells.covariates);
  return result;
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
