// Rows that a stream holds, to fit them again.
#pragma once

#include <vector>

#include "data/rows.hpp"
#include "support/record.hpp"

namespace bayesmf::detail {

// Each row is a list of (column, value) pairs, so that a sparse one stays small. Its first pair is
// (-1, the value of the cells not listed), which is 0 or NaN. Copies share the rows.
struct KeptRows {
  std::vector<Matrix> rows;
  Index size() const { return static_cast<Index>(rows.size()); }
};

Matrix kept_row(const MatrixView& X, Index row);
OwnedMatrix matrix_of(const KeptRows& kept, Index columns, bool single_precision);

// In a record, the rows are joined into one array.
void fields(RecordWriter& writer, KeptRows& kept);
void fields(RecordReader& reader, KeptRows& kept);

// Throws std::invalid_argument unless every row's columns increase, and are below `columns`.
void check(const KeptRows& kept, Index columns);

}  // namespace bayesmf::detail
