// One row of counts under fixed columns.
//
// A cell of mean m has the weight w = 1 / (1 + d m), which turns the Poisson updates into those of
// the negative binomial. That needs a visit to each zero, so only the columns that are marked
// `cellwise` get it. Every other column has one weight, and its zeros enter through a sum.
#pragma once

#include <cmath>

#include "data/rows.hpp"
#include "kernels/count_cells.hpp"
#include "passes/counts.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

// Asks for memory early, so that it arrives while other work is done.
template <class T>
void prefetch([[maybe_unused]] const T* first, [[maybe_unused]] const T* end) {
#ifdef BAYESMF_SIMD
  constexpr Index kCacheLine = 64 / sizeof(T);
  for (Index c = 0; c < end - first; c += kCacheLine) __builtin_prefetch(first + c, 0, 2);
#endif
}

// About the half deviance that the worst of a million cells has by chance.
inline constexpr double kFarLoss = 15.0;

// The columns as one group of rows sees them, in the kernel's layout. All threads share it.
template <class T>
struct CountColumns {
  CountColumns(const CountColumnsFit& fit, const RowGroup& group, int threads)
      : model(fit.model),
        size(fit.columns.rows()),
        rank(fit.columns.columns()),
        factors(group.factors(fit)),
        geometric(size, std::max<Index>(rank, 1)),
        mean(size, std::max<Index>(rank, 1)),
        weights(size),
        places(size, -1),
        exposure(rank) {
    for_each_index(size, threads, 64.0 * rank, [&](Index j) {
      geometric.clear({j, j + 1});
      mean.clear({j, j + 1});
      for (Index k = 0; k < rank; ++k) {
        geometric.row(j)[k] = static_cast<T>(factors[j] * model.geometric(j, k));
        mean.row(j)[k] = static_cast<T>(factors[j] * fit.columns(j, k));
      }
    });
    for (Index j = 0; j < size; ++j) {
      const double *means = fit.columns.row(j), d = model.weight_dispersions[j];
      // No score can explain the counts of a column that every component lacks, so it is ignored.
      const bool ignored = rank > 0 && *std::max_element(means, means + rank) == 0;
      weighted |= ignored || d > 0;
      if (ignored) continue;
      if (d > 0 && model.cellwise[j] != 0) {
        places[j] = static_cast<std::int32_t>(cellwise.size());
        cellwise.push_back(static_cast<std::int32_t>(j));
        dispersions.push_back(static_cast<T>(d));
        continue;
      }
      weights[j] = static_cast<T>(1 / (1 + d * model.levels[j]));
      for (Index k = 0; k < rank; ++k) exposure[k] += weights[j] * factors[j] * means[k];
    }
  }

  bool ignores(Index j) const { return weights[j] == 0 && places[j] < 0; }

  const CountModel& model;
  Index size, rank;
  Matrix factors;  // of the group's levels
  AlignedMatrix<T> geometric, mean;
  bool weighted = false;                       // or else every weight is 1
  std::vector<T> weights;                      // 0 for the cellwise columns
  std::vector<std::int32_t> cellwise, places;  // those columns, and each one's place there or -1
  std::vector<T> dispersions;                  // of those columns
  std::vector<double> exposure;                // the sum of w E[v] over the other columns
};

template <class T, Index Packs>
class CountRow {
 public:
  using Kernel = CountKernel<T, Packs>;

  explicit CountRow(const CountColumns<T>& columns)
      : counts(columns.rank),
        exposure(columns.rank),
        columns_(columns),
        cellwise_(columns.size),
        others_(columns.size),
        scratch_(kScratchRows, columns.geometric.stride()) {
    scratch_.clear();
  }

  // The row's `wild` cells are replaced by their fits.
  void load(const MatrixView& X, Index row, const Matrix& wild = {}) {
    complete = std::visit([&](const auto& view) { return list_complete(view, row); }, X);
    double share = 1.0, total = complete ? cellwise_.close() + others_.close() : kNaN;
    observed = columns_.size;
    if (total != total) {
      complete = false;
      share = list_observed(X, row);
      total = cellwise_.close();
    }
    if (!wild.empty()) {
      for (Index c = 0; c < wild.rows(); ++c)
        replace(static_cast<Index>(wild(c, cell::column)), wild(c, left_out::fit));
      total = cellwise_.close() + others_.close();
    }
    // Half a count more keeps an empty row positive, and gives a missing one the mean depth.
    depth = (total + 0.5) / (share + 0.5 / columns_.model.mean_depth);
  }

  // Shares the counts among the components, and sets `counts` and `exposure`. Returns the row's
  // half deviance. If `most` is finite, a cell adds little more than kFarLoss, and never more
  // than `most`.
  double evaluate(const double* geometric, const double* mean, double most = kInfinity) {
    T *scores = scratch_.row(kScores), *shared = scratch_.row(kCounts),
      *exposed = scratch_.row(kExposure);
    std::copy_n(geometric, columns_.rank, scores);
    scratch_.clear({kCounts, kExposure + 1});
    Kernel::predict(cellwise_, scores, columns_.geometric);
    Kernel::predict(others_, scores, columns_.geometric);
    double loss = most < kInfinity ? weigh<true>(static_cast<T>(most)) : weigh<false>(0);
    Kernel::gather(cellwise_, cellwise_.ratios.data(), columns_.geometric, shared);
    Kernel::gather(others_, others_.ratios.data(), columns_.geometric, shared);
    Kernel::gather(cellwise_, cellwise_.weights.data(), columns_.mean, exposed);
    for (Index k = 0; k < columns_.rank; ++k) {
      counts[k] = geometric[k] * shared[k];
      exposure[k] = exposed[k] + (complete ? columns_.exposure[k] : 0.0);
    }
    // A loop with stores is compiled twice, with and without fused multiply-adds, and the arrays'
    // addresses pick the version. Apart from them, this sum always has the same last bit.
    for (Index k = 0; k < columns_.rank; ++k) loss += mean[k] * exposure[k];
    return loss;
  }

  // The next three follow `evaluate`. This one adds w x G / m, and w E[u] of the cellwise cells.
  void add_to_columns(const double* new_mean, AlignedMatrix<T>& shared, AlignedMatrix<T>& exposed) {
    Kernel::scatter(cellwise_, cellwise_.ratios.data(), scratch_.row(kScores), shared);
    Kernel::scatter(others_, others_.ratios.data(), scratch_.row(kScores), shared);
    std::copy_n(new_mean, columns_.rank, scratch_.row(kExposure));
    Kernel::scatter(cellwise_, cellwise_.weights.data(), scratch_.row(kExposure), exposed);
  }

  // The curvature of the likelihood in each log score. That in the log loadings is added to
  // `of_columns`, unless it is null.
  const T* information(AlignedMatrix<T>* of_columns) {
    T* found = scratch_.row(kCounts);
    scratch_.clear({kCounts, kCounts + 1});
    for (const CellList<T>* cells : {&cellwise_, &others_})
      Kernel::inform(*cells, scratch_.row(kScores), columns_.geometric, found, of_columns);
    return found;
  }

  // Mean-field variances take the sharing of the counts as known, and are too small. These come
  // from the curvature instead. Returns the effective number of scores.
  double calibrate(const double* mean, double* variance, AlignedMatrix<T>* of_columns) {
    const T* information = this->information(of_columns);
    // An unknown depth moves all of a row's scores together.
    const double unknown = observed > 0 ? 0.0 : columns_.rank * square(columns_.model.depth_spread);
    double parameters = 0.0;
    for (Index k = 0; k < columns_.rank; ++k) {
      const double inverse = 1 / (columns_.model.prior_shape[k] + information[k]);
      variance[k] = square(mean[k]) * (inverse + unknown);
      parameters += information[k] * inverse;
    }
    return parameters;
  }

  bool complete = true;  // no cell is missing
  Index observed = 0;
  double depth = 1.0;                    // the row's total, were it complete
  std::vector<double> counts, exposure;  // for each component: the sums of w x p and of w E[v]

 private:
  enum : Index { kScores, kCounts, kExposure, kScratchRows };

  template <bool Bounded>
  double weigh(T most) {
    return Kernel::template weigh<true, Bounded>(cellwise_, kFarLoss, most) +
           Kernel::template weigh<false, Bounded>(others_, kFarLoss, most);
  }

  void replace(Index column, double count) {
    for (CellList<T>* cells : {&cellwise_, &others_}) {
      const auto first = cells->columns.begin();
      if (const Index c = std::find(first, first + cells->size, column) - first; c < cells->size) {
        cells->counts[c] = static_cast<T>(count);
        return;
      }
    }
    others_.columns[others_.size] = static_cast<std::int32_t>(column);
    others_.counts[others_.size] = static_cast<T>(count);
    others_.weights[others_.size++] = columns_.weights[column];
  }

  // These list a row as if it stored no NaN. They return false if they know of a missing value.
  template <class Value>
  bool list_complete(const DenseView<Value>& X, Index row) {
    list(X.row(row), X.column_stride, X.columns, [](Index c) { return c; });
    return true;
  }

  template <class Value>
  bool list_complete(const SparseView<Value>& X, Index row) {
    const Index first = X.offsets[row], size = X.offsets[row + 1] - first;
    if (X.unstored == Unstored::missing && size < X.columns) return false;
    if (row + 1 < X.rows) {
      prefetch(X.values + first + size, X.values + X.offsets[row + 2]);
      prefetch(X.indices + first + size, X.indices + X.offsets[row + 2]);
    }
    if (columns_.weighted) {
      list(X.values + first, 1, size, [at = X.indices + first](Index c) { return at[c]; });
      return true;
    }
    cellwise_.size = 0, others_.size = size;
    std::copy_n(X.indices + first, size, others_.columns.data());
    std::copy_n(X.values + first, size, others_.counts.data());
    std::fill_n(others_.weights.data(), size, T(1));
    return true;
  }

  template <class Value, class Column>
  void list(const Value* values, Index step, Index size, const Column& column) {
    const Index marked = cellwise_.size = static_cast<Index>(columns_.cellwise.size());
    std::copy_n(columns_.cellwise.data(), marked, cellwise_.columns.data());
    std::copy_n(columns_.dispersions.data(), marked, cellwise_.dispersions.data());
    std::fill_n(cellwise_.counts.data(), marked, T(0));
    std::fill_n(cellwise_.weights.data(), marked, T(1));
    // Each cell is written to both lists, and kept in at most one: a branch would be mispredicted.
    const std::int32_t* places = columns_.places.data();
    const T* weights = columns_.weights.data();
    std::int32_t* listed_columns = others_.columns.data();
    T *listed_counts = others_.counts.data(), *listed_weights = others_.weights.data(),
      *marked_counts = cellwise_.counts.data();
    Index listed = 0;
    for (Index c = 0; c < size; ++c) {
      const auto j = static_cast<std::int32_t>(column(c));
      const auto x = static_cast<T>(values[c * step]);
      const Index place = places[j];

      marked_counts[place < 0 ? marked : place] = x;
      listed_columns[listed] = j, listed_counts[listed] = x, listed_weights[listed] = weights[j];
      listed += (place < 0) & (x != 0);
    }
    others_.size = listed;
  }

  // With missing values there is no closed form, so every observed cell is listed. Returns their
  // share.
  double list_observed(const MatrixView& X, Index row) {
    double share = 0.0;
    observed = others_.size = 0;
    for_each_observed(X, row, [&](Index j, double x) {
      cellwise_.columns[observed] = static_cast<std::int32_t>(j);
      cellwise_.counts[observed] = static_cast<T>(x);
      cellwise_.dispersions[observed] = static_cast<T>(columns_.model.weight_dispersions[j]);
      cellwise_.weights[observed++] = !columns_.ignores(j);
      share += columns_.model.shares[j];
    });
    cellwise_.size = observed;
    return share;
  }

  const CountColumns<T>& columns_;
  CellList<T> cellwise_, others_;  // all cells with weights of their own, and the rest but zeros
  AlignedMatrix<T> scratch_;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
