#include "methods/gamma/rank.hpp"

#include <algorithm>
#include <cmath>

#include "factors/gamma_posterior.hpp"

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kProjectionSweeps = 100;

// `means` with more components, each the columns' shares times Gamma(3) noise of mean 1.
Matrix with_random_components(const CountProblem& problem, const Matrix& means, Index rank,
                              std::uint64_t seed) {
  Matrix result(means.rows(), rank);
  for (Index j = 0; j < means.rows(); ++j) {
    Random random(seed, j);
    std::copy_n(means.row(j), means.columns(), result.row(j));
    for (Index k = means.columns(); k < rank; ++k) {
      double product = 1.0;
      for (int draw = 0; draw < 3; ++draw) product *= 1 - random.uniform();
      result(j, k) = problem.model.shares[j] * (1e-3 - std::log(product) / 3);
    }
  }
  return result;
}

// Point estimates with these columns. The rows' side is left to the caller.
CountState with_columns(const CountProblem& problem, CountState state, const Matrix& means) {
  const Index rank = means.columns();
  state.columns = {means, {}, Covariance::none};
  state.plain = {};
  state.row_priors.shape = state.column_priors.shape = Matrix(1, rank, kStartShape);
  state.column_priors.mean = Matrix(1, rank);
  for (Index j = 0; j < means.rows(); ++j) {
    for (Index k = 0; k < rank; ++k)
      state.column_priors.mean[k] += means(j, k) / (problem.model.shares[j] * means.rows());
  }
  return state;
}

void map_scores(CountState& state, const Matrix& map) {
  state.row_map = state.row_map.rows() > 0 ? product(state.row_map, map) : map;
  state.row_priors.mean = product(state.row_priors.mean, map);
}

struct Projection {
  std::vector<double> weights;
  double squared_distance = 0.0;
};

struct Removal {
  double cost;
  Index component;
  bool by_loadings;           // whether its loadings are a sum of others', or else its scores
  std::vector<double> heirs;  // the weights of that sum
};

// Vector k as a non-negative sum of the others from `first` on, given their inner products.
Projection projected(const Matrix& gram, Index k, Index first) {
  const Index rank = gram.rows();
  Projection result{std::vector<double>(rank), gram(k, k)};
  std::vector<double> residual(gram.row(k), gram.row(k) + rank);  // its inner products with each
  for (int sweep = 0; sweep < kProjectionSweeps; ++sweep) {
    for (Index l = first; l < rank; ++l) {
      if (l == k || !(gram(l, l) > 0)) continue;
      const double change = std::max(residual[l] / gram(l, l), -result.weights[l]);
      if (change == 0) continue;
      result.weights[l] += change;
      result.squared_distance -= change * (2 * residual[l] - change * gram(l, l));
      for (Index i = 0; i < rank; ++i) residual[i] -= change * gram(l, i);
    }
  }
  return result;
}

}  // namespace

CountState first_state(const CountProblem& problem, Index learned, std::uint64_t seed) {
  const Index rank = problem.n_known() + learned;
  CountState state =
      with_columns(problem, {}, with_random_components(problem, problem.known, rank, seed));
  state.row_priors.mean = Matrix(1, rank, 1.0 / std::max<Index>(rank, 1));
  set_dispersion(problem, state, problem.options.dispersion.value_or(0.0));
  return state;
}

// A component can go if its loadings are nearly a sum of others', or if its scores are. Either
// costs about a chi-square, which factors into a distance on one side and a length on the other.
CountState shrunk(const CountProblem& problem, const CountState& state, const Inspection& found,
                  bool second_choice) {
  const Matrix &means = state.columns.mean, &row_gram = found.row_gram;
  const CountModel& model = problem.model;
  Matrix weights(1, means.rows());
  for (Index j = 0; j < means.rows(); ++j) {
    const double share = model.shares[j];
    weights[j] = 1 / (share * (1 + state.dispersion * share * model.mean_depth));
  }
  const Matrix column_gram = inner_products(scaled_rows(means, weights), means, problem.threads);

  const Index rank = state.rank(), known = problem.n_known();

  std::vector<Removal> removals;
  for (Index k = known; k < rank; ++k) {
    const Projection loadings = projected(column_gram, k, 0),
                     scores = projected(row_gram, k, known);
    const Removal first{loadings.squared_distance * row_gram(k, k), k, true, loadings.weights},
        second{scores.squared_distance * column_gram(k, k), k, false, scores.weights};
    removals.push_back(second.cost < first.cost ? second : first);
  }
  auto chosen =
      std::min_element(removals.begin(), removals.end(),
                       [](const Removal& a, const Removal& b) { return a.cost < b.cost; });
  if (second_choice) {
    removals.erase(chosen);
    const Matrix counts = counts_of(state, found);
    chosen =
        std::min_element(removals.begin(), removals.end(), [&](const Removal& a, const Removal& b) {
          return counts[a.component] < counts[b.component];
        });
  }
  const auto& [cost, dropped, by_loadings, heirs] = *chosen;

  std::vector<Index> kept;
  for (Index k = 0; k < rank; ++k) {
    if (k != dropped) kept.push_back(k);
  }
  const Matrix plain = selection(rank, kept);
  Matrix merged = plain.clone();
  for (Index l = 0; l < rank - 1; ++l) merged(dropped, l) = heirs[kept[l]];
  CountState result =
      with_columns(problem, state, product(means, by_loadings ? plain : merged, problem.threads));
  map_scores(result, by_loadings ? merged : plain);
  return result;
}

}  // namespace bayesmf::detail
