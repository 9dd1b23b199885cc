#include "impute/neighbours.hpp"

#include <algorithm>

#include "impute/distances.hpp"

namespace bayesmf::detail::imputer {
namespace {

constexpr Index kNeighbours = 32;
// In a distance, a donor's filled cell counts this much beside an observed one.
constexpr float kFilledWeight = 0.15f;
// A donor at this mean square distance weighs as much as the mixtures.
constexpr double kDuplicateDistance = 0.02;
constexpr double kRounding = 1e-4;  // of a row that was fitted as doubles and comes as floats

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
    if (has == is_missing(row[j]) ||
        (has && std::abs(row[j] - donors_.values(donor, j)) > kRounding))
      return false;
  }
  return true;
}

std::vector<Neighbours::Near> Neighbours::nearest(const double* row) const {
  ObservedCells observed;
  for (Index j = 0; j < donors_.values.columns(); ++j) {
    if (!is_missing(row[j])) observed.emplace_back(j, static_cast<float>(row[j]));
  }
  std::vector<Near> near;
  if (observed.empty()) return near;
  float furthest = std::numeric_limits<float>::infinity();
  for (Index first = 0; first < donors_.values.rows(); first += kTile) {
    const Index at = first / kTile * stride_;
    float distances[kTile];
    tile_distances(observed, values_.data() + at, weights_.data() + at, distances);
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

// The covariance is 1 plus a Matern function of order 3/2, whose range is the neighbours' root mean
// square distance from the row.
Matrix Neighbours::kriging_weights(const double* row, const std::vector<Near>& near) const {
  constexpr double kNugget = 0.02;  // the variance of noise
  const Index n = near.size();
  Matrix gaps(n, donors_.values.columns()), across(n, 1);
  for (Index a = 0; a < n; ++a) {
    for (Index j = 0; j < gaps.columns(); ++j)
      gaps(a, j) = is_missing(row[j]) ? 0.0 : donors_.values(near[a].donor, j) - row[j];
  }
  const Matrix products = product_transposed(gaps, gaps);
  const double mean_square = dot(gaps, gaps) / n + 1e-9;
  const auto kernel = [&](double squared_distance) {
    const double r = std::sqrt(std::max(squared_distance, 0.0) / mean_square);
    return 1 + (1 + r) * std::exp(-r);
  };
  Matrix covariance(n, n);
  for (Index a = 0; a < n; ++a) {
    across[a] = kernel(products(a, a));
    covariance(a, a) = kernel(0.0) + kNugget;
    for (Index b = 0; b < a; ++b)
      covariance(a, b) = covariance(b, a) =
          kernel(products(a, a) + products(b, b) - 2 * products(a, b));
  }
  return solve_positive(covariance, across);
}

void Neighbours::predict(const double* row, double* duplicates, double* kriging) const {
  const std::vector<Near> near = nearest(row);
  if (near.empty()) return;
  const Matrix weights = kriging_weights(row, near);
  for (Index j = 0; j < donors_.values.columns(); ++j) {
    if (!is_missing(row[j])) continue;
    double total = 1.0, pull = 0.0;
    for (std::size_t a = 0; a < near.size(); ++a) {
      const double gap = donors_.values(near[a].donor, j) - duplicates[j];
      const double weight = donors_.observed(near[a].donor, j) *
                            square(kDuplicateDistance / (near[a].distance + 1e-5));
      total += weight;
      pull += weight * gap;
      kriging[j] += weights[a] * gap;
    }
    duplicates[j] += pull / total;
  }
}

}  // namespace bayesmf::detail::imputer
