#include "methods/gaussian/spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kPowerIterations = 3;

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

// The matrix M of the cells' scores, which only passes can see.
class Residuals {
 public:
  // With uniform weights a pass multiplies by the matrix itself. That, less the features' means if
  // they have offsets, is the residual in every direction that the other columns do not span.
  Residuals(const Problem& problem, const State& state, const Matrix& column_mask = {})
      : problem_(problem),
        mask_(column_mask),
        request_{sweep_from(problem, state), {}},
        uniform_(state.likelihood.uniform() && problem.coordinates.n_covariates() == 0 &&
                 mask_.empty()),
        gaussian_energy_(state.likelihood.noise.components[0].sums.square) {
    // That sum counts the posteriors' variances too.
    gaussian_energy_ -= dot(state.row_sums.spread, state.column_sums.second()) +
                        dot(state.row_sums.means, state.column_sums.spread);
    if (uniform_) {
      const Matrix& columns = state.columns.mean;
      std::vector<Index> others = all_of(state.order());
      if (problem.coordinates.n_offsets() > 0) {
        others.erase(others.begin() + state.rank);
        means_ = scaled(product_transposed(columns, state.row_sums.first), 1.0 / state.n_rows);
      }
      spanned_ =
          orthonormal(product(columns, selection(state.order(), others)), problem.threads).left;
    } else if (!state.likelihood.cellwise()) {
      request_.cells.weighting = Weighting::cellwise;
      request_.columns = means_of(state.columns);
    }
  }

  Matrix deflated(Matrix a) const {
    const int threads = problem_.threads;
    if (!spanned_.empty())
      add(a, product(spanned_, inner_products(spanned_, a, threads), threads), -1.0);
    return scaled_rows(a, mask_);
  }

  // M' M directions.
  Matrix gram_times(const Matrix& directions) {
    request_.directions = directions;
    found_ = problem_.executor->run(request_);
    if (!means_.empty()) {
      add(found_.column_rhs, product(means_, inner_products(means_, directions)),
          -1.0 * problem_.data.shape.rows);
    }
    return deflated(found_.column_rhs);
  }

  // These two follow `gram_times`: M's sum of squares, and the residuals' singular value that goes
  // with an eigenvalue of M' M.
  double energy() const {
    return uniform_ ? gaussian_energy_ + found_.pulled_squares : found_.noise.squared_score;
  }
  double size(double eigenvalue) const {
    const Shape& shape = problem_.data.shape;
    return std::sqrt(eigenvalue) /
           (uniform_ ? 1.0 : found_.noise.weight / (1.0 * shape.rows * shape.columns));
  }

 private:
  const Problem& problem_;
  const Matrix mask_;  // 1 x columns, or empty: 0 for a column that is ignored
  Probe request_;
  const bool uniform_;
  double gaussian_energy_;
  Matrix spanned_, means_;
  SweepSums found_;
};

}  // namespace

Index Spectrum::clear_by(double margin) const {
  return heights.rend() - std::find_if(heights.rbegin(), heights.rend(),
                                       [&](double height) { return height > margin; });
}

// Along such a direction, what the earlier ones leave of M' M is little more than its diagonal.
Index Spectrum::shared() const {
  // At 2, real tables lost factors. Without this test, planted ones of 16 to 40 columns gained
  // them.
  constexpr double kOverDiagonal = 1.5;
  const Index columns = directions.rows();
  const double rest = 1 - std::accumulate(shares.begin(), shares.end(), 0.0);
  std::vector<double> diagonal(columns, std::max(rest, 0.0) / columns);
  Index count = directions.columns();
  for (Index k = count - 1; k >= 0; --k) {
    double own = 0.0;
    for (Index j = 0; j < columns; ++j)
      own += square(directions(j, k)) * (diagonal[j] += shares[k] * square(directions(j, k)));
    if (shares[k] < kOverDiagonal * own) count = k;
  }
  return count;
}

Spectrum probe(const Problem& problem, const State& state, Index width, Random& random,
               const std::vector<Index>& only_columns) {
  const Shape& shape = problem.data.shape;
  Matrix mask(only_columns.empty() ? 0 : 1, shape.columns);
  for (const Index j : only_columns) mask[j] = 1.0;
  Residuals residuals(problem, state, mask);
  width = std::min({width, shape.rows, shape.columns});
  // If a side is short, all of its directions cost little more, and give the exact spectrum. That
  // takes one pass for the columns, and two for the rows.
  constexpr Index kFewMore = 32;
  const bool all_columns = shape.columns <= kPowerIterations * width + kFewMore,
             all_rows = shape.rows <= width + kFewMore;
  Matrix start = all_columns ? identity(shape.columns)
                             : Matrix::uninitialized(shape.columns, all_rows ? shape.rows : width);
  for (Index i = 0; i < start.size() && !all_columns; ++i) start[i] = random.uniform() - 0.5;
  Decomposition basis{residuals.deflated(start), {}, {}};
  for (int i = 0; i < (all_columns ? 1 : all_rows ? 2 : kPowerIterations); ++i)
    basis = orthonormal(residuals.gram_times(basis.left), problem.threads);
  basis.values.resize(std::min<std::size_t>(width, basis.values.size()));
  basis.left = columns_of(basis.left, 0, static_cast<Index>(basis.values.size()));

  const double cells_share =
      mask.empty() ? 1.0 : dot(mask, problem.data.n_observed) / problem.data.observed;
  Spectrum spectrum{basis.left, {}, {}, {}};
  for (const double value : basis.values) {
    spectrum.sizes.push_back(residuals.size(value));
    spectrum.shares.push_back(value / (cells_share * residuals.energy()));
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

std::vector<double> sizes_along(const Problem& problem, const State& state,
                                const Matrix& directions) {
  Residuals residuals(problem, state);
  const Matrix gram = inner_products(directions, residuals.gram_times(directions), problem.threads);
  std::vector<double> sizes;
  for (Index k = 0; k < gram.rows(); ++k)
    sizes.push_back(residuals.size(std::max(gram(k, k), 0.0)));
  return sizes;
}

void grow(const Problem& problem, State& state, const Spectrum& spectrum, Index count) {
  const Index first = state.rank;
  count = std::min(count, spectrum.directions.columns());
  if (count <= 0) return;
  keep_first_factors(state, first + count, problem.threads);
  const double rows = 1.0 * problem.data.shape.rows, columns = 1.0 * problem.data.shape.columns;
  for (Index k = 0; k < count; ++k) {
    // A posterior begins without the part of a squared singular value that is noise, (rows +
    // columns) times its variance (Nakajima et al. 2013). A weak factor would else seem dead.
    double signal = 1.0;
    if (!state.row_prior->form.point && k < static_cast<Index>(spectrum.heights.size())) {
      const double edge = square(std::sqrt(rows) + std::sqrt(columns));
      signal = 1 - (rows + columns) / (edge * std::max(spectrum.heights[k], 1.0));
    }
    const double variance = spectrum.sizes[k] * std::sqrt(signal / (rows * columns));  // of an item
    for (Index j = 0; j < state.columns.mean.rows(); ++j) {
      state.columns.mean(j, first + k) = spectrum.directions(j, k) * std::sqrt(variance * columns);
    }
    state.row_sums.spread(first + k, first + k) = rows * variance;
    state.column_sums.means(first + k, first + k) = columns * variance;
  }
}

}  // namespace bayesmf::detail
