// The fit: describe the columns, screen out wild cells, fit every predictor without some cells,
// blend and calibrate by those cells, and then let the predictors learn from them too.
#include <map>
#include <utility>

#include "data/rows.hpp"
#include "impute/blend.hpp"
#include "impute/holdout.hpp"
#include "impute/input.hpp"
#include "impute/linear.hpp"
#include "impute/periods.hpp"
#include "impute/screening.hpp"
#include "impute/series.hpp"
#include "impute/training.hpp"
#include "model/checks.hpp"
#include "model/missing_curve.hpp"
#include "support/require.hpp"

namespace bayesmf::detail::imputer {
namespace {

// One fold's cells, and what the predictors that never saw them make of them.
struct Trial {
  Cells judged;             // the rows that have held-out cells
  std::vector<Index> held;  // indices into those
  Forecasts forecasts;
};

class Fitter {
 public:
  // `model` comes with its categories and its censoring.
  Fitter(Imputer& model, const Observations& X, const std::vector<Index>& rows,
         const ImputerOptions& options, const Workers& workers)
      : model_(model),
        layout_(model),
        options_(options),
        workers_(workers),
        rows_(rows),
        is_sampled_(static_cast<Index>(rows.size()) < shape_of(X.values).rows),
        sample_(cells_of(select_rows(X, rows), model, layout_)) {
    std::vector<Index> runs_of_sample;
    if (options.time_series) {
      series_ = cells_of(X, model, layout_);
      runs_ = runs_like_gaps(series_.values, options.seed);
      for (const Index i : rows) runs_of_sample.push_back(runs_[i]);
    }
    folds_ = folds_of(sample_, layout_.origins(), runs_of_sample, options.seed);
  }

  void fit() {
    screen();
    model_.n_rows_learned = sample_.rows();
    for (Index j = 0; j < sample_.columns(); ++j)
      model_.n_learned.push_back(observed_values(sample_.values, j).size());
    if (options_.time_series) prepare_series();
    for (const std::vector<Index>& held : folds_.cells) trials_.push_back(trial_of(held));
    const LinearKind kind = try_linear_fits();
    const Needs needs = fit_blends();
    trials_.clear();

    for (ColumnGroup& group : model_.groups) {
      if (!needs[predictor::plain]) group.plain.local.clear();
      if (!needs[predictor::logarithmic] && sample_.bounds.empty()) group.logarithmic.local.clear();
    }
    refine_mixtures(model_, screened_, folds_.copies, workers_);
    learn_levels(rows_of(screened_, folds_.rows));
    if (needs[predictor::linear])
      model_.linear = fit_linear(screened_, kind, options_.seed, workers_);
    if (options_.time_series) fit_dynamics(model_, series_.values, options_.seed, workers_);
  }

 private:
  // Wild cells would bend the models that are to judge them. So the first models see clipped cells.
  // The second see those again that the rest of their row confirms, and then judge all cells.
  void screen() {
    const Cells moved{clipped(sample_.values), sample_.bounds};
    describe(moved);
    const Matrix shares = Screen(model_).explained_shares(sample_.values, moved.values);
    const std::vector<Index> trusted = minorities(sample_.values, shares, model_.columns);
    const auto adopt = [&](Cells cells) {
      for (const Index cell : trusted) cells.values[cell] = sample_.values[cell];
      if (differ(cells, screened_)) describe(cells);
      screened_ = std::move(cells);
    };
    Cells confirmed = sample_.clone();
    for (Index cell = 0; cell < shares.size(); ++cell) {
      if (shares[cell] < 0.5) confirmed.values[cell] = kNaN;
    }
    screened_ = moved;
    adopt(std::move(confirmed));
    adopt(Screen(model_).screened(sample_));
  }

  static bool differ(const Cells& a, const Cells& b) {
    return !std::equal(
        a.values.data(), a.values.data() + a.values.size(), b.values.data(),
        [](double x, double y) { return x == y || (is_missing(x) && is_missing(y)); });
  }

  // Views or groups that were chosen with the held-out cells would flatter the mixtures.
  void describe(const Cells& trusted) {
    const Cells training = without(trusted, folds_.cells[0]);
    model_.columns = describe_columns(trusted, training.values, layout_.are_indicators());
    fit_globals(model_, training, options_.seed, workers_);
  }

  void prepare_series() {
    series_ = {trusted_in_time(model_.columns, series_, Screen(model_).screened(series_)), {}};
    const std::vector<Index> all = indices({0, series_.columns()});
    model_.periods =
        options_.periods
            ? *options_.periods
            : periods_of(in_view(model_.columns, View::logarithmic, series_, all).values);
  }

  Cells without(const Cells& cells, const std::vector<Index>& held) const {
    Cells rest = cells.clone();
    for (const Index cell : held)
      rest.values(folds_.rows[cell / cells.columns()], cell % cells.columns()) = kNaN;
    return rest;
  }

  void learn_levels(const Cells& cells) {
    if (!model_.categories.empty())
      model_.softmax = fit_softmax(layout_, softmax_features(model_, cells).mean, cells.values);
  }

  // Calls forecast(cells, their rows) for runs of the judged rows, and keeps the result.
  template <class Predict>
  void extend(Trial& trial, const Predict& forecast) const {
    workers_.for_each_run(trial.judged.rows(), trial.judged.columns(), [&](Range range) {
      const std::vector<Index> rows = indices(range);
      const Forecasts part = forecast(rows_of(trial.judged, rows), rows);
      for (std::size_t p = 0; p < predictor::count; ++p)
        put_rows(part[p], rows, trial.forecasts[p]);
    });
  }

  Trial trial_of(const std::vector<Index>& held) {
    const Cells training = without(screened_, held);
    Trial trial{rows_of(training, folds_.rows), held, {}};
    for (Forecast& forecast : trial.forecasts)
      forecast = Forecast::zeros(trial.judged.rows(), trial.judged.columns());
    fit_mixtures(model_, training, folds_.copies, options_.seed, workers_);
    learn_levels(trial.judged);
    const Predictors predictors(
        model_, 1 << predictor::global | 1 << predictor::plain | 1 << predictor::logarithmic);
    extend(trial, [&](const Cells& cells, const auto&) { return predictors.forecasts(cells); });

    const Neighbours neighbours(
        as_donors(model_.columns, trial.judged, of_both_views(trial.forecasts)));
    extend(trial, [&](const Cells& cells, const std::vector<Index>& rows) {
      Forecasts part;
      for (const auto p : {predictor::plain, predictor::logarithmic})
        part[p] = rows_of(trial.forecasts[p], rows);
      add_neighbours(neighbours, model_.columns, cells, part);
      return part;
    });
    if (options_.time_series) trial.forecasts[predictor::time] = forecast_in_time(held);
    return trial;
  }

  // For the judged rows, with the whole run of each held-out cell hidden in its column.
  Forecast forecast_in_time(const std::vector<Index>& held) {
    Matrix rest = series_.values.clone();
    const Index width = rest.columns();
    for (const Index cell : held) {
      const Index run = folds_.bundles[cell / width];
      for (Index i = run; i < rest.rows() && runs_[i] == run; ++i) rest(i, cell % width) = kNaN;
    }
    fit_dynamics(model_, rest, options_.seed, workers_);
    const SeriesPosterior posterior(model_, rest, workers_);
    return rows_of(rows_of(posterior.forecast(), rows_), folds_.rows);
  }

  void try_linear(Trial& trial, LinearKind kind) const {
    const Posterior linear = fit_linear(trial.judged, kind, options_.seed, workers_);
    extend(trial, [&](const Cells& cells, const auto&) {
      return Forecasts{linear_forecast(linear, model_.columns, cells)};
    });
  }

  // Leaves the better kind's forecasts in the trials. The robust fit costs more than all the rest.
  // So it is made only if a probe shows that the table may be linear, with heavy-tailed noise.
  LinearKind try_linear_fits() {
    const auto error_of = [&](std::size_t p) {
      double total = 0.0;
      for (const HeldOutCell& cell : held_out_cells(1))
        total +=
            std::abs(cell.opinions[p].mean - cell.value) / model_.columns.deviation[cell.column];
      return total;
    };
    double of_probe = kInfinity, best = kInfinity;
    if (model_.categories.empty()) {  // an indicator's errors would pass for heavy tails
      try_linear(trials_[0], LinearKind::probe);
      of_probe = error_of(predictor::linear);
    }
    try_linear(trials_[0], LinearKind::gaussian);
    for (std::size_t p = 0; p < predictor::weighted; ++p) best = std::min(best, error_of(p));
    // The probe has not converged, so it may be 2% behind.
    const LinearKind kind = of_probe < 1.02 * best ? LinearKind::robust : LinearKind::gaussian;
    for (std::size_t t = kind == LinearKind::gaussian; t < trials_.size(); ++t)
      try_linear(trials_[t], kind);
    return kind;
  }

  // One blend of all predictors, and one for when the training rows are not kept. Returns what
  // either needs.
  Needs fit_blends() {
    const std::vector<HeldOutCell> cells = held_out_cells(trials_.size());
    model_.held_out_error_of_mean = errors_of_mean(cells, model_);
    // The neighbours take ten times as long as the mixtures, and are too few for a very long table.
    const Needs of_rows(1 << predictor::duplicates | 1 << predictor::kriging);
    static_cast<Blend&>(model_) = fit_blend(cells, model_, is_sampled_ ? ~of_rows : ~Needs());
    const Needs needs = needs_of(model_);
    if (!needs[predictor::kriging]) return needs;
    Blend& bare = model_.blend_without_donors.emplace(fit_blend(cells, model_, ~of_rows));
    // That blend is for new rows. A mixture is less sure of those than of the rows that it was
    // fitted to and calibrated on, though no worse: on the benchmarks' tables, by about a tenth.
    for (Index j = 0; j < bare.weights.rows(); ++j)
      bare.calibration.column_factors[j] *=
          1 - 0.1 * (bare.weights(j, predictor::plain) + bare.weights(j, predictor::logarithmic));

    const Cells rows = rows_of(screened_, folds_.rows);
    Matrix fills(rows.rows(), rows.columns());
    for (Index cell = 0; cell < fills.size(); ++cell) {
      const Opinions opinions = opinions_at(trials_.back().forecasts, cell);
      fills[cell] = blended(opinions, model_, model_.columns, cell % fills.columns()).mean;
    }
    model_.donors = as_donors(model_.columns, rows, fills);
    return needs | needs_of(*model_.blend_without_donors);
  }

  // Those of the first `n` trials, but for the wild ones.
  std::vector<HeldOutCell> held_out_cells(std::size_t n) const {
    const Index width = sample_.columns();
    std::map<Index, double> sizes;
    for (const Index bundle : folds_.bundles) ++sizes[bundle];
    std::vector<HeldOutCell> cells;
    for (std::size_t t = 0; t < n; ++t) {
      for (const Index cell : trials_[t].held) {
        const Index i = cell / width, j = cell % width;
        const double z = to_working(model_.columns, j, screened_.values(folds_.rows[i], j));
        if (!is_missing(z))
          cells.push_back(
              {j, z, 1 / sizes[folds_.bundles[i]], opinions_at(trials_[t].forecasts, cell)});
      }
    }
    return cells;
  }

  Imputer& model_;
  const Layout layout_;
  const ImputerOptions& options_;
  const Workers& workers_;
  const std::vector<Index>& rows_;  // of the table, that are in the sample
  const bool is_sampled_;
  const Cells sample_;
  Cells screened_;
  Cells series_;             // all rows of a time series
  std::vector<Index> runs_;  // for each of those, the first row of its run
  Folds folds_;
  std::vector<Trial> trials_;
};

MissingCurve missing_curve_of(const Observations& X, const ImputerOptions& options,
                              const Workers& workers) {
  LocalExecutor executor(X, workers.threads, workers.poll);
  executor.censor({options.detection_limits, {}});
  return learn_dropout(executor, profile_of(executor, true, workers.threads)).curve;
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
  Imputer model;
  model.n_observed = check_table(X, sides);
  check_limits(options.detection_limits, model.n_observed.size());
  require(*std::max_element(model.n_observed.begin(), model.n_observed.end()) > 0,
          "Every cell of X is missing, so there is nothing to learn from.");
  for (const Index period : options.periods.value_or(std::vector<Index>{}))
    require(period > 1, "A period is ", period, ", but must be at least 2 rows.");
  model.categories = categories_of(X, options.categorical);
  model.detection_limits = {options.detection_limits.low.clone(),
                            options.detection_limits.high.clone()};
  const Workers workers{available_threads(options.threads), callbacks.poll};
  const Observations table(X, sides);
  const std::vector<Index> rows = training_rows(X, model.n_observed, options.seed);
  if (options.missingness == Missingness::low)
    model.missing_curve = missing_curve_of(select_rows(table, rows), options, workers);
  Fitter(model, table, rows, options, workers).fit();
  return model;
}

Imputer without_data(Imputer model) {
  if (model.blend_without_donors)
    static_cast<imputer_parts::Blend&>(model) = *model.blend_without_donors;
  model.blend_without_donors.reset();
  model.donors = {};
  for (imputer_parts::ColumnGroup& group : model.groups) {
    for (auto* ensemble : {&group.plain, &group.logarithmic}) {
      for (auto& mixture : ensemble->local) detail::imputer::drop_small_components(mixture);
    }
  }
  return model;
}

}  // namespace bayesmf
