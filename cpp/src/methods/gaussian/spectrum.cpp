#include "methods/gaussian/spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kPowerIterations = 3;
constexpr double kGap = 0.4;  // a ratio of singular values
// So many singular values within this ratio are the noise's.
constexpr Index kShortestPlateau = 8;
constexpr double kPlateau = 0.7;

// An orthonormal basis of the columns of `a`, largest first, with their singular values. Those that
// rounding has swamped are left out.
Decomposition orthonormal(const Matrix& a, int threads) {
  Decomposition eigen = symmetric_eigenvalues(inner_products(a, a, threads));
  Index kept = 0;
  while (kept < a.columns() && eigen.values[kept] > std::max(1e-14 * eigen.values[0], 1e-250))
    ++kept;
  eigen.values.resize(kept);
  Matrix map = top_left(eigen.right, a.columns(), kept);
  for (Index k = 0; k < kept; ++k) {
    eigen.values[k] = std::sqrt(eigen.values[k]);
    for (Index i = 0; i < map.rows(); ++i) map(i, k) /= eigen.values[k];
  }
  return {product(a, map, threads), eigen.values, {}};
}

std::vector<double> heights_of(const Shape& shape, Index taken, const std::vector<double>& shares) {
  std::vector<double> heights;
  double left = 1.0;
  for (const double share : shares) {
    const double rows = 1.0 * (shape.rows - taken), columns = 1.0 * (shape.columns - taken);
    if (rows < 1 || columns < 1 || share < 1e-9) break;
    const double edge = square(std::sqrt(rows) + std::sqrt(columns)) / (rows * columns);

    heights.push_back(share / (edge * std::max(left, share)));
    left -= share;
    ++taken;
  }
  return heights;
}

}  // namespace

Index Spectrum::clear_by(double margin) const {
  return heights.rend() - std::find_if(heights.rbegin(), heights.rend(),
                                       [&](double height) { return height > margin; });
}

Index Spectrum::up_to_gap(Index count) const {
  const auto rest = static_cast<Index>(sizes.size()) - count;
  if (rest >= kShortestPlateau && sizes.back() > kPlateau * sizes[count]) return count;
  return std::count_if(sizes.begin(), sizes.end(),
                       [&](double own) { return own > kGap * sizes[count - 1]; });
}

Spectrum probe(const Problem& problem, const State& state, Index width, Random& random,
               const std::vector<Index>& only_columns) {
  const Shape& shape = problem.data.shape;
  Matrix mask(only_columns.empty() ? 0 : 1, shape.columns);
  for (const Index j : only_columns) mask[j] = 1.0;
  Probe request{sweep_from(problem, state), {}};
  // With uniform weights the pass multiplies by the matrix itself. That, less the features' means
  // if they have offsets, is the residual in every direction that the other columns do not span.
  const bool uniform =
      state.likelihood.uniform() && problem.coordinates.n_covariates() == 0 && mask.empty();
  Matrix spanned(shape.columns, 0), means(shape.columns, 0);
  if (uniform) {
    const Matrix& columns = state.columns.mean;
    std::vector<Index> others = all_of(state.order());
    if (problem.coordinates.n_offsets() > 0) {
      others.erase(others.begin() + state.rank);
      means = scaled(product_transposed(columns, state.row_sums.first), 1.0 / shape.rows);
    }
    spanned = orthonormal(product(columns, selection(state.order(), others)), problem.threads).left;
  } else if (!state.likelihood.cellwise()) {
    request.cells.weighting = Weighting::cellwise;
    request.columns = means_of(state.columns);
  }
  const auto deflated = [&](Matrix a) {
    if (!spanned.empty())
      add(a, product(spanned, inner_products(spanned, a, problem.threads), problem.threads), -1.0);
    return scaled_rows(a, mask);
  };

  Matrix start = Matrix::uninitialized(shape.columns, std::min({width, shape.rows, shape.columns}));
  for (Index i = 0; i < start.size(); ++i) start[i] = random.uniform() - 0.5;
  Decomposition basis{deflated(start), {}, {}};
  CellSums cells;
  double pulled = 0.0;
  for (int i = 0; i < kPowerIterations; ++i) {
    request.directions = basis.left;
    SweepSums found = problem.executor->run(request);
    if (!means.empty())
      add(found.column_rhs, product(means, inner_products(means, basis.left)), -1.0 * shape.rows);
    basis = orthonormal(deflated(found.column_rhs), problem.threads);
    cells = found.noise;
    pulled = found.pulled_squares;
  }

  const double energy =
      uniform ? state.likelihood.noise.components[0].sums.square + pulled : cells.squared_score;
  const double mean_weight = uniform ? 1.0 : cells.weight / (1.0 * shape.rows * shape.columns);
  const double cells_share =
      mask.empty() ? 1.0 : dot(mask, problem.data.n_observed) / problem.data.observed;
  Spectrum spectrum{basis.left, {}, {}, {}};
  for (const double value : basis.values) {
    spectrum.sizes.push_back(std::sqrt(value) / mean_weight);
    spectrum.shares.push_back(value / (cells_share * energy));
  }
  if (mask.empty()) {
    spectrum.heights = heights_of(shape, state.rank, spectrum.shares);
    return spectrum;
  }
  // Every factor takes a direction from the rows that have these columns. It need take none from
  // the columns, as it may not be in them.
  const auto columns = static_cast<Index>(only_columns.size());
  const Index rows = std::lround(cells_share * problem.data.observed / columns);
  spectrum.heights = heights_of({rows - state.rank, columns}, 0, spectrum.shares);
  return spectrum;
}

void grow(const Problem& problem, State& state, const Spectrum& spectrum, Index count) {
  const Index first = state.rank;
  count = std::min(count, spectrum.directions.columns());
  if (count <= 0) return;
  keep_first_factors(state, first + count, problem.threads);
  const double rows = 1.0 * problem.data.shape.rows, columns = 1.0 * problem.data.shape.columns;
  for (Index k = 0; k < count; ++k) {
    const double variance = spectrum.sizes[k] / std::sqrt(rows * columns);  // of each side's items
    for (Index j = 0; j < state.columns.mean.rows(); ++j) {
      state.columns.mean(j, first + k) = spectrum.directions(j, k) * std::sqrt(variance * columns);
    }
    state.row_sums.spread(first + k, first + k) = rows * variance;
    state.column_sums.means(first + k, first + k) = columns * variance;
  }
}

}  // namespace bayesmf::detail
