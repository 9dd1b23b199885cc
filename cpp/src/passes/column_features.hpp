// What a pass computes, and the column posteriors in the precision and the layouts that its
// products read.
#pragma once

#include "factors/descent.hpp"
#include "factors/features.hpp"
#include "kernels/aligned_matrix.hpp"
#include "passes/requests.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// The steps that a pass takes, and the length of each kind of vector in its products.
struct Plan {
  explicit Plan(const Sweep& request) : Plan(request, {}) {
    sweep = &request;
    solves = request.update_rows;
    descends = solves && request.prior.descends;
    rescales = solves && request.row_scale_prior;
    collects_columns = request.collect_columns;
    collects_column_noise = request.collect_column_noise;
    reports_row_fits = request.report_row_fits;
    sums_rows = solves;
    diagonal = request.prior.descends;
    if (!solves && !collects_columns) return;
    first = order;
    second = diagonal ? 2 * order : weighted ? packed_size(order) : 0;
  }
  explicit Plan(const Probe& request) : Plan(request, request.directions) {
    probe = sums_rows = true;
    first = directions.columns();
  }
  explicit Plan(const Curvature& request) : Plan(request, request.directions) { curvature = true; }

  const Comparison& fit;
  const Sweep* sweep = nullptr;  // unless it is a probe, or finds curvatures
  Matrix directions;             // of those two
  bool weighted, cellwise;
  bool probe = false, curvature = false, solves = false, descends = false, rescales = false;
  bool sums_rows = false, diagonal = false;  // the latter: the sums are those of a descent
  bool collects_columns = true, collects_column_noise = false, reports_row_fits = false;
  Index order;
  Index mean, variance;         // of the predictors of a cell's moments
  Index first = 0, second = 0;  // of the features that are summed over a row's cells, or a column's

  // Multiply-adds for each cell, roughly.
  Index cost() const { return 16 + 2 * (first + second) + (cellwise ? 64 + mean + variance : 0); }

 private:
  Plan(const Comparison& request, Matrix along)
      : fit(request),
        directions(std::move(along)),
        weighted(!fit.cells.uniform()),
        cellwise(fit.cells.cellwise()),
        order(fit.columns.mean.columns()),
        mean(cellwise ? order : 0),
        variance(cellwise ? 2 * covariance_size(fit.columns.form, order) +
                                !fit.cells.column_floors.empty()
                          : 0) {}
};

// The features of an item that go with the cells' weights.
template <class T>
void second_features(const Plan& plan, const Factor& factor, Index item, double weight, T* to) {
  if (plan.second == 0) return;
  plan.diagonal ? square_features(factor, item, weight, to)
                : second_moment_features(factor, item, weight, to);
}

template <class T, class Layout>
struct ColumnFeatures {
  ColumnFeatures(const Plan& plan, const Layout& layout, int threads)
      : gains(2, layout.columns),
        ones(layout.columns, plan.rescales || plan.descends),
        first(layout.columns, plan.sums_rows ? plan.first : 0),
        second(layout.columns, plan.sums_rows ? plan.second : 0),
        mean(layout.predictors(plan.mean)),
        variance(layout.predictors(plan.variance)),
        direction(layout.predictors(plan.curvature ? plan.order : 0)) {
    for (AlignedMatrix<T>* table : {&mean, &variance, &direction}) layout.clear_padding(*table);
    run_team(threads_for(threads, 16.0 * layout.columns * plan.cost()), [&](const Team& team) {
      AlignedMatrix<T> run(kRun, std::max(plan.order, plan.variance));
      for (auto [j, end] = team.share(layout.columns, kRun); j < end; j += kRun)
        describe(plan, layout, {j, std::min(j + kRun, end)}, run);
    });
  }

  AlignedMatrix<T> gains, ones;  // the gains of the values, and below them those of deviations
  // A row for each column: E[v] (or a probe's directions), and E[v v'].
  AlignedMatrix<T> first, second;
  // The predictors of a cell's moments, and of a step's effect on it.
  AlignedMatrix<T> mean, variance, direction;

 private:
  static constexpr Index kRun = simd::kLanes<T>;  // columns, whose predictors are stored together

  // `run` is scratch, with a row for each of the columns.
  void describe(const Plan& plan, const Layout& layout, Range columns, AlignedMatrix<T>& run) {
    const Comparison& fit = plan.fit;
    const auto copy = [&](const Matrix& from, Index j, Index size, T* to) {
      for (Index k = 0; k < size; ++k) to[k] = static_cast<T>(from(j, k));
    };
    if (plan.sums_rows) first.clear(columns), second.clear(columns);
    for (Index j = columns.begin; j < columns.end; ++j) {
      gains.row(0)[j] = static_cast<T>(fit.cells.gains.empty() ? 1.0 : fit.cells.gains[j]);
      const Matrix& deviation_units = fit.cells.deviation_units;
      if (!deviation_units.empty()) gains.row(1)[j] = static_cast<T>(1 / deviation_units[j]);
      std::fill_n(ones.row(j), ones.stride(), T(1));
      if (!plan.sums_rows) continue;
      copy(plan.probe ? plan.directions : fit.columns.mean, j, plan.first, first.row(j));
      second_features(plan, fit.columns, j, 1.0, second.row(j));
    }
    if (!plan.cellwise) return;

    if (columns.size() < kRun) run.clear();
    const auto store = [&](AlignedMatrix<T>& table, Index depth, const auto& write) {
      for (Index j = columns.begin; j < columns.end; ++j) write(j, run.row(j - columns.begin));
      layout.set_predictors(table, depth, columns, run);
    };
    store(mean, plan.mean, [&](Index j, T* to) { copy(fit.columns.mean, j, plan.mean, to); });
    if (plan.curvature)
      store(direction, plan.order,
            [&](Index j, T* to) { copy(plan.directions, j, plan.order, to); });
    store(variance, plan.variance, [&](Index j, T* to) {
      column_variance_features(fit.columns, j, to);
      if (!fit.cells.column_floors.empty())
        to[plan.variance - 1] = static_cast<T>(fit.cells.column_floors[j]);
    });
  }
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
