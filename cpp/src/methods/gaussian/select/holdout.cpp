#include "methods/gaussian/select/holdout.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {

std::vector<Holdout> hold_out(const Problem& problem, double size, Index folds) {
  const Profile& data = problem.data;
  const double all_rows = 1.0 * data.shape.rows, all_columns = 1.0 * data.shape.columns;
  const double area = size * all_rows * all_columns / data.observed;
  const double columns =
      std::min(all_columns, std::ceil(area / std::min(all_rows, std::sqrt(area))));
  const double rows = std::min(all_rows, std::ceil(area / columns));
  const Shape shape{static_cast<Index>(rows), static_cast<Index>(columns),
                    data.shape.single_precision, false};

  Random random(0, 2);
  Gather request{stratified(data.shape.rows, shape.rows, random),
                 stratified(data.shape.columns, shape.columns, random)};
  const Index peak_row = include(request.rows, data.peak_row);
  const Index peak_column = include(request.columns, data.peak_column);
  const Listed found = problem.executor->run(request);
  const Matrix& cells = found.cells;

  std::vector<Holdout> holdouts;
  for (Index fold = 0; fold < folds; ++fold) {
    Random lots = random;
    RowList kept(cells.columns()), aside(cells.columns());
    for (Index c = 0; c < cells.rows(); ++c) {
      const double i = cells(c, cell::row), j = cells(c, cell::column);
      const bool held = lots.below(kHeldOutOneIn) == fold && c > 0 &&
                        !(i == peak_row && j == peak_column) &&
                        listed_side(cells, c, side_array::censored) == 0;
      (held ? aside : kept).push(cells.row(c));
    }
    holdouts.push_back({observations_of(kept.take(), shape), aside.take(),
                        rows_of(problem.coordinates.known, request.columns)});
    holdouts.back().training.covariates = found.covariates;
  }
  return holdouts;
}

}  // namespace bayesmf::detail
