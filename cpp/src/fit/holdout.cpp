#include "fit/holdout.hpp"

#include <algorithm>
#include <cmath>

#include "fit/rotation.hpp"
#include "fit/step.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kHeldOutShare = 0.1;

}  // namespace

Holdout hold_out(const Problem& problem, double size, std::uint32_t seed) {
  const Profile& data = problem.data;
  const double all_rows = 1.0 * data.shape.rows, all_columns = 1.0 * data.shape.columns;
  const double area = size * all_rows * all_columns / data.observed;
  const double columns =
      std::min(all_columns, std::ceil(area / std::min(all_rows, std::sqrt(area))));
  const double rows = std::min(all_rows, std::ceil(area / columns));

  Random random(seed, 2);
  Pass pass;
  pass.task = Task::gather;
  pass.chosen_rows = stratified(data.shape.rows, static_cast<Index>(rows), random);
  pass.chosen_columns = stratified(data.shape.columns, static_cast<Index>(columns), random);
  const Index peak_row = include(pass.chosen_rows, data.peak_row);
  const Index peak_column = include(pass.chosen_columns, data.peak_column);
  Matrix cells = problem.executor->run(pass).statistics.cells;

  RowList aside(cell::size);
  Index kept = 0;
  for (Index c = 0; c < cells.rows(); ++c) {
    const double *from = cells.row(c), i = from[cell::row], j = from[cell::column],
                 x = from[cell::value];
    if (random.uniform() < kHeldOutShare && c > 0 && !(i == peak_row && j == peak_column)) {
      aside.push({i, j, x});
    } else {
      std::copy(from, from + cell::size, cells.row(kept++));
    }
  }
  const Shape shape{static_cast<Index>(rows), static_cast<Index>(columns),
                    data.shape.single_precision, false};
  return {matrix_of(cells.slice(0, kept), shape), aside.take()};
}

std::vector<double> sampled_residuals(const Problem& problem, State state, std::uint32_t seed) {
  state.columns = {state.columns.mean, {}, Covariance::none};
  const Matrix sample = sample_cells(problem, state, seed);
  std::vector<double> residuals;
  for (Index c = 0; c < sample.rows(); ++c)
    residuals.push_back(sample(c, cell::value) - sample(c, sampled::mean));
  return residuals;
}

std::vector<double> held_out_residuals(const Problem& sample, const State& state,
                                       const Matrix& cells) {
  const Handle handle = settled_rows(sample, state);
  const Factor rows{row_state(handle).factor.mean, {}, Covariance::none};
  std::vector<double> residuals;
  for (Index c = 0; c < cells.rows(); ++c) {
    const auto i = static_cast<Index>(cells(c, cell::row)),
               j = static_cast<Index>(cells(c, cell::column));
    residuals.push_back(cells(c, cell::value) * sample.data.gains[j] -
                        product_moments(rows, i, state.columns, j).mean);
  }
  return residuals;
}

}  // namespace bayesmf::detail
