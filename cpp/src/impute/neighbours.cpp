#include "impute/neighbours.hpp"

#include <algorithm>

#include "kernels/simd.hpp"

namespace bayesmf::detail::imputer {
namespace {

using Floats = simd::Pack<float>;
constexpr Index kLanes = simd::kLanes<float>;
constexpr Index kPacksAtOnce = 4, kTile = kPacksAtOnce * kLanes;

constexpr Index kNeighbours = 32;
// In a distance, a donor's filled cell counts this much beside an observed one.
constexpr float kFilledWeight = 0.15f;
// A donor at this mean square distance weighs as much as the mixtures.
constexpr double kDuplicateDistance = 0.02;
constexpr double kRounding = 1e-4;  // of a row that was fitted as doubles and comes as floats

// Kriging's covariance is 1 plus a Matern function of order 1/2 or 3/2. Its range is in units of
// the neighbours' distance from the row, and its nugget is the variance of noise.
struct Kernel {
  float range, smoothness, nugget;
};
constexpr Kernel kRough{2.0f, 0.0f, 0.15f}, kSmooth{1.0f, 1.0f, 0.02f};

// `distances` has a row of kNeighbours for each of n neighbours, and then one for the row itself.
// The system is solved by elimination in its upper triangle.
std::vector<float> kriging_weights(std::vector<float> distances, Index n, Kernel kernel) {
  float* a = distances.data();
  for (float* at = a; at < a + distances.size(); at += kLanes) {
    const Floats r = simd::load(at) * (1 / kernel.range);
    simd::store(at, 1.0f + (1.0f + kernel.smoothness * r) * simd::exp_nonpositive<float>(-r));
  }
  std::vector<float> weights(a + n * kNeighbours, a + n * kNeighbours + n);
  for (Index k = 0; k < n; ++k) {
    float* pivot = a + k * kNeighbours;
    const float inverse = 1 / (pivot[k] += kernel.nugget);
    for (Index i = k + 1; i < n; ++i) {
      float* row = a + i * kNeighbours;
      const float factor = pivot[i] * inverse;
      for (Index j = i / kLanes * kLanes; j < kNeighbours; j += kLanes)
        simd::store(row + j, simd::load(row + j) - factor * simd::load(pivot + j));
      weights[i] -= factor * weights[k];
    }
  }
  for (Index k = n - 1; k >= 0; --k) {
    for (Index i = k + 1; i < n; ++i) weights[k] -= a[k * kNeighbours + i] * weights[i];
    weights[k] /= a[k * kNeighbours + k];
  }
  return weights;
}

}  // namespace

Neighbours::Neighbours(const Donors& donors)
    : donors_(donors),
      stride_(donors.values.columns() * kTile),
      values_(divide_up(donors.values.rows(), kTile) * stride_),
      weights_(values_.size(), 1.0f) {
  for (Index i = 0; i < donors.values.rows(); ++i) {
    for (Index j = 0; j < donors.values.columns(); ++j) {
      const Index at = i / kTile * stride_ + j * kTile + i % kTile;
      values_[at] = static_cast<float>(donors.values(i, j));
      if (donors.observed(i, j) == 0) weights_[at] = kFilledWeight;
    }
  }
}

bool Neighbours::is_same(const double* row, Index donor) const {
  for (Index j = 0; j < donors_.values.columns(); ++j) {
    const bool has = donors_.observed(donor, j) != 0;
    if (has == is_hole(row[j]) || (has && std::abs(row[j] - donors_.values(donor, j)) > kRounding))
      return false;
  }
  return true;
}

std::vector<Neighbours::Near> Neighbours::nearest(const double* row) const {
  std::vector<std::pair<Index, float>> observed;
  for (Index j = 0; j < donors_.values.columns(); ++j) {
    if (!is_hole(row[j])) observed.emplace_back(j * kTile, static_cast<float>(row[j]));
  }
  std::vector<Near> near;
  if (observed.empty()) return near;
  float furthest = std::numeric_limits<float>::infinity();
  for (Index first = 0; first < donors_.values.rows(); first += kTile) {
    const float* values = values_.data() + first / kTile * stride_;
    const float* weights = weights_.data() + first / kTile * stride_;
    Floats squares[kPacksAtOnce] = {}, totals[kPacksAtOnce] = {};
    for (const auto& [at, value] : observed) {
#pragma GCC unroll 4
      for (Index p = 0; p < kPacksAtOnce; ++p) {
        const Floats gap = simd::load(values + at + p * kLanes) - value;
        const Floats weight = simd::load(weights + at + p * kLanes);
        squares[p] += weight * gap * gap;
        totals[p] += weight;
      }
    }
    float distances[kTile];
    for (Index p = 0; p < kPacksAtOnce; ++p)
      simd::store(distances + p * kLanes, squares[p] / totals[p]);
    for (Index t = 0; t < std::min(kTile, donors_.values.rows() - first); ++t) {
      if (distances[t] >= furthest) continue;
      if (distances[t] < 4 * square(kRounding) && is_same(row, first + t)) continue;
      const Near found{distances[t], first + t};
      near.insert(std::upper_bound(near.begin(), near.end(), found), found);
      if (near.size() > kNeighbours) near.pop_back();
      if (near.size() == kNeighbours) furthest = near.back().distance;
    }
  }
  return near;
}

std::vector<float> Neighbours::scaled_distances(const double* row,
                                                const std::vector<Near>& near) const {
  const Index n = near.size();
  std::vector<float> distances((n + 1) * kNeighbours);  // first their squares
  float gaps[kNeighbours + 1] = {};
  for (Index j = 0; j < donors_.values.columns(); ++j) {
    if (is_hole(row[j])) continue;
    for (Index a = 0; a < n; ++a)
      gaps[a] = static_cast<float>(donors_.values(near[a].donor, j) - row[j]);
    for (Index b = 0; b < kNeighbours; b += kLanes) {
      const Floats pack = simd::load(gaps + b);
      for (Index a = 0; a <= n; ++a) {
        float* at = &distances[a * kNeighbours + b];
        simd::store(at, simd::load(at) + (pack - gaps[a]) * (pack - gaps[a]));
      }
    }
  }
  float mean_square = 1e-9f;  // for neighbours that all equal the row
  for (Index a = 0; a < n; ++a) mean_square += distances[n * kNeighbours + a] / n;
  for (float* at = distances.data(); at < distances.data() + distances.size(); at += kLanes)
    simd::store(at, simd::sqrt<float>(simd::load(at) * (1 / mean_square)));
  return distances;
}

void Neighbours::predict(const Matrix& values, Predictions& predictions) const {
  constexpr double kIdentical = 1e-5;  // a distance that is as good as 0
  for (Index i = 0; i < values.rows(); ++i) {
    const double* row = values.row(i);
    if (std::none_of(row, row + values.columns(), is_hole)) continue;
    const std::vector<Near> near = nearest(row);
    if (near.empty()) continue;
    const std::vector<float> distances = scaled_distances(row, near);
    const std::vector<float> rough = kriging_weights(distances, near.size(), kRough);
    const std::vector<float> smooth = kriging_weights(distances, near.size(), kSmooth);
    for (Index j = 0; j < values.columns(); ++j) {
      if (!is_hole(row[j])) continue;
      const double start = predictions.duplicates(i, j);
      double total = 1.0, pull = 0.0;
      for (std::size_t a = 0; a < near.size(); ++a) {
        const double gap = donors_.values(near[a].donor, j) - start;
        const double weight = donors_.observed(near[a].donor, j) *
                              square(kDuplicateDistance / (near[a].distance + kIdentical));
        total += weight;
        pull += weight * gap;
        predictions.rough(i, j) += rough[a] * gap;
        predictions.smooth(i, j) += smooth[a] * gap;
      }
      predictions.duplicates(i, j) += pull / total;
    }
  }
}

}  // namespace bayesmf::detail::imputer
