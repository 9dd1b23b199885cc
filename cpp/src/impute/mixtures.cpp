#include "impute/mixtures.hpp"

#include <algorithm>
#include <numeric>

#include "impute/conditional.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// Degrees of freedom. The global model is nearly Gaussian, so that it spans the whole table. Local
// ones have heavy tails, so that a row between clusters is shared among them.
constexpr double kGlobalFreedom = 30.0, kLocalFreedom = 8.0;
// Added to every variance, in a view's units. It keeps duplicate and constant columns invertible.
constexpr double kLeastVariance = 2e-4;
// In rows for each column: from where the global prior fades, and what the local one is worth.
constexpr double kEnoughRows = 10.0;
constexpr double kLocalPriorRows = 0.4;
// The local prior's covariance has these shares of the components' mean one and of the global one.
constexpr double kPooledShare = 0.8, kGlobalShare = 0.05;
// A row with less responsibility than this is left out of a component's sums.
constexpr double kLeastResponsibility = 0.02;
constexpr int kMeansSteps = 3;

// The sufficient statistics of each component, about its present mean.
class Sums {
 public:
  explicit Sums(const Matrix& means)
      : means_(means),
        scatters_(means.rows(), Scatter(means.columns())),
        rows_(means.rows()),
        weights_(means.rows()),
        residuals_(Scatter::padded(means.columns())) {}

  void add_completed(Index k, const double* row, const double* variances) {
    for (Index j = 0; j < means_.columns(); ++j) {
      residuals_[j] = row[j] - means_(k, j);
      scatters_[k].product(j, j) += variances[j];
    }
    add(k, 1.0, 1.0);
  }

  void add_expected(const ComponentPosterior& posterior, const double* row,
                    const std::vector<Index>& missing) {
    const Index k = posterior.component, m = missing.size();
    const double* mean = means_.row(k);
    for (Index j = 0; j < means_.columns(); ++j) residuals_[j] = row[j] - mean[j];
    for (Index a = 0; a < m; ++a) {
      residuals_[missing[a]] = posterior.mean(a) - mean[missing[a]];
      for (Index b = 0; b <= a; ++b) {
        scatters_[k].product(missing[a], missing[b]) +=
            posterior.responsibility * posterior.covariance(a, b);
      }
    }
    add(k, posterior.responsibility, posterior.responsibility / posterior.scale);
  }

  // With numbers of rows for weights, and sums of squares for covariances.
  LocalMixture unnormalized(double degrees_of_freedom) {
    constexpr double kTrace = 1e-3;  // of a row, which keeps an empty component where it is
    const Index order = means_.columns(), n = means_.rows();
    LocalMixture sums{degrees_of_freedom, Matrix(n, 1), means_.clone(),
                      Matrix(n, packed_size(order))};
    for (Index k = 0; k < n; ++k) {
      Scatter& scatter = scatters_[k];
      sums.weights[k] = rows_[k] + kTrace;
      for (Index i = 0; i < order; ++i) {
        const double step = scatter.sum(i) / (weights_[k] + kTrace);
        sums.means(k, i) += step;
        double* row = sums.covariances.row(k) + packed_size(i);
        for (Index j = 0; j <= i; ++j) row[j] = scatter.product(i, j) - step * scatter.sum(j);
        row[i] = std::max(row[i], 0.0);
      }
    }
    return sums;
  }

 private:
  void add(Index k, double responsibility, double weight) {
    scatters_[k].add(residuals_.data(), static_cast<float>(weight));
    rows_[k] += responsibility;
    weights_[k] += weight;
  }

  Matrix means_;
  std::vector<Scatter> scatters_;
  std::vector<double> rows_, weights_;
  std::vector<float> residuals_;
};

LocalMixture expected_sums(const LocalMixture& mixture, const PreparedMixture& prepared,
                           const Cells& cells) {
  Sums sums(mixture.means);
  const auto conditional = prepared->workspace();
  for (Index i = 0; i < cells.rows(); ++i) {
    const double* row = cells.values.row(i);
    if (cells.bounds.empty() && std::all_of(row, row + cells.columns(), is_missing)) continue;
    for (const auto& posterior : conditional->given(row, cells.bounds_of(i), kLeastResponsibility))
      sums.add_expected(posterior, row, conditional->missing());
  }
  return sums.unnormalized(mixture.degrees_of_freedom);
}

// Turns a component's sums of squares into its covariance, under an inverse Wishart prior.
void shrink(LocalMixture& sums, Index k, const Matrix& prior, double prior_scale,
            double prior_rows) {
  double* covariance = sums.covariances.row(k);
  const double inverse = 1 / (sums.weights[k] + prior_rows), share = prior_rows * prior_scale;
  for (Index e = 0; e < prior.size(); ++e)
    covariance[e] = (covariance[e] + share * prior[e]) * inverse;
  for (Index j = 0; j < sums.means.columns(); ++j) covariance[packed(j, j)] += kLeastVariance;
}

// Drops the components that have too few rows, whose means would give those rows away.
LocalMixture shrunk_together(LocalMixture sums, const LocalMixture& global, double least_rows) {
  const double* counts = sums.weights.data();
  least_rows = std::min(least_rows, *std::max_element(counts, counts + sums.weights.size()));
  std::vector<Index> kept;
  for (Index k = 0; k < sums.weights.size(); ++k) {
    if (counts[k] >= least_rows) kept.push_back(k);
  }
  for (Matrix* part : {&sums.weights, &sums.means, &sums.covariances}) *part = rows_of(*part, kept);

  const Index order = sums.means.columns();
  const double rows = sum(sums.weights);
  Matrix prior = scaled(global.covariances, kGlobalShare);
  for (Index k = 0; k < sums.means.rows(); ++k)
    add(prior, sums.covariances.slice(k, k + 1), kPooledShare / rows);
  for (Index k = 0; k < sums.means.rows(); ++k) {
    // A tight cluster takes the prior's shape but not its size. Its size is the geometric mean
    // of its variances over the prior's, drawn toward 1 by a prior that is worth two rows.
    constexpr double kSizeRows = 2.0;
    double log_size = 0.0;
    for (Index j = 0; j < order; ++j) {
      const double ratio =
          sums.covariances(k, packed(j, j)) / (prior[packed(j, j)] + kLeastVariance);
      log_size += std::log((ratio + kSizeRows) / (sums.weights[k] + kSizeRows)) / order;
    }
    shrink(sums, k, prior, std::exp(log_size), kLocalPriorRows * order);
  }
  return sums;
}

// Of column j on the columns before it.
struct Regression {
  Matrix slopes;  // j x 1
  double intercept, variance;
};

Regression regression_in(const Matrix& means, const Matrix& covariance, Index j) {
  const Matrix across = transposed(top_left(covariance.slice(j, j + 1), 1, j));
  const Matrix slopes = solve_positive(top_left(covariance, j, j), across);
  return {slopes, means[j] - dot(slopes, means),
          std::max(covariance(j, j) - dot(slopes, across), kLeastVariance)};
}

// Ridge regression, under a prior that the predictors together explain about the column's variance.
Regression regression_on(const Matrix& rows, Index j) {
  constexpr int kRounds = 3;  // of the ridge and the residual variance, which depend on each other
  const double n = rows.rows();
  Matrix centered = top_left(rows, rows.rows(), j + 1);
  const Matrix ones(rows.rows(), 1, 1.0), means = scaled(inner_products(ones, centered), 1 / n);
  add(centered, product(ones, means), -1.0);
  const Matrix squares = inner_products(centered, centered);
  Regression regression{{}, 0.0, 1.0};
  for (int round = 0; round < kRounds; ++round) {
    Matrix penalized = squares.clone();
    for (Index k = 0; k < j; ++k) penalized(k, k) += j * regression.variance;
    regression = regression_in(means, penalized, j);
    regression.variance = regression.variance / (n - 1) + kLeastVariance;
  }
  return regression;
}

std::vector<Index> nearest_centers(const Matrix& rows, const Matrix& centers) {
  const Matrix products = product_transposed(rows, centers);
  std::vector<double> half_norms;
  for (Index k = 0; k < centers.rows(); ++k)
    half_norms.push_back(dot(centers.slice(k, k + 1), centers.slice(k, k + 1)) / 2);
  std::vector<Index> labels(rows.rows());
  for (Index i = 0; i < rows.rows(); ++i) {
    double best = -kInfinity;
    for (Index k = 0; k < centers.rows(); ++k) {
      const double closeness = products(i, k) - half_norms[k];
      if (closeness > best) best = closeness, labels[i] = k;
    }
  }
  return labels;
}

// A center that has no rows stays where it is.
void move_centers(const Matrix& rows, const std::vector<Index>& labels, Matrix& centers) {
  std::vector<double> counts(centers.rows());
  for (Index i = 0; i < rows.rows(); ++i) {
    const double share = 1 / ++counts[labels[i]];
    double* center = centers.row(labels[i]);
    for (Index j = 0; j < rows.columns(); ++j) center[j] += share * (rows(i, j) - center[j]);
  }
}

}  // namespace

LocalMixture independent_columns(const Cells& cells) {
  const Index order = cells.columns();
  LocalMixture start{kGlobalFreedom, Matrix(1, 1, 1.0), Matrix(1, order),
                     pack_symmetric(identity(order))};
  // The views are standardized already, but by cells that may now be held out.
  for (Index j = 0; j < order && cells.bounds.empty(); ++j) {
    std::vector<double> values = observed_values(cells.values, j);
    const double center = start.means[j] = median(values);
    for (double& x : values) x = std::min(square(x - center), 100.0);  // clipped at 10 deviations
    if (values.size() > 2) start.covariances[packed(j, j)] = mean(values) + kLeastVariance;
  }
  return start;
}

Index global_iterations(const Cells& cells) {
  // An iteration covers about the share of the way that is the share of pairs of cells observed.
  constexpr double kIfComplete = 4.0, kMost = 60.0;
  const double observed = 1 - 1.0 * count_missing(cells.values) / cells.values.size();
  return static_cast<Index>(kIfComplete / std::max(square(observed), kIfComplete / kMost));
}

LocalMixture improved_global(const LocalMixture& global, const Cells& cells) {
  const PreparedMixture prepared = prepare(global);
  LocalMixture sums = expected_sums(global, prepared, cells);
  // The prior's variances are those that the other columns leave unexplained. So it hardly blurs a
  // relation that is nearly exact.
  Matrix prior(1, global.covariances.size());
  for (Index j = 0; j < cells.columns(); ++j)
    prior[packed(j, j)] = 1 / prepared->precision(0, j, j);
  // It also weakens every slope, so it gives way where the rows are enough without it.
  const double rows = (cells.values.size() - count_missing(cells.values) + 1.0) / cells.columns();
  const double prior_rows = cells.columns() * std::min(1.0, kEnoughRows * cells.columns() / rows);
  shrink(sums, 0, prior, 1.0, prior_rows);
  return sums;
}

Forecast completed(const LocalMixture& global, const Cells& cells) {
  Forecast rows{cells.values.clone(), Matrix(cells.rows(), cells.columns())};
  const auto conditional = prepare(global)->workspace();
  for (Index i = 0; i < cells.rows(); ++i) {
    const ComponentPosterior& posterior =
        conditional->given(cells.values.row(i), cells.bounds_of(i)).front();
    for (std::size_t a = 0; a < conditional->missing().size(); ++a) {
      rows.mean(i, conditional->missing()[a]) = posterior.mean(a);
      rows.variance(i, conditional->missing()[a]) = posterior.scale * posterior.covariance(a, a);
    }
  }
  return rows;
}

LocalMixture with_rare_columns_refitted(const LocalMixture& global, const Cells& cells) {
  const Index order = cells.columns();
  std::vector<std::vector<Index>> having(order);  // a censored cell is no unknown one
  for (Index cell = 0; cell < cells.values.size(); ++cell) {
    if (!is_missing(cells.values[cell]) || cells.is_censored(cell))
      having[cell % order].push_back(cell / order);
  }
  const auto is_rare = [&](const std::vector<Index>& rows) {
    return rows.size() > 2 && rows.size() < having[0].size() / kRare;
  };
  if (std::none_of(having.begin(), having.end(), is_rare)) return global;

  const Matrix rows = completed(global, cells).mean;
  Matrix means = global.means.clone(),
         covariance = unpack_symmetric(global.covariances.data(), order);
  // The model as regressions of each column on those before it, so that one can be replaced.
  const Matrix before = covariance.clone();
  for (Index j = 1; j < order; ++j) {
    Regression regression = regression_in(global.means, before, j);
    if (is_rare(having[j])) regression = regression_on(rows_of(rows, having[j]), j);
    const Matrix across = product(top_left(covariance, j, j), regression.slopes);
    for (Index k = 0; k < j; ++k) covariance(j, k) = covariance(k, j) = across[k];
    covariance(j, j) = regression.variance + dot(across, regression.slopes);
    means[j] = regression.intercept + dot(regression.slopes, means);
  }
  return {global.degrees_of_freedom, global.weights, means, pack_symmetric(covariance)};
}

LocalMixture clustered(const Forecast& completed, Index components, const LocalMixture& global,
                       double least_rows, Random random) {
  const Matrix& rows = completed.mean;
  // A missing value's variance is far smaller in a cluster than in the whole table. EM soon finds
  // it, unless most of the column is missing. So the start keeps it in proportion to the missing
  // share.
  std::vector<double> shares(rows.columns()), variances(rows.columns());
  for (Index cell = 0; cell < rows.size(); ++cell)
    shares[cell % rows.columns()] += (completed.variance[cell] > 0) / (1.0 * rows.rows());

  std::vector<Index> labels, seeds;
  for (Index k = 0; k < components; ++k) seeds.push_back(random.below(rows.rows()));
  Matrix centers = rows_of(rows, seeds);
  for (int step = 0; step < kMeansSteps; ++step) {
    labels = nearest_centers(rows, centers);
    move_centers(rows, labels, centers);
  }
  Sums sums(centers);
  for (Index i = 0; i < rows.rows(); ++i) {
    for (Index j = 0; j < rows.columns(); ++j) variances[j] = shares[j] * completed.variance(i, j);
    sums.add_completed(labels[i], rows.row(i), variances.data());
  }
  return shrunk_together(sums.unnormalized(kLocalFreedom), global, least_rows);
}

LocalMixture improved_local(const LocalMixture& mixture, const Cells& cells,
                            const LocalMixture& global, double least_rows) {
  return shrunk_together(expected_sums(mixture, prepare(mixture), cells), global, least_rows);
}

}  // namespace bayesmf::detail::imputer
