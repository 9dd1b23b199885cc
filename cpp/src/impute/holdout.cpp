#include "impute/holdout.hpp"

#include <algorithm>

#include "data/rows.hpp"
#include "impute/input.hpp"
#include "support/random.hpp"

namespace bayesmf::detail::imputer {
namespace {

// Bounds on samples of rows: the most cells, and then the least and the most rows. The largest
// mixture has 500 training rows for each component.
struct Budget {
  Index cells, least_rows, most_rows;
  Index rows(Index columns) const { return std::clamp(cells / columns, least_rows, most_rows); }
};
constexpr Budget kTraining{1 << 22, 2048, 32768}, kDonors{1 << 20, 256, 4096};
constexpr Index kLeastCellsOfColumn = 256;
// With 600 held-out cells, the coverage of a 95% interval is known to 1%.
constexpr Index kParts = 10, kWantedCells = 600, kMostFolds = 5;
constexpr std::size_t kLeastCellsToHoldOut = 3;

void shuffle(std::vector<Index>& items, Random& random) {
  for (Index n = items.size(); n > 1; --n) std::swap(items[n - 1], items[random.below(n)]);
}

}  // namespace

std::vector<Index> training_rows(const MatrixView& X, const std::vector<Index>& counts,
                                 std::uint32_t seed) {
  const Shape shape = shape_of(X);
  const double share = 1.0 * kTraining.rows(shape.columns) / shape.rows;
  Random random(seed, key_of(Purpose::rows));
  std::vector<Index> rows;
  for (Index i = 0; i < shape.rows; ++i) {
    Index rarest = shape.rows;
    for_each_observed(X, i, [&](Index j, double) { rarest = std::min(rarest, counts[j]); });
    if (random.uniform() < std::max(share, 1.0 * kLeastCellsOfColumn / rarest)) rows.push_back(i);
  }
  return rows;
}

Folds folds_of(const Cells& cells, std::uint32_t seed) {
  Random random(seed, key_of(Purpose::holdout));
  Folds folds{indices({0, cells.rows()}), std::vector<std::vector<Index>>(kParts)};
  if (cells.rows() > kDonors.rows(cells.columns())) {
    shuffle(folds.rows, random);
    // First come the rows that rare columns need, and then any.
    std::vector<Index> counts(cells.columns()), needed, others;
    for (const Index i : folds.rows) {
      bool is_needed = false;
      for (Index j = 0; j < cells.columns(); ++j) {
        if (!is_hole(cells.values(i, j)) && counts[j]++ < kLeastCellsOfColumn) is_needed = true;
      }
      (is_needed ? needed : others).push_back(i);
    }
    needed.insert(needed.end(), others.begin(), others.end());
    folds.rows.assign(needed.begin(), needed.begin() + kDonors.rows(cells.columns()));
  }
  Index dealt = 0;
  for (Index j = 0; j < cells.columns(); ++j) {
    std::vector<Index> observed;
    for (std::size_t i = 0; i < folds.rows.size(); ++i) {
      if (!is_hole(cells.values(folds.rows[i], j))) observed.push_back(i * cells.columns() + j);
    }
    if (observed.size() < kLeastCellsToHoldOut) continue;
    shuffle(observed, random);
    for (const Index cell : observed) folds.cells[dealt++ % kParts].push_back(cell);
  }
  folds.cells.resize(std::min(kMostFolds, divide_up(kParts * kWantedCells, dealt + 1)));
  return folds;
}

}  // namespace bayesmf::detail::imputer
