// A non-negative matrix of known rank, in each form of storage.
#pragma once

#include <cmath>
#include <cstdint>
#include <random>
#include <vector>

#include "bayesmf/bayesmf.hpp"

using bayesmf::Index;
using bayesmf::Matrix;

// No size is a whole number of packs or tiles.
inline constexpr Index kRows = 131, kColumns = 45, kRank = 3;
inline constexpr double kNoise = 0.1, kSpike = 20.0;

struct Planted {
  Matrix truth{kRows, kColumns}, X{kRows, kColumns};

  // The arguments are shares of the cells.
  Planted(double spikes, double missing) {
    std::mt19937 engine(1);
    // The standard library's distributions differ between platforms.
    const auto uniform = [&] { return (engine() + 0.5) / 4294967296.0; };
    for (Index k = 0; k < kRank; ++k) {
      std::vector<double> component(kColumns);
      for (double& weight : component) weight = -std::log(uniform());
      for (Index i = 0; i < kRows; ++i) {
        const double score = -std::log(uniform());
        for (Index j = 0; j < kColumns; ++j) truth(i, j) += score * component[j];
      }
    }
    for (Index cell = 0; cell < X.size(); ++cell) {
      double normal = -6.0;
      for (int draw = 0; draw < 12; ++draw) normal += uniform();
      X[cell] = truth[cell] + kNoise * normal;
      if (uniform() < spikes) X[cell] += kSpike * (0.5 + uniform());
      if (uniform() < missing) X[cell] = NAN;
    }
  }
};

// Owns the cells of X as type T, both dense and sparse.
template <class T>
class Stored {
 public:
  explicit Stored(const Matrix& X, bayesmf::Unstored unstored = bayesmf::Unstored::missing)
      : rows_(X.rows()), columns_(X.columns()), unstored_(unstored) {
    for (Index i = 0; i < rows_; ++i) {
      for (std::int32_t j = 0; j < columns_; ++j) {
        cells_.push_back(static_cast<T>(X(i, j)));
        if (unstored == bayesmf::Unstored::zero ? X(i, j) == 0 : std::isnan(X(i, j))) continue;
        values_.push_back(cells_.back());
        indices_.push_back(j);
      }
      offsets_.push_back(static_cast<Index>(values_.size()));
    }
  }

  bayesmf::DenseView<T> dense() const { return {cells_.data(), rows_, columns_}; }
  bayesmf::SparseView<T> sparse() const {
    return {values_.data(), indices_.data(), offsets_.data(), rows_, columns_, unstored_};
  }
  std::vector<bayesmf::MatrixView> views() const { return {dense(), sparse()}; }

 private:
  Index rows_, columns_;
  bayesmf::Unstored unstored_;
  std::vector<T> cells_, values_;
  std::vector<std::int32_t> indices_;
  std::vector<Index> offsets_{0};
};

// The root mean square of a - b, or infinity if their shapes differ.
inline double distance(const Matrix& a, const Matrix& b) {
  if (a.rows() != b.rows() || a.columns() != b.columns()) return INFINITY;
  double sum = 0.0;
  for (Index cell = 0; cell < a.size(); ++cell) sum += std::pow(a[cell] - b[cell], 2);
  return std::sqrt(sum / a.size());
}

inline bool nonnegative(const Matrix& values) {
  for (Index cell = 0; cell < values.size(); ++cell) {
    if (!(values[cell] >= 0)) return false;
  }
  return true;
}

inline Matrix low_rank(const bayesmf::Posterior& model) {
  return bayesmf::predict(model, model.scores).mean;
}

inline Matrix low_rank(const bayesmf::Posterior& model, const bayesmf::MatrixView& X) {
  return bayesmf::predict(model, bayesmf::transform(model, X).scores).mean;
}
