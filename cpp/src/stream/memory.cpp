#include "stream/memory.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {

// Component k is estimated with an error of variance s^2 inverse(G)[k, k] in each cell, where s^2
// is the noise's variance and G the scores' Gram matrix. Divided by the root of inverse(G)[k, k],
// it is thus a row of that component alone, with the same noise as the real rows. Any offsets are
// added to each, and are the last row.
Matrix stand_ins_for(const StreamMemory& m, Index most_rows) {
  const Index order = m.order();
  if (order == 0) return {};
  const Matrix& grams = m.total.gram;
  const Matrix typical = product(Matrix(1, grams.rows(), 1.0 / grams.rows()), grams);
  const Matrix inverse = solve_positive(unpack_symmetric(typical.data(), order), identity(order));
  const double share = std::min(1.0, most_rows / m.total.rows);
  Matrix rows(order, m.columns());
  for (Index k = 0; k < order; ++k) {
    const double size = k < m.rank() ? std::sqrt(share / inverse(k, k)) : 0.0;
    for (Index j = 0; j < m.columns(); ++j) {
      // A column that was seldom observed would have over twice that noise, and is left missing.
      const bool known = 4 * row_or_shared(grams, j)[packed(k, k)] >= typical[packed(k, k)];
      const double offset = m.nonnegative ? 0.0 : m.components.mean(j, m.rank());
      rows(k, j) = known ? m.units[j] * (offset + size * m.components.mean(j, k)) : NAN;
    }
  }
  return rows;
}

void check(const StreamMemory& m) {
  check(static_cast<const RunningModel&>(m));
  for (const Matrix* rows : {&m.stand_ins, &m.frames}) {
    require(rows->columns() == (rows->rows() == 0 ? 0 : m.columns()) && m.rows_seen >= 0 &&
                (m.row_quantiles.empty() || m.row_quantiles.size() == 3),
            "The stream's arrays do not fit together.");
  }
  check(m.held, m.columns());
  check(m.sample, m.columns());
}

}  // namespace bayesmf::detail
