#include "stream/kept_rows.hpp"

#include <algorithm>
#include <cmath>

namespace bayesmf::detail {

Matrix kept_row(const MatrixView& X, Index row) {
  const auto ignore = [](Index, double) {};
  const double rest = for_each_stored(X, row, ignore);
  const auto listed = [&](double x) { return rest == 0 ? x != 0 : !std::isnan(x); };
  Index size = 1;
  for_each_stored(X, row, [&](Index, double x) { size += listed(x); });
  Matrix pairs = Matrix::uninitialized(size, 2);
  double* next = pairs.data();
  *next++ = -1, *next++ = rest;
  for_each_stored(X, row, [&](Index j, double x) {
    if (listed(x)) *next++ = static_cast<double>(j), *next++ = x;
  });
  return pairs;
}

OwnedMatrix matrix_of(const KeptRows& kept, Index columns, bool single_precision) {
  const bool zeros = std::all_of(kept.rows.begin(), kept.rows.end(),
                                 [](const Matrix& row) { return row(0, 1) == 0; });
  RowList cells(cell::size);
  for (Index i = 0; i < kept.size(); ++i) {
    const Matrix& row = kept.rows[i];
    for (Index c = 1; c <= row.rows(); ++c) {
      // Among rows with missing cells, another row's zeros must be spelled out.
      const double end = c < row.rows() ? row(c, 0) : 1.0 * columns;
      for (double j = row(c - 1, 0) + 1; !zeros && row(0, 1) == 0 && j < end; ++j)
        cells.push({1.0 * i, j, 0.0});
      if (c < row.rows()) cells.push({1.0 * i, row(c, 0), row(c, 1)});
    }
  }
  return matrix_of(cells.take(), {kept.size(), columns, single_precision, zeros});
}

void fields(RecordWriter& writer, KeptRows& kept) {
  Index size = 0;
  for (const Matrix& row : kept.rows) size += row.rows();
  Matrix pairs(size, 2);
  double* next = pairs.data();
  for (const Matrix& row : kept.rows) next = std::copy_n(row.data(), row.size(), next);
  writer("pairs", pairs);
}

void fields(RecordReader& reader, KeptRows& kept) {
  Matrix pairs;
  reader("pairs", pairs);
  require(pairs.columns() == 2 && (pairs.empty() || pairs[0] == -1),
          "The stream's kept rows are damaged.");
  for (Index begin = 0, end = 1; begin < pairs.rows(); begin = end++) {
    while (end < pairs.rows() && pairs(end, 0) != -1) ++end;
    kept.rows.push_back(pairs.slice(begin, end).clone());
  }
}

void check(const KeptRows& kept, Index columns) {
  for (const Matrix& row : kept.rows) {
    for (Index c = 1; c < row.rows(); ++c) {
      require(row(c, 0) >= row(c - 1, 0) + 1 && row(c, 0) < columns,
              "The stream's kept rows are damaged.");
    }
  }
}

}  // namespace bayesmf::detail
