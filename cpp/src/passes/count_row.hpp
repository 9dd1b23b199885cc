// One row of counts under fixed columns.
//
// A cell of mean m has the weight w = 1 / (1 + d m), which turns the Poisson updates into those of
// the negative binomial. That needs a visit to each zero, so only the columns that are marked
// `cellwise` get it. Every other column has one weight, and its zeros enter through a sum.
#pragma once

#include <cmath>

#include "data/rows.hpp"
#include "kernels/count_cells.hpp"
#include "passes/count_requests.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {

// Asks for memory early, so that it arrives while other work is done.
template <class T>
void prefetch([[maybe_unused]] const T* first, [[maybe_unused]] const T* end) {
#ifdef __GNUC__
  constexpr Index kCacheLine = 64 / sizeof(T);
  for (Index c = 0; c < end - first; c += kCacheLine) __builtin_prefetch(first + c, 0, 2);
#endif
}

// The columns' side of a pass, in the kernel's layout. All threads share it.
template <class T>
struct CountColumns {
  CountColumns(const Matrix& means, const CountModel& of_counts, int threads)
      : model(of_counts),
        size(means.rows()),
        rank(means.columns()),
        geometric(size, std::max<Index>(rank, 1)),
        mean(size, std::max<Index>(rank, 1)),
        weights(size),
        places(size, -1),
        exposure(rank) {
    for_each_index(size, threads, 64.0 * rank, [&](Index j) {
      geometric.clear({j, j + 1});
      mean.clear({j, j + 1});
      std::copy_n(model.geometric.row(j), rank, geometric.row(j));
      std::copy_n(means.row(j), rank, mean.row(j));
    });
    for (Index j = 0; j < size; ++j) {
      if (model.weight_dispersion > 0 && model.cellwise[j] != 0) {
        places[j] = static_cast<std::int32_t>(cellwise.size());
        cellwise.push_back(static_cast<std::int32_t>(j));
        continue;
      }
      weights[j] = static_cast<T>(1 / (1 + model.weight_dispersion * model.levels[j]));
      for (Index k = 0; k < rank; ++k) exposure[k] += weights[j] * means(j, k);
    }
  }

  const CountModel& model;
  Index size, rank;
  AlignedMatrix<T> geometric, mean;
  std::vector<T> weights;                      // 0 for the cellwise columns
  std::vector<std::int32_t> cellwise, places;  // those columns, and each one's place there or -1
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

  void load(const MatrixView& X, Index row) {
    complete = std::visit([&](const auto& view) { return list_complete(view, row); }, X);
    double share = 1.0, total = complete ? cellwise_.close() + others_.close() : kNaN;
    observed = columns_.size;
    if (total != total) {
      complete = false;
      share = list_observed(X, row);
      total = cellwise_.close();
    }
    // Half a count more keeps an empty row positive, and gives a missing one the mean depth.
    depth = (total + 0.5) / (share + 0.5 / columns_.model.mean_depth);
  }

  // Shares the counts among the components, and sets `counts` and `exposure`. Returns the row's
  // half deviance. `bound`, if finite, softens that of far cells, as the kernel describes.
  double evaluate(const double* geometric, const double* mean, double bound = kInfinity) {
    T *scores = scratch_.row(kScores), *shared = scratch_.row(kCounts),
      *exposed = scratch_.row(kExposure);
    std::copy_n(geometric, columns_.rank, scores);
    scratch_.clear({kCounts, kExposure + 1});
    Kernel::predict(cellwise_, scores, columns_.geometric);
    Kernel::predict(others_, scores, columns_.geometric);
    double loss = bound < kInfinity ? weigh<true>(bound) : weigh<false>(0);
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

  // The rate of a score's posterior, whose shape is the prior's plus its count.
  double rate(Index k, double prior_shape) const {
    return prior_shape / (columns_.model.prior_mean[k] * depth) + exposure[k];
  }

  // Mean-field variances take the sharing of the counts as known, and are too small. These come
  // from the curvature of the likelihood instead. Returns the effective number of scores.
  double calibrate(const double* mean, double* variance, AlignedMatrix<T>* of_columns) {
    T* information = scratch_.row(kCounts);
    scratch_.clear({kCounts, kCounts + 1});
    for (const CellList<T>* cells : {&cellwise_, &others_})
      Kernel::inform(*cells, scratch_.row(kScores), columns_.geometric, information, of_columns);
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
  double weigh(double bound) {
    const auto d = static_cast<T>(columns_.model.weight_dispersion), most = static_cast<T>(bound);
    return Kernel::template weigh<true, Bounded>(cellwise_, d, most) +
           Kernel::template weigh<false, Bounded>(others_, d, most);
  }

  // These list a row as if it stored no NaN. They return false if they know of a hole.
  template <class Value>
  bool list_complete(const DenseView<Value>& X, Index row) {
    list(X.values + row * X.columns, X.columns, [](Index c) { return c; });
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
    if (columns_.model.weight_dispersion > 0) {
      list(X.values + first, size, [at = X.indices + first](Index c) { return at[c]; });
      return true;
    }
    cellwise_.size = 0, others_.size = size;
    std::copy_n(X.indices + first, size, others_.columns.data());
    std::copy_n(X.values + first, size, others_.counts.data());
    std::fill_n(others_.weights.data(), size, T(1));
    return true;
  }

  template <class Value, class Column>
  void list(const Value* values, Index size, const Column& column) {
    const Index marked = cellwise_.size = static_cast<Index>(columns_.cellwise.size());
    std::copy_n(columns_.cellwise.data(), marked, cellwise_.columns.data());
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
      const auto x = static_cast<T>(values[c]);
      const Index place = places[j];

      marked_counts[place < 0 ? marked : place] = x;
      listed_columns[listed] = j, listed_counts[listed] = x, listed_weights[listed] = weights[j];
      listed += (place < 0) & (x != 0);
    }
    others_.size = listed;
  }

  // With holes there is no closed form, so every observed cell is listed. Returns their share.
  double list_observed(const MatrixView& X, Index row) {
    double share = 0.0;
    observed = others_.size = 0;
    for_each_observed(X, row, [&](Index j, double x) {
      cellwise_.columns[observed] = static_cast<std::int32_t>(j);
      cellwise_.counts[observed] = static_cast<T>(x);
      cellwise_.weights[observed++] = 1;
      share += columns_.model.shares[j];
    });
    cellwise_.size = observed;
    return share;
  }

  const CountColumns<T>& columns_;
  CellList<T> cellwise_, others_;  // all cells with weights of their own, and the rest but zeros
  AlignedMatrix<T> scratch_;
};

}  // namespace bayesmf::detail
