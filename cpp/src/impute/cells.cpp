#include "impute/cells.hpp"

#include <numeric>

namespace bayesmf::detail::imputer {

std::vector<Index> indices(Range range) {
  std::vector<Index> all(range.size());
  std::iota(all.begin(), all.end(), range.begin);
  return all;
}

Cells rows_of(const Cells& cells, const std::vector<Index>& rows) {
  Cells chosen{rows_of(cells.values, rows), {}};
  for (std::size_t i = 0; i < rows.size() && !cells.bounds.empty(); ++i)
    chosen.bounds.insert(chosen.bounds.end(), cells.bounds_of(rows[i]),
                         cells.bounds_of(rows[i] + 1));
  return chosen;
}

Forecast rows_of(const Forecast& forecast, const std::vector<Index>& rows) {
  return {rows_of(forecast.mean, rows), rows_of(forecast.variance, rows)};
}

void put_rows(const Forecast& part, const std::vector<Index>& rows, Forecast& whole) {
  for (Index i = 0; i < part.mean.rows(); ++i) {
    std::copy(part.mean.row(i), part.mean.row(i + 1), whole.mean.row(rows[i]));
    std::copy(part.variance.row(i), part.variance.row(i + 1), whole.variance.row(rows[i]));
  }
}

void put_columns(const Matrix& part, const std::vector<Index>& columns, Matrix& whole) {
  for (Index i = 0; i < part.rows(); ++i) {
    for (Index j = 0; j < part.columns(); ++j) whole(i, columns[j]) = part(i, j);
  }
}

std::vector<double> observed_values(const Matrix& values, Index column) {
  std::vector<double> observed;
  for (Index i = 0; i < values.rows(); ++i) {
    if (!is_missing(values(i, column))) observed.push_back(values(i, column));
  }
  return observed;
}

std::vector<Index> shuffled(std::vector<Index> items, Random& random) {
  for (Index n = items.size(); n > 1; --n) std::swap(items[n - 1], items[random.below(n)]);
  return items;
}

double draw_gaussian(Random& random) {  // Box and Muller
  const double radius = std::sqrt(-2 * std::log1p(-random.uniform()));
  return radius * std::cos(std::exp(kLogTwoPi) * random.uniform());
}

}  // namespace bayesmf::detail::imputer
