// The column posteriors in the precision and the layouts that a panel's products read.
#pragma once

#include "passes/pass.hpp"
#include "support/parallel.hpp"
#include "support/table.hpp"

namespace bayesmf::detail {

// A feature weight multiplies a column's cells and its posterior alike, so that everything after
// this sees the same noise in every column.
template <class T, class Layout>
struct ColumnFeatures {
  ColumnFeatures(const Pass& pass, const Layout& layout, int threads)
      : order(pass.columns.mean.columns()),
        variance_depth(2 * covariance_size(pass.columns.form, order)),
        gains(1, layout.columns) {
    const bool probe = pass.task == Task::probe, cellwise = pass.weighting == Weighting::cellwise;
    const bool gram = !probe && pass.update_rows && pass.weighting != Weighting::uniform;
    const Matrix& vectors = probe ? pass.directions : pass.columns.mean;
    first = Table<T>(layout.columns, vectors.columns());
    second = Table<T>(layout.columns, gram ? packed_size(order) : 0);
    mean = layout.predictors(cellwise ? order : 0);
    variance = layout.predictors(cellwise ? variance_depth : 0);

    const double work = 32.0 * layout.columns * (first.stride() + 3 * second.stride());
    run_team(threads_for(threads, work), [&](const Team& team) {
      const Range own = team.share(layout.columns);
      for (Table<T>* table : {&mean, &variance}) table->clear(team.share(table->rows()));
      first.clear(own);
      second.clear(own);
      team.barrier();
      const Index stride = layout.predictor_stride();
      for (Index j = own.begin; j < own.end; ++j) {
        const double weight = pass.feature_weights.empty() ? 1.0 : pass.feature_weights[j];
        gains.row(0)[j] = static_cast<T>(weight * (pass.gains.empty() ? 1.0 : pass.gains[j]));
        for (Index k = 0; k < vectors.columns(); ++k) {
          first.row(j)[k] = static_cast<T>((probe ? 1.0 : weight) * vectors(j, k));
        }
        if (gram) second_moment_features(pass.columns, j, weight, second.row(j));
        if (!cellwise) continue;
        T* predictor = layout.predictor(mean, j);
        for (Index k = 0; k < order; ++k) {
          predictor[k * stride] = static_cast<T>(weight * pass.columns.mean(j, k));
        }
        column_variance_features(pass.columns, j, weight, layout.predictor(variance, j), stride);
      }
    });
  }

  Index order, variance_depth;
  Table<T> gains;
  Table<T> first, second;   // a row for each column: E[v] (or a probe's directions), and E[v v']
  Table<T> mean, variance;  // predictors of a cell's moments
};

}  // namespace bayesmf::detail
