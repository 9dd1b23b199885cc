#include "impute/series.hpp"

#include "impute/columns.hpp"

namespace bayesmf::detail::imputer {
namespace {

// A row and the two before it enter an equation. The second lag lets a fill follow a slope.
constexpr Index kSteps = 3;

// Each column's gaps as straight lines, which are level at the ends.
Matrix interpolated(const Matrix& values) {
  Matrix filled = values.clone();
  for (Index j = 0; j < values.columns(); ++j) {
    for (Index end = 0, before = -1; end <= values.rows(); ++end) {
      if (end < values.rows() && is_missing(values(end, j))) continue;
      const double right = end < values.rows() ? values(end, j)
                           : before < 0        ? 0.0
                                               : values(before, j);
      const double left = before < 0 ? right : values(before, j);
      for (Index i = before + 1; i < end; ++i)
        filled(i, j) = left + (right - left) * (i - before) / (end - before);
      before = end;
    }
  }
  return filled;
}

// For each cell, a weighted average of the cells that are whole periods before and after it.
Matrix seasonal_averages(const Matrix& guess, Index period) {
  constexpr double kDecay = 0.85;  // of a weight with each period; 0.7 and 0.95 do about as well
  const Index n = guess.size(), step = std::min(period, guess.rows()) * guess.columns();
  Matrix averages(guess.rows(), guess.columns());
  std::vector<double> totals(n, 1e-9);
  for (const bool forward : {true, false}) {
    std::vector<double> sums(step), weights(step);
    for (Index k = 0; k < n; ++k) {
      const Index cell = forward ? k : n - 1 - k;
      double &sum = sums[cell % step], &weight = weights[cell % step];
      averages[cell] += sum;
      totals[cell] += weight;
      sum = kDecay * sum + guess[cell];
      weight = kDecay * weight + 1;
    }
  }
  for (Index cell = 0; cell < n; ++cell) averages[cell] /= totals[cell];
  return averages;
}

// The series itself, and its averages for each period.
std::vector<Matrix> layers_of(const Matrix& completed, const Matrix& guess,
                              const std::vector<Index>& periods) {
  std::vector<Matrix> layers{completed};
  for (const Index period : periods) layers.push_back(seasonal_averages(guess, period));
  return layers;
}

// The regressors of some rows' equations: for each layer, that row and those before it; then a 1.
Matrix regressors(const std::vector<Matrix>& layers, Range rows, Index stride = 1) {
  const Index width = layers[0].columns();
  Matrix all(divide_up(rows.size(), stride), count_regressors(width, layers.size() - 1), 1.0);
  for (Index i = 0; i < all.rows(); ++i) {
    double* out = all.row(i);
    for (const Matrix& layer : layers) {
      for (Index lag = 0; lag < kSteps; ++lag)
        out = std::copy_n(layer.row(rows.begin + i * stride - lag), width, out);
    }
  }
  return all;
}

// Ridge regression for each column, given the products of the regressors over n rows.
Dynamics regressed(const Matrix& products, Index width, double n) {
  // The prior's precision for the terms of other columns, where that of a column's own is 1. From
  // 30 to 5000, the error on car parks' occupancy differs by under 2%.
  constexpr double kOthers = 300.0;
  const Index last = products.rows() - 1;
  Matrix coefficients(width, products.rows());
  for (Index j = 0; j < width; ++j) {
    std::vector<Index> used;
    for (Index k = width; k <= last; ++k) {
      if (k < kSteps * width || k % width == j || k == last) used.push_back(k);
    }
    const Matrix of_used = transposed(rows_of(products, used));
    const Matrix across = transposed(of_used.slice(j, j + 1));
    // The errors' variance, as it would be if each row were predicted by the one before.
    const double noise =
        (products(j, j) + products(width + j, width + j) - 2 * products(j, width + j) + 1e-2) /
        (n + 1);
    Matrix gram = rows_of(of_used, used);
    for (Index a = 0; a < gram.rows(); ++a)
      gram(a, a) += noise * (used[a] % width == j || used[a] == last ? 1.0 : kOthers);
    const Matrix slopes = solve_positive(gram, across);
    coefficients(j, j) = 1.0;
    for (Index a = 0; a < gram.rows(); ++a) coefficients(j, used[a]) = -slopes[a];
  }
  // The prior on the covariance is worth a row for each column, and has no correlations.
  Matrix covariance = scaled(congruence(transposed(coefficients), products), 1 / (n + 1));
  for (Index j = 0; j < width; ++j)
    covariance(j, j) = covariance(j, j) * (1 + width / (n + 1)) + 1 / square(n + 1);
  return {coefficients, solve_positive(covariance, identity(width))};
}

// By stochastic EM: the regressions are fitted to a draw of the missing values.
Dynamics fitted(const Matrix& values, const std::vector<Index>& periods, Random random) {
  constexpr int kIterations = 6;  // 20 gain nothing
  const Range rows{kSteps - 1, std::max(values.rows(), kSteps - 1)};
  const Index stride = rows.size() / 16384 + 1;  // more rows than this add nothing
  Matrix guess = interpolated(values), drawn = guess;
  for (int iteration = 1;; ++iteration) {
    const Matrix all = regressors(layers_of(drawn, guess, periods), rows, stride);
    const Matrix products =
        all.empty() ? Matrix(all.columns(), all.columns()) : inner_products(all, all);
    const Dynamics dynamics = regressed(products, values.columns(), all.rows());
    if (iteration == kIterations) return dynamics;
    const Gaps gaps(dynamics, periods, values, guess);
    guess = gaps.means();
    drawn = gaps.draw(random);
  }
}

Matrix in_working_units(const Imputer& model, const Matrix& series, Index g) {
  return in_view(model.columns, View::plain, {series, {}}, model.groups[g].columns).values;
}

}  // namespace

Index count_regressors(Index columns, Index periods) {
  return kSteps * columns * (periods + 1) + 1;
}

Matrix trusted_in_time(const Columns& columns, const Cells& series, const Cells& screened) {
  Matrix values = screened.values.clone();
  const Index width = values.columns();
  for (Index cell = 0; cell < values.size(); ++cell) {
    const double x = series.values[cell];
    if (series.has_hard_bound(cell)) values[cell] = series.bounds[cell].limit;
    if (is_missing(x) || !is_missing(values[cell])) continue;
    for (const Index other : {cell - 2 * width, cell - width, cell + width, cell + 2 * width}) {
      if (other < 0 || other >= values.size()) continue;
      const double step = std::abs(series.values[other] - x);
      if (step > 0 && step < std::abs(x - columns.center[cell % width]) / 4) values[cell] = x;
    }
  }
  return values;
}

void fit_dynamics(Imputer& model, const Matrix& series, std::uint32_t seed,
                  const Workers& workers) {
  workers.run(model.groups.size(), 1e3 * series.size(), [&](Index g) {
    model.groups[g].dynamics = fitted(in_working_units(model, series, g), model.periods,
                                      {seed, key_of(Purpose::series, g + 1)});
  });
}

// With errors e_t = C z_t of precision P, the log density is -sum e_t' P e_t / 2. Its gradient and
// curvature in the missing values come from the first kSteps blocks of C.
Gaps::Gaps(const Dynamics& dynamics, const std::vector<Index>& periods, const Matrix& values,
           const Matrix& guess)
    : values_(values), starts_{0} {
  const Index width = values.columns(), n = values.rows();
  for (Index cell = 0; cell < values.size(); ++cell) {
    if (is_missing(values[cell])) cells_.push_back(cell);
  }
  const Matrix own = top_left(dynamics.coefficients, width, kSteps * width);
  const Matrix weighted = product(dynamics.precision, own),
               curvature = inner_products(own, weighted);
  means_.resize(cells_.size());
  const std::vector<Matrix> layers = layers_of(filled(means_), guess, periods);
  Matrix gradient(n, width);
  for (Index first = kSteps - 1; first < n; first += 1024) {
    const Matrix all = regressors(layers, {first, std::min(n, first + 1024)});
    const Matrix pulls = product(product_transposed(all, dynamics.coefficients), weighted);
    for (Index i = 0; i < pulls.rows(); ++i) {
      for (Index k = 0; k < pulls.columns(); ++k)
        gradient(first + i - k / width, k % width) += pulls(i, k);
    }
  }
  for (std::size_t h = 0; h < cells_.size(); ++h) {
    const Index t = cells_[h] / width, j = cells_[h] % width;
    for (std::size_t k = h; k < cells_.size() && cells_[k] / width < t + kSteps; ++k) {
      const Index later = cells_[k] / width;
      double& entry = band_.emplace_back();
      for (Index s = std::max(later, kSteps - 1); s < std::min(n, t + kSteps); ++s)
        entry += curvature((s - t) * width + j, (s - later) * width + cells_[k] % width);
    }
    // The first rows have no equation, and get their columns' spread. A trace of that for the
    // others keeps a long gap from drifting away.
    band_[starts_[h]] += t < kSteps - 1 ? 1.0 : 1e-3;
    starts_.push_back(band_.size());
    means_[h] = -gradient[cells_[h]];
  }
  factorize();
  means_ = solve_upper(means_);
}

// Turns the precision into U, where U'U is the precision, and solves U'y = means_ on the way.
void Gaps::factorize() {
  for (std::size_t h = 0; h < cells_.size(); ++h) {
    double* row = &band_[starts_[h]];
    const Index n = width(h);
    const double scale = 1 / std::sqrt(row[0]);
    for (Index a = 0; a < n; ++a) row[a] *= scale;
    means_[h] *= scale;
    for (Index a = 1; a < n; ++a) {
      add_multiple(row + a, -row[a], n - a, &band_[starts_[h + a]]);
      means_[h + a] -= row[a] * means_[h];
    }
  }
}

std::vector<double> Gaps::solve_upper(std::vector<double> right) const {
  for (Index h = cells_.size(); h-- > 0;) {
    for (Index a = 1; a < width(h); ++a) right[h] -= band_[starts_[h] + a] * right[h + a];
    right[h] /= band_[starts_[h]];
  }
  return right;
}

// The covariances inside the band follow from each other, last row first (Takahashi's recursion).
Matrix Gaps::variances() const {
  std::vector<double> covariances(band_.size()), diagonal(cells_.size());
  for (Index h = cells_.size(); h-- > 0;) {
    const double* factor = &band_[starts_[h]];
    double* row = &covariances[starts_[h]];
    for (Index a = 1; a < width(h); ++a) {
      const double* below = &covariances[starts_[h + a]];
      row[a] -= factor[a] * below[0];
      for (Index b = a + 1; b < width(h); ++b) {
        row[a] -= factor[b] * below[b - a];
        row[b] -= factor[a] * below[b - a];
      }
    }
    row[0] = 1 / factor[0];
    for (Index a = 1; a < width(h); ++a) row[0] -= factor[a] * (row[a] /= factor[0]);
    diagonal[h] = row[0] /= factor[0];
  }
  return filled(diagonal);
}

Matrix Gaps::draw(Random& random) const {
  std::vector<double> drawn(cells_.size());
  for (double& noise : drawn) noise = draw_gaussian(random);
  drawn = solve_upper(drawn);
  for (std::size_t h = 0; h < drawn.size(); ++h) drawn[h] += means_[h];
  return filled(drawn);
}

Matrix Gaps::filled(const std::vector<double>& missing) const {
  Matrix result = values_.clone();
  for (std::size_t h = 0; h < cells_.size(); ++h) result[cells_[h]] = missing[h];
  return result;
}

SeriesPosterior::SeriesPosterior(const Imputer& model, const Matrix& series, const Workers& workers)
    : model_(model),
      gaps_(model.groups.size()),
      forecast_(Forecast::zeros(series.rows(), series.columns())) {
  workers.run(model.groups.size(), 1e3 * series.size(), [&](Index g) {
    const Matrix values = in_working_units(model, series, g);
    Matrix guess = interpolated(values);
    // Each round improves the guesses that enter the seasonal averages.
    for (int round = 0; round < (model.periods.empty() ? 1 : 3); ++round)
      guess = gaps_[g].emplace(*model.groups[g].dynamics, model.periods, values, guess).means();
    put_columns(guess, model.groups[g].columns, forecast_.mean);
    put_columns(gaps_[g]->variances(), model.groups[g].columns, forecast_.variance);
  });
  for (Index cell = 0; cell < series.size(); ++cell) {
    if (!is_missing(series[cell])) forecast_.variance[cell] = 0.0;
  }
}

Matrix SeriesPosterior::draw_errors(Random random) const {
  Matrix errors(forecast_.mean.rows(), forecast_.mean.columns());
  for (std::size_t g = 0; g < gaps_.size(); ++g)
    put_columns(gaps_[g]->draw(random), model_.groups[g].columns, errors);
  for (Index cell = 0; cell < errors.size(); ++cell) {
    const double variance = forecast_.variance[cell];
    errors[cell] = variance > 0 ? (errors[cell] - forecast_.mean[cell]) / std::sqrt(variance)
                                : draw_gaussian(random);
  }
  return errors;
}

}  // namespace bayesmf::detail::imputer
