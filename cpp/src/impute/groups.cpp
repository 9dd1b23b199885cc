#include "impute/groups.hpp"

#include <algorithm>
#include <numeric>

#include "support/linalg.hpp"
#include "support/random.hpp"

namespace bayesmf::detail::imputer {
namespace {

// A group has at most this many columns, and fewer where there are too few rows for their
// covariance.
constexpr Index kMostColumns = 80, kAlwaysTogether = 24;
constexpr Index kMostRows = 2000;  // enough to tell a correlation of 0.1
constexpr int kSteps = 4;

using Groups = std::vector<std::vector<Index>>;

// Halves the columns, which are the rows of `profiles`, by which of two directions each is more
// correlated with, in either sign. Each direction then takes a step of the power method in its
// half.
void split(const Matrix& profiles, std::vector<Index> columns, Index most, Random& random,
           Groups& groups) {
  const Index n = columns.size();
  if (n <= most) return groups.push_back(std::move(columns));
  const Index pieces = divide_up(n, most), half = n * (pieces / 2) / pieces;
  std::vector<Index> order(n);
  {
    const Matrix own = rows_of(profiles, columns);
    const Index first = random.below(n);
    Matrix directions = rows_of(own, {first, (first + 1 + random.below(n - 1)) % n});
    for (int step = 0; step < kSteps; ++step) {
      for (const Index side : {0, 1}) {
        const Matrix direction = directions.slice(side, side + 1);
        const double norm = std::sqrt(dot(direction, direction));
        for (Index i = 0; norm > 0 && i < own.columns(); ++i) directions(side, i) /= norm;
      }
      Matrix loadings = product_transposed(own, directions);
      const auto leaning = [&](Index j) { return square(loadings(j, 0)) - square(loadings(j, 1)); };
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](Index a, Index b) { return leaning(a) > leaning(b); });
      for (Index place = 0; place < n; ++place) loadings(order[place], place < half ? 1 : 0) = 0.0;
      directions = inner_products(loadings, own);
    }
  }
  for (Index& j : order) j = columns[j];
  split(profiles, {order.begin(), order.begin() + half}, most, random, groups);
  split(profiles, {order.begin() + half, order.end()}, most, random, groups);
}

}  // namespace

Groups related_columns(const Matrix& values, std::uint32_t seed) {
  const Index step = divide_up(values.rows(), kMostRows);
  Matrix profiles(values.columns(), divide_up(values.rows(), step));
  std::vector<Index> counts(values.columns()), columns(values.columns());
  for (Index i = 0; i < values.rows(); ++i) {
    for (Index j = 0; j < values.columns(); ++j) {
      if (is_missing(values(i, j))) continue;
      ++counts[j];
      if (i % step == 0) profiles(j, i / step) = values(i, j);
    }
  }
  std::iota(columns.begin(), columns.end(), 0);
  Groups groups;
  Random random(seed, key_of(Purpose::groups));
  split(profiles, columns, std::clamp(values.rows() / 2, kAlwaysTogether, kMostColumns), random,
        groups);
  for (auto& group : groups) {
    std::stable_sort(group.begin(), group.end(),
                     [&](Index a, Index b) { return counts[a] > counts[b]; });
  }
  return groups;
}

}  // namespace bayesmf::detail::imputer
