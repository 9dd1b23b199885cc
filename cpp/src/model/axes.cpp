#include "model/axes.hpp"

#include <algorithm>
#include <cmath>

#include "model/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kMostSteps = 100, kMostHalvings = 6;
constexpr double kLeastGain = 1e-4;  // nats for each row and column

double log_determinant(const Matrix& map) {
  const Matrix root = cholesky(inner_products(map, map));
  double total = 0.0;
  for (Index k = 0; k < map.rows(); ++k) total += std::log(root(k, k));
  return total;
}

Matrix inverse_transpose(const Matrix& map) {
  return transposed(solve_positive(inner_products(map, map), transposed(map)));
}

// The Hessian of a pair has `items` off its diagonal. It is singular for two components that all
// groups hold in one proportion, so it is damped in proportion to the slope.
Matrix newton_step(const AxesCost& loadings, const AxesCost& scores, double items) {
  Matrix step(loadings.slope.rows(), loadings.slope.rows());
  for (Index k = 0; k < step.rows(); ++k) {
    for (Index l = 0; l < k; ++l) {
      const double a = loadings.curvature(l, k) + scores.curvature(k, l),
                   b = loadings.curvature(k, l) + scores.curvature(l, k),
                   unit = std::sqrt(std::sqrt(a / b));
      const double g = (loadings.slope(l, k) - scores.slope(k, l)) / unit,
                   h = (loadings.slope(k, l) - scores.slope(l, k)) * unit;
      const double diagonal = std::max(std::sqrt(a * b), 1.0001 * items) + 2 * std::hypot(g, h),
                   determinant = square(diagonal) - square(items);
      step(l, k) = (items * h - diagonal * g) / determinant / unit;
      step(k, l) = (items * g - diagonal * h) / determinant * unit;
    }
  }
  return step;
}

}  // namespace

void AxesCost::add_group(const Matrix& second, double items, Gamma hyperprior) {
  const double count = items + 2 * hyperprior.shape;
  for (Index k = 0; k < slope.rows(); ++k) {
    const double energy = second(k, k) + 2 * hyperprior.rate;
    value += count / 2 * std::log(energy);
    for (Index l = 0; l < slope.rows(); ++l) {
      slope(l, k) += count * second(l, k) / energy;
      curvature(l, k) += count * (second(l, l) + 2 * hyperprior.rate) / energy;
    }
  }
}

Matrix best_axes(const State& state, const Matrix& scores, Gamma hyperprior,
                 const std::function<AxesCost(const Matrix& map)>& of_loadings, Matrix map) {
  const double rows = 1.0 * state.n_rows, columns = 1.0 * state.items(Side::columns);
  // The cost of a map, with the change of both sides' entropy, and the step from there.
  const auto judged = [&](const Matrix& own) {
    const AxesCost loadings = of_loadings(own);
    AxesCost of_scores(state.rank);
    of_scores.add_group(congruence(inverse_transpose(own), scores), rows, hyperprior);
    return std::pair(loadings.value + of_scores.value + (rows - columns) * log_determinant(own),
                     newton_step(loadings, of_scores, rows + columns));
  };
  auto [cost, step] = judged(map);
  for (int steps = 0, halvings = 0; steps < kMostSteps && halvings < kMostHalvings; ++steps) {
    Matrix next = map.clone();
    add(next, product(map, step), std::ldexp(1.0, -halvings));
    const auto [next_cost, next_step] = judged(next);
    const double gain = cost - next_cost;
    if (gain > 0) map = next, cost = next_cost, step = next_step;
    halvings = gain > 0 ? 0 : halvings + 1;
    if (std::abs(gain) < kLeastGain * (rows + columns)) break;
  }
  return map;
}

Matrix varimax(const Matrix& loadings) {
  Matrix map = identity(loadings.columns());
  double criterion = 0.0;
  for (int steps = 0; steps < kMostSteps; ++steps) {
    Matrix slopes = product(loadings, map);
    const Matrix squares = scaled(inner_products(slopes, slopes), 1.0 / slopes.rows());
    for (Index j = 0; j < slopes.rows(); ++j) {
      for (Index k = 0; k < slopes.columns(); ++k)
        slopes(j, k) *= square(slopes(j, k)) - squares(k, k);
    }
    const Matrix gradient = inner_products(loadings, slopes);
    const Decomposition svd = singular_values(gradient);
    const Matrix next = product_transposed(svd.left, svd.right);
    if (!(dot(next, gradient) > criterion * (1 + 1e-6))) break;
    map = next, criterion = dot(next, gradient);
  }
  return map;
}

void turn(State& state, const Matrix& map, int threads) {
  if (map.empty()) return;
  Matrix of_columns = identity(state.order());
  for (Index k = 0; k < state.rank; ++k) std::copy_n(map.row(k), state.rank, of_columns.row(k));
  // One step of Newton's iteration wins back the digits that the normal equations lose.
  const Matrix rough = inverse_transpose(of_columns);
  Matrix of_rows = scaled(rough, 2.0);
  add(of_rows, product(rough, inner_products(of_columns, rough)), -1.0);
  remap(state, of_rows, of_columns, threads);
  const double change = log_determinant(map);
  state.row_sums.entropy -= state.n_rows * change;
  state.column_sums.entropy += state.items(Side::columns) * change;
}

}  // namespace bayesmf::detail
