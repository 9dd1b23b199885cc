#include "data/observations.hpp"

#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

MatrixView kept_in(Observations& X, const OwnedMatrix& made) {
  X.storage.push_back(made.storage);
  return made.view;
}

}  // namespace

Observations slice(const Observations& X, Range rows) {
  Observations result = X;
  result.values = slice(X.values, rows);
  if (X.original) result.original = slice(*X.original, rows);
  for (auto& side : result.sides) {
    if (side) side = slice(*side, rows);
  }
  if (!X.covariates.empty()) result.covariates = X.covariates.slice(rows.begin, rows.end);
  return result;
}

Observations select_rows(const Observations& X, const std::vector<Index>& rows) {
  Observations result;
  result.values = kept_in(result, select_rows(X.values, rows));
  for (Index s = 0; s < side_array::size; ++s) {
    if (X.sides[s]) result.sides[s] = kept_in(result, select_rows(*X.sides[s], rows));
  }
  result.covariates = rows_of(X.covariates, rows);
  return result;
}

Observations observations_of(const Matrix& cells, const Shape& shape) {
  Observations result;
  result.values = kept_in(result, matrix_of(cells, shape));
  for (Index s = 0; s < side_array::size && cells.rows() > 0; ++s) {
    if (!std::isnan(listed_side(cells, 0, s, kNaN)))
      result.sides[s] = kept_in(result, matrix_of(cells, shape, cell::size + s));
  }
  return result;
}

}  // namespace bayesmf::detail
