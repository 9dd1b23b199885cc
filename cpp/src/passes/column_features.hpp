// What a pass computes, and the column posteriors in the precision and the layouts that its
// products read.
#pragma once

#include "factors/descent.hpp"
#include "kernels/aligned_matrix.hpp"
#include "passes/pass.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {

// The steps that a pass takes, and the length of each kind of vector in its products.
struct Plan {
  explicit Plan(const Pass& pass)
      : probe(pass.task == Task::probe),
        curvature(pass.task == Task::curvature),
        weighted(!pass.likelihood.uniform()),
        cellwise(pass.likelihood.cellwise()),
        solves(pass.task == Task::sweep && pass.update_rows),
        descends(solves && pass.row_family.diagonal),
        rescales(solves && pass.row_scale_prior),
        order(pass.columns.mean.columns()),
        mean(cellwise ? order : 0),
        variance(cellwise ? 2 * covariance_size(pass.columns.form, order) +
                                !pass.likelihood.column_floors.empty()
                          : 0),
        first(probe    ? pass.directions.columns()
              : solves ? order
                       : 0),
        second(descends             ? 2 * order
               : solves && weighted ? packed_size(order)
                                    : 0) {}

  bool probe, curvature, weighted, cellwise, solves, descends, rescales;
  Index order;
  Index mean, variance;  // of the predictors of a cell's moments
  Index first, second;   // of the features that are summed over a row's cells, or a column's

  // Multiply-adds for each cell, roughly.
  Index cost() const { return 16 + 2 * (first + second) + (cellwise ? 64 + mean + variance : 0); }
};

// The features of an item that go with the cells' weights.
template <class T>
void second_features(const Plan& plan, const Factor& factor, Index item, double weight, T* to) {
  if (plan.second > 0)
    (plan.descends ? square_features<T> : second_moment_features<T>)(factor, item, weight, to);
}

template <class T, class Layout>
struct ColumnFeatures {
  ColumnFeatures(const Pass& pass, const Plan& plan, const Layout& layout, int threads)
      : gains(2, layout.columns),
        ones(layout.columns, plan.rescales || plan.descends),
        first(layout.columns, plan.first),
        second(layout.columns, plan.second),
        mean(layout.predictors(plan.mean)),
        variance(layout.predictors(plan.variance)),
        direction(layout.predictors(plan.curvature ? plan.order : 0)) {
    for (AlignedMatrix<T>* table : {&mean, &variance, &direction}) layout.clear_padding(*table);
    run_team(threads_for(threads, 16.0 * layout.columns * plan.cost()), [&](const Team& team) {
      const Range own = team.share(layout.columns);

      for (Index j = own.begin; j < own.end; ++j) describe(pass, plan, layout, j);
    });
  }

  AlignedMatrix<T> gains, ones;  // the gains of the values, and below them those of deviations
  AlignedMatrix<T> first,
      second;  // a row for each column: E[v] (or a probe's directions), and E[v v']
  AlignedMatrix<T> mean, variance,
      direction;  // predictors of a cell's moments, and of a step's effect

 private:
  void describe(const Pass& pass, const Plan& plan, const Layout& layout, Index j) {
    const auto copy = [&](const Matrix& from, Index size, T* to, Index stride) {
      for (Index k = 0; k < size; ++k) to[k * stride] = static_cast<T>(from(j, k));
    };
    gains.row(0)[j] = static_cast<T>(pass.gains.empty() ? 1.0 : pass.gains[j]);
    const Matrix& deviation_units = pass.likelihood.deviation_units;
    if (!deviation_units.empty()) gains.row(1)[j] = static_cast<T>(1 / deviation_units[j]);
    std::fill_n(ones.row(j), ones.stride(), T(1));
    first.clear({j, j + 1});
    second.clear({j, j + 1});
    copy(plan.probe ? pass.directions : pass.columns.mean, plan.first, first.row(j), 1);
    second_features(plan, pass.columns, j, 1.0, second.row(j));
    if (!plan.cellwise) return;
    const Index stride = layout.predictor_stride();
    copy(pass.columns.mean, plan.mean, layout.predictor(mean, j), stride);
    if (plan.curvature) copy(pass.directions, plan.order, layout.predictor(direction, j), stride);
    T* predictor = layout.predictor(variance, j);
    column_variance_features(pass.columns, j, predictor, stride);
    if (!pass.likelihood.column_floors.empty())
      predictor[(plan.variance - 1) * stride] = static_cast<T>(pass.likelihood.column_floors[j]);
  }
};

}  // namespace bayesmf::detail
