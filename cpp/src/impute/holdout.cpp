#include "impute/holdout.hpp"

#include <bitset>
#include <map>

#include "data/rows.hpp"
#include "impute/columns.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// Bounds on samples of rows: the most cells, and then the least and the most rows. The largest
// mixture has 500 training rows for each component.
struct Budget {
  Index cells, least_rows, most_rows;
  Index rows(Index columns) const { return std::clamp(cells / columns, least_rows, most_rows); }
};
constexpr Budget kTraining{1 << 22, 2048, 65536}, kDonors{1 << 20, 256, 4096};
constexpr Index kLeastCellsOfColumn = 256;  // which give its deviation to 4%

// The rows that rare columns need, and then any.
std::vector<Index> judged_rows(const Cells& cells, Random& random) {
  std::vector<Index> rows = indices({0, cells.rows()}), counts(cells.columns()), needed, others;
  if (cells.rows() <= kDonors.rows(cells.columns())) return rows;
  for (const Index i : shuffled(rows, random)) {
    bool is_needed = false;
    for (Index j = 0; j < cells.columns(); ++j) {
      if (!is_missing(cells.values(i, j)) && counts[j]++ < kLeastCellsOfColumn) is_needed = true;
    }
    (is_needed ? needed : others).push_back(i);
  }
  needed.insert(needed.end(), others.begin(), others.end());
  needed.resize(kDonors.rows(cells.columns()));
  return needed;
}

// Which cells of a row or of a column are missing.
struct Pattern {
  std::vector<std::bitset<64>> bits;
  double length = 0.0, count = 0.0;

  void push(bool is_set) {
    const auto place = static_cast<Index>(length++) % 64;
    if (place == 0) bits.emplace_back();
    count += bits.back()[place] = is_set;
  }

  // Whether the two have a correlation of over a half, which is also 4 standard errors from 0.
  bool goes_with(const Pattern& other) const {
    double both = 0.0;
    for (std::size_t k = 0; k < bits.size(); ++k) both += (bits[k] & other.bits[k]).count();
    const double excess = length * both - count * other.count;
    const double variances = count * (length - count) * other.count * (length - other.count);
    return excess > 0 && square(excess) > std::max(0.25, 16 / length) * variances;
  }
};

// Each item takes the label of the first earlier leader that it belongs with, or becomes a leader.
template <class Together>
std::vector<Index> bundled(Index n, const Together& together) {
  std::vector<Index> labels, leaders;
  for (Index item = 0; item < n; ++item) {
    const auto found = std::find_if(leaders.begin(), leaders.end(),
                                    [&](Index leader) { return together(leader, item); });
    labels.push_back(found == leaders.end() ? leaders.emplace_back(item) : *found);
  }
  return labels;
}

// Labels for the rows, which copies share. A copy lacks the same cells, and has nearly the same
// values. Rows that are likely to agree by chance, as in a few columns of 0 and 1, are no copies.
std::vector<Index> copies_among(const Matrix& rows) {
  std::vector<double> tolerances, chance_copies(rows.rows(), rows.rows());
  for (Index j = 0; j < rows.columns(); ++j) {
    std::vector<double> values = observed_values(rows, j);
    tolerances.push_back(distance_quantile(values, median(values), 0.5) / 10);
    std::sort(values.begin(), values.end());
    for (Index i = 0; i < rows.rows(); ++i) {
      if (is_missing(rows(i, j))) continue;
      const auto near = std::upper_bound(values.begin(), values.end(), rows(i, j) + tolerances[j]) -
                        std::lower_bound(values.begin(), values.end(), rows(i, j) - tolerances[j]);
      chance_copies[i] *= 1.0 * near / values.size();
    }
  }
  return bundled(rows.rows(), [&](Index a, Index b) {
    for (Index j = 0; j < rows.columns(); ++j) {
      if (std::abs(rows(a, j) - rows(b, j)) > tolerances[j] ||
          is_missing(rows(a, j)) != is_missing(rows(b, j)))
        return false;
    }
    return chance_copies[b] < 0.5;
  });
}

std::map<Index, std::vector<Index>> members_of(const std::vector<Index>& labels) {
  std::map<Index, std::vector<Index>> members;
  for (std::size_t item = 0; item < labels.size(); ++item) members[labels[item]].push_back(item);
  return members;
}

// For each row, a bundle of several of the caller's columns that it wholly lacks, or -1.
std::vector<Index> lacked_bundles(const Matrix& rows, const std::vector<Index>& column_bundles,
                                  const std::vector<Index>& origins) {
  std::vector<Index> lacked(rows.rows(), -1);
  for (const auto& [label, columns] : members_of(column_bundles)) {
    if (origins[columns.front()] == origins[columns.back()]) continue;
    for (Index i = 0; i < rows.rows(); ++i) {
      if (std::all_of(columns.begin(), columns.end(),
                      [&](Index j) { return is_missing(rows(i, j)); }))
        lacked[i] = label;
    }
  }
  return lacked;
}

// Deals the bundles of rows to ten parts, anew for each bundle of columns, and keeps the parts that
// are needed. With 600 independent held-out cells, the coverage of a 95% interval is known to 1%.
void deal(const Matrix& rows, const std::vector<Index>& column_bundles, Random& random,
          Folds& folds) {
  constexpr Index kParts = 10, kWantedCells = 600, kMostFolds = 5;
  const auto members = members_of(folds.bundles);
  folds.cells.resize(kParts);
  Index turn = 0, independent_cells = 1;
  for (const auto& [leader, columns] : members_of(column_bundles)) {
    std::vector<std::vector<Index>> blocks;
    Index total = 0;
    for (const auto& [label, bundle] : members) {
      std::vector<Index> block;
      for (const Index i : bundle) {
        for (const Index j : columns) {
          if (!is_missing(rows(i, j))) block.push_back(i * rows.columns() + j);
        }
      }
      total += block.size();
      if (!block.empty()) blocks.push_back(std::move(block));
    }
    for (const Index b : shuffled(indices({0, static_cast<Index>(blocks.size())}), random)) {
      // A quarter of the cells must remain to be learned from, and more than one.
      if (total - static_cast<Index>(blocks[b].size()) < std::max<Index>(total / 4, 2)) continue;
      std::vector<Index>& part = folds.cells[turn++ % kParts];
      part.insert(part.end(), blocks[b].begin(), blocks[b].end());
      independent_cells += columns.size();
    }
  }
  folds.cells.resize(std::min(kMostFolds, divide_up(kParts * kWantedCells, independent_cells)));
  for (std::vector<Index>& part : folds.cells) std::sort(part.begin(), part.end());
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

std::vector<Index> runs_like_gaps(const Matrix& series, std::uint32_t seed) {
  std::vector<Index> lengths, runs;
  for (Index j = 0; j < series.columns(); ++j) {
    for (Index i = 0; i < series.rows(); ++i) {
      if (!is_missing(series(i, j))) continue;
      if (i == 0 || !is_missing(series(i - 1, j))) lengths.push_back(0);
      ++lengths.back();
    }
  }
  if (lengths.empty()) lengths = {1, 1, 2, 4, 8, 16};
  Random random(seed, key_of(Purpose::series));
  while (static_cast<Index>(runs.size()) < series.rows()) {
    const Index length = std::min(lengths[random.below(lengths.size())], series.rows() / 20 + 1);
    runs.insert(runs.end(), length, static_cast<Index>(runs.size()));
  }
  runs.resize(series.rows());
  return runs;
}

Folds folds_of(const Cells& cells, const std::vector<Index>& origins,
               const std::vector<Index>& runs, std::uint32_t seed) {
  Random random(seed, key_of(Purpose::holdout));
  Folds folds;
  folds.rows = judged_rows(cells, random);
  const Cells judged = rows_of(cells, folds.rows);
  std::vector<Pattern> of_rows(judged.rows()), of_columns(judged.columns());
  for (Index i = 0, cell = 0; i < judged.rows(); ++i) {
    // Outside a time series nothing predicts a blank row, so it is no pattern worth copying.
    const bool counts =
        !runs.empty() || count_missing(judged.values.slice(i, i + 1)) < judged.columns();
    for (Index j = 0; j < judged.columns(); ++j, ++cell) {
      const bool is_lost = counts && is_missing(judged.values[cell]) && !judged.is_censored(cell);
      if (j == 0 || origins[j] != origins[j - 1]) of_rows[i].push(is_lost);
      of_columns[j].push(is_lost);
    }
  }
  const std::vector<Index> column_bundles = bundled(judged.columns(), [&](Index a, Index b) {
    return origins[a] == origins[b] || of_columns[a].goes_with(of_columns[b]);
  });
  const std::vector<Index> copies = copies_among(judged.values);
  folds.copies = 1.0 * judged.rows() / members_of(copies).size();
  // A short row's own pattern is too little evidence of its batch.
  std::vector<Index> batches(judged.rows(), -1);
  if (of_rows[0].length < 64) batches = lacked_bundles(judged.values, column_bundles, origins);
  if (runs.empty()) {
    folds.bundles = bundled(judged.rows(), [&](Index a, Index b) {
      return copies[a] == copies[b] || (batches[a] >= 0 && batches[a] == batches[b]) ||
             of_rows[a].goes_with(of_rows[b]);
    });
  } else {
    for (const Index i : folds.rows) folds.bundles.push_back(runs[i]);
  }
  deal(judged.values, column_bundles, random, folds);
  return folds;
}

}  // namespace bayesmf::detail::imputer
