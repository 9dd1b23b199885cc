// New rows under fixed columns and noise: the local step, repeated until each row settles.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "apply/counts.hpp"
#include "apply/new_rows.hpp"
#include "bayesmf/fit.hpp"

#include "model/priors/prior.hpp"
#include "model/step.hpp"
#include "model/units.hpp"
#include "passes/row_search.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kHuberSweeps = 6;
constexpr int kMostSteps = 50;
constexpr double kLeastTempering = 0.03;  // of a typical deviation
// A row whose scores have a mean square over this many times the prior's is taken at its word, or
// the prior would pull it in and turn all its cells into outliers.
constexpr double kReach = 25.0;
constexpr double kSettled = 1e-3;        // a row's last move, squared, over the noise's variance
constexpr Index kCellsAtOnce = 1 << 23;  // bounds the copies of unsettled rows

class Scorer {
 public:
  Scorer(const Posterior& model, const Observations& X, int threads, const Callbacks& callbacks)
      : frozen_(model.frozen), block_{X, 0, available_threads(threads), callbacks.poll} {
    LocalExecutor executor(X, block_.threads, callbacks.poll);
    data_ = profile_in_units(executor, frozen_.feature_units, frozen_.deviation_units);
    pass_.likelihood.deviation_units = frozen_.deviation_units;
    pass_.likelihood.missing_at_random = frozen_.missing_curve.random_share;
    pass_.gains = data_.gains;
    pass_.single_precision = data_.single_precision && model.n_known + X.covariates.columns() == 0;
    pass_.likelihood.column_floors = frozen_.feature_floors;
    pass_.columns = working_components(model, block_.threads);
    axes_ = frozen_.prior_axes.empty() ? identity(order()) : frozen_.prior_axes;
    if (!frozen_.prior_axes.empty())
      pass_.columns = mapped(pass_.columns, transposed(axes_), block_.threads);
    pass_.likelihood.terms = terms_of(working_noise(model));
    noise_variance_ = bulk_variance(working_noise(model));

    pass_.likelihood.floor = frozen_.variance_floor;
    pass_.collect_columns = false;
    gram_ = second_moments(pass_.columns, block_.threads);

    FactorFamily& family = pass_.row_family;
    family = {frozen_.nonnegative,
              pass_.columns.form == Covariance::none,
              frozen_.prior_mean,
              frozen_.prior_precision,
              {}};
    if (frozen_.center != Center::none) family.fixed = {model.n_components};
    family.diagonal = !frozen_.nonnegative && pass_.columns.form == Covariance::diagonal;
    if (const auto& prior = frozen_.brightness)
      family.brightness = {scaled(frozen_.score_units, 1 / prior->mean), prior->deviation};
    family.rounding = data_.rounding();
    family.most_sweeps = 1000;
    family.least_gain = 1e-7;
    pass_.row_start.mean = frozen_.prior_mean.clone();
    for (const Index k : family.fixed) pass_.row_start.mean[k] = 1.0;
    pass_.covariate_gains = Matrix(1, X.covariates.columns());
    pass_.first_covariate = order() - X.covariates.columns();
    for (Index k = pass_.first_covariate; k < order(); ++k) {
      family.fixed.push_back(k);
      pass_.covariate_gains[k - pass_.first_covariate] = 1 / frozen_.score_units[k];
    }
    pass_.row_scale_prior = frozen_.sample_scale_prior;
    if (model.noise.family == NoiseFamily::gaussian && !pass_.row_scale_prior && !family.diagonal &&
        !X.sides[side_array::censored]) {
      pass_.likelihood.weighting = constant_weighting(data_);
      pass_.shared_gram = gram_;
    } else {
      family.most_sweeps = 30;
      family.reach = kReach * (order() + 1);
      if (pass_.likelihood.terms.rows() > 1) pass_.likelihood.grid = frozen_.outlier_grid;
    }
  }

  Scores scores() {
    const Handle rows = solve(false).rows;
    const Matrix units = to_score_units(axes_, frozen_);
    return {mapped(row_state(rows).factor, units, block_.threads), data_.summary.empty_rows};
  }

  RowBound bound() {
    const bool uniform = pass_.likelihood.uniform();
    Outcome outcome = solve(uniform);
    if (pass_.likelihood.cellwise()) outcome = step(outcome.rows, true);
    const FactorSums& sums = outcome.statistics.rows;
    double total = sums.entropy - sums.penalty +
                   log_prior_normalizer(pass_.row_family, data_.shape.rows) + data_.log_jacobian() +
                   outcome.statistics.row_scales.bound;
    if (uniform) {
      double error = sum(data_.energy) - 2 * dot(pass_.columns.mean, outcome.statistics.column_rhs);
      if (!pass_.likelihood.column_floors.empty())
        error += dot(pass_.likelihood.column_floors, data_.counts);
      error += dot(sums.second(), unpack_symmetric(gram_.data(), sums.first.size()));
      total += data_.observed * pass_.likelihood.terms(0, term::constant) -
               pass_.likelihood.precision() *
                   (std::max(error, 0.0) + data_.observed * pass_.likelihood.floor) / 2;
    } else {
      total += step(outcome.rows, false).statistics.noise.log_evidence;
    }
    return {total, static_cast<Index>(data_.observed)};
  }

 private:
  // A cellwise pass over all rows, without a grid's votes, which are no part of the bound.
  Outcome step(const Handle& rows, bool update) const {
    Pass pass = pass_;
    pass.likelihood.weighting = Weighting::cellwise;
    pass.rows = rows;
    pass.update_rows = update;
    pass.likelihood.grid.reset();
    return run_block(block_, pass);
  }

  Outcome solve(bool collect_columns) {
    if (!pass_.likelihood.cellwise()) {
      Pass pass = pass_;
      pass.collect_columns = collect_columns;
      return run_block(block_, pass);
    }
    const auto all = std::make_shared<RowState>();
    all->factor = with_covariance({Matrix(data_.shape.rows, order()), {}, Covariance::none},
                                  pass_.columns.form, false);
    if (pass_.row_scale_prior) all->factor.noise_scales = Matrix(data_.shape.rows, 1);
    const Index run =
        one_image() ? data_.shape.rows : std::max<Index>(96, kCellsAtOnce / data_.shape.columns);
    for (Index first = 0; first < data_.shape.rows; first += run) {
      const Range rows{first, std::min(data_.shape.rows, first + run)};
      RowBlock block = block_;
      block.cells = slice(block_.cells, rows);
      Factor result = slice(all->factor, rows);
      settle(block, begin_robustly(block), result);
      if (pass_.columns.form == Covariance::full &&
          has_local_peaks(pass_.likelihood.terms, order()))
        restart_stuck_rows(block, pass_, result, rows.size(), 0);
    }
    return {{}, all};
  }

  Index order() const { return pass_.columns.mean.columns(); }
  bool one_image() const { return pass_.likelihood.grid && pass_.likelihood.grid->whole_matrix; }

  // Begun from the prior, a narrow noise component would take the first cells that happen to fit.
  // So begin with a Huber loss, and then narrow the noise step by step.
  Handle begin_robustly(RowBlock block) {
    Pass pass = pass_;
    pass.likelihood.grid.reset();
    pass.row_scale_prior.reset();
    pass.likelihood.column_floors = {};
    pass.columns = means_of(pass_.columns);
    pass.row_family.point = true;
    pass.likelihood.temper();
    block.column_cache = &huber_cache_;
    // Working units are about the spread of a column, so that is the first delta.
    const double last = std::clamp(0.5 * std::sqrt(noise_variance_), 0.1, 1.0);
    for (int sweep = 0; sweep < kHuberSweeps; ++sweep) {
      const double delta = std::pow(last, sweep / (kHuberSweeps - 1.0));
      pass.likelihood.terms = huber_loss().terms();
      pass.likelihood.terms(0, term::absolute) = 1 / delta;
      pass.likelihood.floor = square(delta);
      pass.rows = run_block(block, pass).rows;
    }

    Pass sharp = pass_;
    sharp.rows = pass.rows;
    block.column_cache = &cache_;
    double& least = sharp.likelihood.least_deviation = frozen_.deviation_units.empty() ? 0.0 : 1.0;
    sharp.rows = anneal(block, sharp, square(2 * last));
    // The precise cells get their full weight step by step too.
    while ((least *= 0.6) > kLeastTempering) sharp.rows = run_block(block, sharp).rows;
    return sharp.rows;
  }

  // Each row stops on its own, so that its neighbours do not matter.
  void settle(RowBlock block, Handle rows, Factor result) {
    block.column_cache = &cache_;
    Pass pass = pass_;

    std::vector<Index> places(result.mean.rows());  // in the result; -1 once settled
    std::iota(places.begin(), places.end(), 0);
    for (int step = 1;; ++step) {
      pass.rows = rows;
      rows = run_block(block, pass).rows;
      const RowState& now = row_state(rows);
      std::vector<Index> moving;
      for (Index i = 0; i < now.factor.mean.rows(); ++i) {
        if (places[i] < 0) continue;
        if (step < kMostSteps && moved(row_state(pass.rows).factor, now.factor, i)) {
          moving.push_back(i);
          continue;
        }
        copy_item(now.factor, i, result, places[i]);
        places[i] = -1;
      }
      if (moving.empty()) return;
      if (one_image() || 4 * moving.size() > 3 * places.size()) continue;

      block.cells = select_rows(block.cells, moving);
      const auto kept = std::make_shared<RowState>();
      kept->factor = items_of(now.factor, moving);
      kept->labels = rows_of(now.labels, moving);
      rows = kept;
      places.erase(std::remove(places.begin(), places.end(), -1), places.end());
    }
  }

  bool moved(const Factor& from, const Factor& to, Index row) const {
    if (square(scale_of(to, row) / scale_of(from, row) - 1) > kSettled / 10) return true;
    const double *before = from.mean.row(row), *after = to.mean.row(row);
    double distance = 0.0;
    for (Index i = 0; i < order(); ++i) {
      for (Index j = 0; j < order(); ++j) {
        distance += (after[i] - before[i]) * gram_[packed(i, j)] * (after[j] - before[j]);
      }
    }
    return distance > kSettled * noise_variance_ * square(scale_of(to, row));
  }

  const Frozen& frozen_;
  RowBlock block_;
  Profile data_;
  Pass pass_;
  Matrix axes_;  // rows are solved in the coordinates of their prior, and then mapped by this
  Matrix gram_;
  double noise_variance_ = 1.0;
  std::any huber_cache_, cache_;
};

}  // namespace
}  // namespace bayesmf::detail

namespace bayesmf {

Scores transform(const Posterior& model, const MatrixView& X, const SideData& sides, int threads,
                 const Callbacks& callbacks) {
  const detail::Observations cells = detail::new_rows(model, X, sides);
  if (model.counts) return detail::count_scores(model, X, threads, callbacks);
  return detail::Scorer(model, cells, threads, callbacks).scores();
}

RowBound row_bound(const Posterior& model, const MatrixView& X, const SideData& sides, int threads,
                   const Callbacks& callbacks) {
  const detail::Observations cells = detail::new_rows(model, X, sides);
  if (model.counts) return detail::count_bound(model, X, threads, callbacks);
  return detail::Scorer(model, cells, threads, callbacks).bound();
}

Scores transform(const Posterior& model, const MatrixView& X, int threads,
                 const Callbacks& callbacks) {
  return transform(model, X, SideData{}, threads, callbacks);
}

RowBound row_bound(const Posterior& model, const MatrixView& X, int threads,
                   const Callbacks& callbacks) {
  return row_bound(model, X, SideData{}, threads, callbacks);
}

}  // namespace bayesmf
