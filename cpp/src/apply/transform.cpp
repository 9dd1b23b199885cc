// New rows under fixed columns and noise: the local step, repeated until each row settles.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "bayesmf/fit.hpp"
#include "fit/anneal.hpp"
#include "fit/checks.hpp"
#include "fit/priors.hpp"
#include "fit/step.hpp"
#include "fit/units.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kHuberSweeps = 6;
constexpr int kMostSteps = 50;
constexpr double kSettled = 1e-3;        // a row's last move, squared, over the noise's variance
constexpr Index kCellsAtOnce = 1 << 23;  // bounds the copies of unsettled rows

class Scorer {
 public:
  Scorer(const Posterior& model, const MatrixView& X, int threads, const Callbacks& callbacks)
      : frozen_(model.frozen), block_{X, 0, available_threads(threads), callbacks.poll} {
    check(model, X);
    LocalExecutor executor(X, block_.threads, callbacks.poll);
    data_ = profile_in_units(executor, frozen_.feature_units);
    pass_.gains = data_.gains;
    pass_.feature_weights = frozen_.feature_weights;
    pass_.columns = working_components(model, block_.threads);
    pass_.terms = frozen_.noise_terms;
    pass_.precision = 2 * pass_.terms(0, term::quadratic);
    pass_.floor = frozen_.variance_floor;
    pass_.collect_columns = false;
    gram_ = second_moments(pass_.columns, pass_.feature_weights, block_.threads);

    FactorFamily& family = pass_.row_family;
    family = {frozen_.nonnegative, pass_.columns.form == Covariance::none, frozen_.prior_mean,
              frozen_.prior_precision};
    family.pinned = frozen_.center == Center::none ? -1 : model.n_components;
    family.rounding = data_.rounding();
    family.most_sweeps = 1000;
    family.least_gain = 1e-7;
    pass_.row_start.mean = frozen_.prior_mean.clone();
    if (family.pinned >= 0) pass_.row_start.mean[family.pinned] = 1.0;
    if (model.noise.family == NoiseFamily::gaussian) {
      pass_.weighting = constant_weighting(data_);
      pass_.shared_gram = gram_;
    } else {
      family.most_sweeps = 30;
      if (pass_.terms.rows() > 1) pass_.grid = frozen_.outlier_grid;
    }
  }

  Scores scores() {
    const Handle rows = solve(false).rows;
    const Matrix units = to_score_units(identity(order()), frozen_);
    return {mapped(row_state(rows).factor, units, block_.threads), data_.summary.empty_rows};
  }

  RowBound bound() {
    const bool uniform = pass_.weighting == Weighting::uniform;
    Outcome outcome = solve(uniform);
    if (pass_.weighting == Weighting::cellwise) outcome = step(outcome.rows, true);
    const FactorSums& sums = outcome.statistics.rows;
    double total = sums.entropy - sums.penalty +
                   log_prior_normalizer(pass_.row_family, data_.shape.rows) + data_.log_jacobian();
    double error = 0.0;
    for (Index j = 0; j < data_.shape.columns; ++j) {
      const double weight = pass_.feature_weights.empty() ? 1.0 : pass_.feature_weights[j];
      total += data_.counts[j] * std::log(weight);
      if (!uniform) continue;
      const double fit =
          dot(pass_.columns.mean.slice(j, j + 1), outcome.statistics.column_rhs.slice(j, j + 1));
      error += weight * (weight * data_.energy[j] - 2 * fit);
    }
    if (uniform) {
      error += dot(sums.second(), unpack_symmetric(gram_.data(), sums.first.size()));
      total += data_.observed * pass_.terms(0, term::constant) -
               pass_.precision * (std::max(error, 0.0) + data_.observed * pass_.floor) / 2;
    } else {
      total += step(outcome.rows, false).statistics.noise.log_evidence;
    }
    return {total, static_cast<Index>(data_.observed)};
  }

 private:
  // A cellwise pass over all rows, without a grid's votes, which are no part of the bound.
  Outcome step(const Handle& rows, bool update) const {
    Pass pass = pass_;
    pass.weighting = Weighting::cellwise;
    pass.rows = rows;
    pass.update_rows = update;
    pass.grid.reset();
    return run_block(block_, pass);
  }

  Outcome solve(bool collect_columns) {
    if (pass_.weighting != Weighting::cellwise) {
      Pass pass = pass_;
      pass.collect_columns = collect_columns;
      return run_block(block_, pass);
    }
    const auto all = std::make_shared<RowState>();
    all->factor = with_covariance({Matrix(data_.shape.rows, order()), {}, Covariance::none},
                                  pass_.columns.form, false);
    const Index run =
        one_image() ? data_.shape.rows : std::max<Index>(96, kCellsAtOnce / data_.shape.columns);
    for (Index first = 0; first < data_.shape.rows; first += run) {
      const Range rows{first, std::min(data_.shape.rows, first + run)};
      Block block = block_;
      block.cells = slice(block_.cells, rows);
      Factor result = slice(all->factor, rows);
      settle(block, begin_robustly(block), result);
      if (!frozen_.nonnegative && is_rugged(pass_.terms, order()))
        reseat(block, pass_, result, rows.size(), 0);
    }
    return {{}, all};
  }

  Index order() const { return pass_.columns.mean.columns(); }
  bool one_image() const { return pass_.grid && pass_.grid->whole_matrix; }

  // Begun from the prior, a narrow noise component would take the first cells that happen to fit.
  // So begin with a Huber loss, and then narrow the noise step by step.
  Handle begin_robustly(Block block) {
    Pass pass = pass_;
    pass.grid.reset();
    pass.columns = {pass_.columns.mean, {}, Covariance::none};
    pass.row_family.point = true;
    block.column_cache = &huber_cache_;
    const double last =
        std::max(0.1 * frozen_.first_corner,
                 std::min(0.5 * std::sqrt(frozen_.bulk_variance), frozen_.first_corner));
    for (int sweep = 0; sweep < kHuberSweeps; ++sweep) {
      const double corner = frozen_.first_corner *
                            std::pow(last / frozen_.first_corner, sweep / (kHuberSweeps - 1.0));
      pass.terms = huber_loss().terms();
      pass.terms(0, term::absolute) = 1 / corner;
      pass.floor = square(corner);
      pass.rows = run_block(block, pass).rows;
    }

    Pass sharp = pass_;
    sharp.rows = pass.rows;
    block.column_cache = &cache_;
    return anneal(block, sharp, square(2 * last));
  }

  // Each row stops on its own, so that its neighbours do not matter.
  void settle(Block block, Handle rows, Factor result) {
    block.column_cache = &cache_;
    Pass pass = pass_;
    OwnedMatrix remaining;
    std::vector<Index> places(result.mean.rows());  // in the result; -1 once settled
    std::iota(places.begin(), places.end(), 0);
    for (int step = 1;; ++step) {
      pass.rows = rows;
      rows = run_block(block, pass).rows;
      const RowState& now = row_state(rows);
      std::vector<Index> moving;
      for (Index i = 0; i < now.factor.mean.rows(); ++i) {
        if (places[i] < 0) continue;
        if (step < kMostSteps &&
            moved(row_state(pass.rows).factor.mean.row(i), now.factor.mean.row(i))) {
          moving.push_back(i);
          continue;
        }
        std::copy_n(now.factor.mean.row(i), result.mean.columns(), result.mean.row(places[i]));
        std::copy_n(now.factor.covariance.row(i), result.covariance.columns(),
                    result.covariance.row(places[i]));
        places[i] = -1;
      }
      if (moving.empty()) return;
      if (one_image() || 4 * moving.size() > 3 * places.size()) continue;

      remaining = select_rows(block.cells, moving);
      block.cells = remaining.view;
      const auto kept = std::make_shared<RowState>();
      kept->factor = {rows_of(now.factor.mean, moving), rows_of(now.factor.covariance, moving),
                      now.factor.form};
      kept->labels = rows_of(now.labels, moving);
      rows = kept;
      places.erase(std::remove(places.begin(), places.end(), -1), places.end());
    }
  }

  bool moved(const double* before, const double* after) const {
    double distance = 0.0;
    for (Index i = 0; i < order(); ++i) {
      for (Index j = 0; j < order(); ++j) {
        distance += (after[i] - before[i]) * gram_[packed(i, j)] * (after[j] - before[j]);
      }
    }
    return distance > kSettled * frozen_.bulk_variance;
  }

  const Frozen& frozen_;
  Block block_;
  Profile data_;
  Pass pass_;
  Matrix gram_;
  std::any huber_cache_, cache_;
};

}  // namespace
}  // namespace bayesmf::detail

namespace bayesmf {

Scores transform(const Posterior& model, const MatrixView& X, int threads,
                 const Callbacks& callbacks) {
  return detail::Scorer(model, X, threads, callbacks).scores();
}

RowBound row_bound(const Posterior& model, const MatrixView& X, int threads,
                   const Callbacks& callbacks) {
  return detail::Scorer(model, X, threads, callbacks).bound();
}

}  // namespace bayesmf
