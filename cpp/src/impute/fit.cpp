// The fit: describe the columns, screen out wild cells, fit every predictor without some cells,
// blend and calibrate by those cells, and then let the predictors learn from them too.
#include <algorithm>

#include "impute/calibration.hpp"
#include "impute/holdout.hpp"
#include "impute/input.hpp"
#include "impute/linear.hpp"
#include "impute/training.hpp"
#include "model/checks.hpp"
#include "model/missing_curve.hpp"
#include "support/require.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// One fold's cells, and what the predictors that never saw them make of them.
struct Trial {
  Cells training;           // all rows
  Cells judged;             // the rows that have held-out cells
  std::vector<Index> held;  // indices into those
  Forecasts forecasts;
};

void put(const Forecast& part, Index first_row, Forecast& whole) {
  std::copy_n(part.mean.data(), part.mean.size(), whole.mean.row(first_row));
  std::copy_n(part.variance.data(), part.variance.size(), whole.variance.row(first_row));
}

class Fitter {
 public:
  Fitter(const Cells& sample, std::uint32_t seed, Workers workers)
      : sample_(sample),
        seed_(seed),
        workers_(std::move(workers)),
        folds_(folds_of(sample, seed)) {}

  Imputer fit() {
    screen_with(sample_);
    // Wild cells have bent the columns' units and views, which can now be had without them.
    if (count_holes(screened_) > count_holes(sample_)) screen_with(Cells(screened_));
    count_cells();
    for (const std::vector<Index>& held : folds_.cells) trials_.push_back(trial_of(held));
    const LinearKind kind = try_linear_fits();
    const std::vector<HeldOutCell> cells = held_out_cells(trials_.size());
    model_.weights = blend_weights(cells, model_.columns, rare_columns());
    model_.calibration = calibrate(cells, model_.weights, model_.columns);
    record_errors(cells);

    if (mean_weight(model_.weights, predictor::linear) < 1) {
      model_.donors = donors();
    } else {
      for (ColumnGroup& group : model_.groups) group.plain.local = group.logarithmic.local = {};
    }
    trials_.clear();
    refine_mixtures(model_, screened_, workers_);
    if (mean_weight(model_.weights, predictor::linear) > 0)
      model_.linear = fit_linear(screened_, kind, seed_, workers_);
    return model_;
  }

 private:
  // Describes the columns, forms their groups and fits the screens, all from `trusted`.
  void screen_with(const Cells& trusted) {
    // Views or groups that were chosen with the held-out cells would flatter the mixtures.
    const Cells training = without(trusted, folds_.cells[0]);
    model_.columns = describe_columns(sample_, training);
    form_groups(model_, training, seed_);
    fit_screens(model_, trusted, workers_);
    screened_ = Predictors(model_).screened(sample_);
  }

  void count_cells() {
    model_.n_rows_learned = sample_.rows();
    model_.n_learned.assign(sample_.columns(), 0);
    for (Index cell = 0; cell < sample_.values.size(); ++cell)
      model_.n_learned[cell % sample_.columns()] += !is_hole(sample_.values[cell]);
  }

  // In a table wider than it is long, the mixtures have too few rows to do better for such a
  // column.
  std::vector<bool> rare_columns() const {
    const std::vector<Index>& counts = model_.n_learned;
    const Index least = sample_.rows() > sample_.columns()
                            ? *std::max_element(counts.begin(), counts.end()) / kRare
                            : 0;
    std::vector<bool> is_rare;
    for (const Index count : counts) is_rare.push_back(count > 0 && count < least);
    return is_rare;
  }

  // Calls job(rows, their cells) for runs of the judged rows.
  template <class Job>
  void for_each_run(const Trial& trial, const Job& job) const {
    const Index n = trial.judged.rows(), run = rows_at_once(trial.judged.columns());
    workers_.run(divide_up(n, run), 2e3 * run * trial.judged.columns(), [&](Index r) {
      const Range rows{r * run, std::min(n, (r + 1) * run)};
      job(rows, rows_of(trial.judged, indices(rows)));
    });
  }

  Cells without(const Cells& cells, const std::vector<Index>& held) const {
    Cells rest{cells.values.clone(), cells.bounds};
    for (const Index cell : held)
      rest.values(folds_.rows[cell / cells.columns()], cell % cells.columns()) = kNaN;
    return rest;
  }

  Trial trial_of(const std::vector<Index>& held) {
    const Index width = sample_.columns();
    Trial trial{without(screened_, held), {}, held, {}};
    trial.judged = rows_of(trial.training, folds_.rows);
    fit_mixtures(model_, trial.training, seed_, workers_);

    Forecasts& all = trial.forecasts;
    for (Forecast& forecast : all) forecast = Forecast(trial.judged.rows(), width);
    const Predictors predictors(model_);
    for_each_run(trial, [&](Range rows, const Cells& cells) {
      put(predictors.of_mixtures(View::plain, cells), rows.begin, all[predictor::plain]);
      put(predictors.of_mixtures(View::logarithmic, cells), rows.begin,
          all[predictor::logarithmic]);
    });
    const Neighbours neighbours(as_donors(model_.columns, trial.judged, of_both_views(all).mean));
    for_each_run(trial, [&](Range rows, const Cells& cells) {
      Forecasts part;
      for (const auto p : {predictor::plain, predictor::logarithmic}) {
        part[p].mean = all[p].mean.slice(rows.begin, rows.end);
        part[p].variance = all[p].variance.slice(rows.begin, rows.end);
      }
      predictors.add_neighbours(neighbours, cells, part);
      for (const auto p : predictor::of_neighbours) put(part[p], rows.begin, all[p]);
    });
    return trial;
  }

  void try_linear(Trial& trial, LinearKind kind) const {
    const Posterior linear = fit_linear(trial.training, kind, seed_, workers_);
    for_each_run(trial, [&](Range rows, const Cells& cells) {
      put(linear_forecast(linear, model_.columns, cells), rows.begin,
          trial.forecasts[predictor::linear]);
    });
  }

  // Leaves the better kind's forecasts in the trials. The robust fit costs more than all the rest,
  // so it is made only if its probe shows that the table may be linear, with heavy-tailed noise.
  LinearKind try_linear_fits() {
    constexpr double kProbeHandicap = 1.02;  // since it has not converged
    const auto error_of = [&](std::size_t which) {
      return mean_absolute_error(held_out_cells(1), model_.columns, which);
    };
    try_linear(trials_[0], LinearKind::probe);
    const double of_probe = error_of(predictor::linear);
    try_linear(trials_[0], LinearKind::gaussian);
    double best = kInfinity;
    for (std::size_t p = 0; p < predictor::count; ++p) best = std::min(best, error_of(p));
    const LinearKind kind =
        of_probe < kProbeHandicap * best ? LinearKind::robust : LinearKind::gaussian;
    for (std::size_t t = kind == LinearKind::gaussian; t < trials_.size(); ++t)
      try_linear(trials_[t], kind);
    return kind;
  }

  // The judged rows, with their holes filled by the blend in the last trial.
  Donors donors() const {
    const Cells rows = rows_of(screened_, folds_.rows);
    Matrix fills(rows.rows(), rows.columns());
    for (Index cell = 0; cell < fills.size(); ++cell) {
      const Opinions opinions = opinions_at(trials_.back().forecasts, cell);
      fills[cell] = blended(opinions, model_.weights, model_.columns, cell % fills.columns()).mean;
    }
    return as_donors(model_.columns, rows, fills);
  }

  // Those of the first `n` trials. Cells beyond their fences are no measurements.
  std::vector<HeldOutCell> held_out_cells(std::size_t n) const {
    const Columns& columns = model_.columns;
    std::vector<HeldOutCell> cells;
    for (std::size_t t = 0; t < n; ++t) {
      for (const Index cell : trials_[t].held) {
        const Index j = cell % sample_.columns();
        const double z =
            to_working(columns, j, sample_.values(folds_.rows[cell / sample_.columns()], j));
        if (std::abs(z) <= columns.fence[j])
          cells.push_back({j, z, opinions_at(trials_[t].forecasts, cell)});
      }
    }
    return cells;
  }

  void record_errors(const std::vector<HeldOutCell>& cells) {
    const Columns& columns = model_.columns;
    const std::size_t width = columns.unit.size();
    std::vector<double> counts(width), of_blend(width), of_mean(width);
    for (const HeldOutCell& cell : cells) {
      ++counts[cell.column];
      of_blend[cell.column] +=
          square(blended(cell.opinions, model_.weights, columns, cell.column).mean - cell.value);
      of_mean[cell.column] += square(cell.value);
    }
    for (std::size_t j = 0; j < width; ++j) {
      const auto root = [&](double sum) {
        return counts[j] > 0 ? columns.unit[j] * std::sqrt(sum / counts[j]) : kNaN;
      };
      model_.held_out_error.push_back(root(of_blend[j]));
      model_.held_out_error_of_mean.push_back(root(of_mean[j]));
    }
  }

  const Cells& sample_;
  const std::uint32_t seed_;
  const Workers workers_;
  const Folds folds_;
  Cells screened_;
  std::vector<Trial> trials_;
  Imputer model_;
};

Censoring censoring_of(const Observations& X, const ImputerOptions& options,
                       const Workers& workers) {
  Censoring censoring{options.detection_limits, {}};
  if (options.missingness == Missingness::random) return censoring;
  LocalExecutor executor(X, workers.threads, workers.poll);
  executor.censor(censoring);
  censoring.curve = learn_dropout(executor, profile_of(executor, true, workers.threads)).curve;
  return censoring;
}

}  // namespace
}  // namespace bayesmf::detail::imputer

namespace bayesmf {

Imputer fit(const MatrixView& X, const ImputerOptions& options, const Callbacks& callbacks) {
  return fit(X, SideData{}, options, callbacks);
}

Imputer fit(const MatrixView& X, const SideData& sides, const ImputerOptions& options,
            const Callbacks& callbacks) {
  using namespace detail;
  using namespace detail::imputer;
  const std::vector<Index> counts = check_table(X, sides);
  check_limits(options.detection_limits, counts.size());
  require(*std::max_element(counts.begin(), counts.end()) > 0,
          "Every cell of X is missing, so there is nothing to learn from.");
  const Workers workers{available_threads(options.threads), callbacks.poll};
  const Observations rows =
      select_rows(Observations(X, sides), training_rows(X, counts, options.seed));
  const Censoring censoring = censoring_of(rows, options, workers);
  const imputer::Cells sample = cells_of(rows, censoring);
  Imputer model = Fitter(sample, options.seed, workers).fit();
  model.detection_limits = {censoring.limits.low.clone(), censoring.limits.high.clone()};
  model.missing_curve = censoring.curve;
  model.n_observed = counts;
  return model;
}

}  // namespace bayesmf
