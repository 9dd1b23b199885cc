// The likelihood of cells that have a known deviation, or are censored.
#pragma once

#include <vector>

#include "likelihoods/cell_model.hpp"
#include "support/kernel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// Arrays beside those of a Tile. Each may be null.
template <class T>
struct CellSides {
  T* deviations;  // over their column's unit of deviation; overwritten
  // These two are multiplied by the cells' gains, as the values are.
  const T* censored;
  const T* blur;
};

// The censored cells of one tile, gathered so that whole packs of them can be worked on.
struct CensoredCells {
  explicit CensoredCells(Index most) : places(most + 1), numbers(5, most + kWidestPack) {}
  std::vector<std::int32_t> places;
  Matrix numbers;
};

// As model.weigh does. A cell with a deviation is weighed in units of that deviation, and so
// are the sums, but for a `probe`, which needs those of the scores as they come out.
template <class T>
void weigh_with_sides(const CellModel& model, const Tile<T>& cells, const CellSides<T>& sides,
                      bool probe, CensoredCells& scratch, CellSums& sums);

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
