// Covariates of counts. Each pass takes the rows in groups of equal levels, and a group sees the
// loadings times its levels' factors. So covariates cost nothing for each cell.
#include <algorithm>
#include <map>

#include "passes/counts.hpp"

namespace bayesmf::detail {

Matrix RowGroup::factors(const CountColumnsFit& fit) const {
  Matrix result(1, fit.columns.rows(), 1.0);
  for (const Index level : levels) {
    for (Index j = 0; j < result.size(); ++j) result[j] *= std::exp(fit.effects(level, j));
  }
  return result;
}

std::vector<RowGroup> groups_of(const RowBlock& block) {
  const Matrix& covariates = block.cells.covariates;
  if (covariates.columns() == 0) return {{{}, all_of(block.rows())}};
  std::map<std::vector<Index>, std::vector<Index>> rows_by_levels;
  for (Index i = 0; i < block.rows(); ++i) {
    std::vector<Index> levels;
    bool indicators = true;
    for (Index c = 0; c < covariates.columns(); ++c) {
      if (covariates(i, c) != 0) levels.push_back(c), indicators &= covariates(i, c) == 1;
    }
    require(indicators && !levels.empty(), "The covariates of row ", block.first_row + i,
            " are not those of categories. For counts, give a column for every level, with 1 for "
            "its rows and 0 for the others.");
    rows_by_levels[levels].push_back(i);
  }
  std::vector<RowGroup> groups;
  for (auto& [levels, rows] : rows_by_levels) groups.push_back({levels, std::move(rows)});
  return groups;
}

Factor with_coordinates(const Factor& factor, const Matrix& more) {
  if (more.columns() == 0) return factor;
  const Index items = factor.mean.rows(), rank = factor.mean.columns();
  Factor result{Matrix(items, rank + more.columns()), Matrix(items, rank + more.columns()),
                Covariance::diagonal};
  for (Index i = 0; i < items; ++i) {
    std::copy_n(factor.mean.row(i), rank, result.mean.row(i));
    std::copy_n(more.row(i), more.columns(), result.mean.row(i) + rank);
    std::copy_n(factor.covariance.row(i), rank, result.covariance.row(i));
  }
  return result;
}

}  // namespace bayesmf::detail
