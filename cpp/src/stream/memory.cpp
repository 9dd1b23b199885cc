#include "stream/memory.hpp"

#include <algorithm>
#include <cmath>

#include "model/checks.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// Either may have a single row that stands for all.
Matrix blend(double a, const Matrix& first, double b, const Matrix& second) {
  Matrix result = Matrix::uninitialized(std::max(first.rows(), second.rows()), first.columns());
  for (Index i = 0; i < result.rows(); ++i) {
    const double *x = row_or_shared(first, i), *y = row_or_shared(second, i);
    for (Index j = 0; j < result.columns(); ++j) result(i, j) = a * x[j] + b * y[j];
  }
  return result;
}

bool has_shape(const Matrix& m, Index rows, Index columns) {
  return m.rows() == rows && m.columns() == columns;
}

bool fits(const Evidence& e, Index columns, Index rank) {
  return has_shape(e.gram, e.gram.rows() == 1 ? 1 : columns, packed_size(rank)) &&
         has_shape(e.rhs, columns, rank) && has_shape(e.energy, 1, columns) &&
         has_shape(e.scores.first, 1, rank) && has_shape(e.scores.means, rank, rank) &&
         has_shape(e.scores.spread, rank, rank);
}

}  // namespace

Evidence no_evidence(Index columns, Index rank) {
  return {Matrix(1, packed_size(rank)), Matrix(columns, rank), Matrix(1, columns),
          FactorSums(rank)};
}

Evidence combined(double a, const Evidence& first, double b, const Evidence& second) {
  Evidence result{blend(a, first.gram, b, second.gram),     blend(a, first.rhs, b, second.rhs),
                  blend(a, first.energy, b, second.energy), {},
                  a * first.rows + b * second.rows,         a * first.cells + b * second.cells};
  result.scores.first = blend(a, first.scores.first, b, second.scores.first);
  result.scores.means = blend(a, first.scores.means, b, second.scores.means);
  result.scores.spread = blend(a, first.scores.spread, b, second.scores.spread);
  return result;
}

Evidence mapped(const Evidence& evidence, const Matrix& map) {
  Evidence result = evidence;
  result.gram =
      mapped(Factor{Matrix(0, map.rows()), evidence.gram, Covariance::full}, map, 1).covariance;
  result.rhs = product(evidence.rhs, map);
  result.scores = mapped(evidence.scores, map);
  return result;
}

// Component k is estimated with an error of variance s^2 inverse(G)[k, k] in each cell, where s^2
// is the noise's variance and G the scores' Gram matrix. Divided by the root of inverse(G)[k, k],
// it is thus a row of that component alone, with the same noise as the real rows.
Matrix stand_ins_for(const StreamMemory& m, Index most_rows) {
  const Index columns = m.components.mean.rows(), rank = m.components.mean.columns();
  if (rank == 0) return {};
  const Matrix& grams = m.total.gram;
  const Matrix typical = product(Matrix(1, grams.rows(), 1.0 / grams.rows()), grams);
  const Matrix inverse = solve_positive(unpack_symmetric(typical.data(), rank), identity(rank));
  const double share = std::min(1.0, most_rows / m.total.rows);
  Matrix rows(rank, columns);
  for (Index k = 0; k < rank; ++k) {
    const double size = m.unit * std::sqrt(share / inverse(k, k));
    for (Index j = 0; j < columns; ++j) {
      // A column that was seldom observed would have over twice that noise, and is left missing.
      const bool known = 4 * row_or_shared(grams, j)[packed(k, k)] >= typical[packed(k, k)];
      rows(k, j) = known ? size * m.components.mean(j, k) : NAN;
    }
  }
  return rows;
}

void check(const StreamMemory& m) {
  const Index columns = m.components.mean.rows(), rank = m.components.mean.columns();
  check(m.components, columns, rank, "components");
  require(
      m.components.form == Covariance::diagonal && fits(m.total, columns, rank) &&
          fits(m.of_held, columns, rank) && has_shape(m.location, columns, rank) &&
          has_shape(m.precision, columns, rank) && m.rows_seen >= 0 &&
          (m.stand_ins.rows() == 0 ? m.stand_ins.columns() == 0 : m.stand_ins.columns() == columns),
      "The stream's arrays do not fit together.");
  check(m.held, columns);
  check(m.sample, columns);
}

}  // namespace bayesmf::detail
