#include "data/observations.hpp"

namespace bayesmf::detail {
namespace {

// make(0) gives the values, and make(1), make(2), ... the side arrays.
template <class Make>
Observations assembled(std::size_t sides, const Make& make) {
  Observations result;
  for (std::size_t part = 0; part <= sides; ++part) {
    const OwnedMatrix made = make(part);
    (part == 0 ? result.values : result.sides.emplace_back()) = made.view;
    result.storage.push_back(made.storage);
  }
  return result;
}

}  // namespace

Observations slice(const Observations& X, Range rows) {
  Observations result = X;
  result.values = slice(X.values, rows);
  for (MatrixView& side : result.sides) side = slice(side, rows);
  return result;
}

Observations select_rows(const Observations& X, const std::vector<Index>& rows) {
  return assembled(X.sides.size(), [&](std::size_t part) {
    return select_rows(part == 0 ? X.values : X.sides[part - 1], rows);
  });
}

Observations observations_of(const Matrix& cells, const Shape& shape) {
  return assembled(cells.columns() - cell::size,
                   [&](std::size_t part) { return matrix_of(cells, shape, cell::value + part); });
}

}  // namespace bayesmf::detail
