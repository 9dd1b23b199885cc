#include "model/given.hpp"

#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The share of a column's sum of squares below which it is only rounding.
constexpr double kDependent = 1e-12;

// The inner products of the scaled covariates and a constant, which is first or last.
Matrix products_with_constant(const Profile& data, bool constant_first) {
  const Index count = data.n_covariates(), constant = constant_first ? 0 : count;
  const Matrix gains = data.covariate_gains();
  Matrix products(count + 1, count + 1, 1.0);
  for (Index c = 0; c < count; ++c) {
    const Index at = c + constant_first;
    products(at, constant) = products(constant, at) =
        data.covariates.first[c] * gains[c] / data.shape.rows;
    for (Index e = 0; e < count; ++e)
      products(at, e + constant_first) =
          data.covariates.means(c, e) * gains[c] * gains[e] / data.shape.rows;
  }
  return products;
}

// The first column that those before it explain, by elimination; or the number of columns.
Index first_dependent(Matrix products) {
  for (Index c = 0; c < products.rows(); ++c) {
    if (!(products(c, c) > kDependent)) return c;
    for (Index i = c + 1; i < products.rows(); ++i) {
      const double factor = products(i, c) / products(c, c);
      for (Index j = c; j < products.rows(); ++j) products(i, j) -= factor * products(c, j);
    }
  }
  return products.rows();
}

// Of known component k in working units, before its own scaling.
double size_of_known(const Problem& problem, Index k) {
  double norm = 0.0;
  for (Index j = 0; j < problem.known.rows(); ++j)
    norm = std::hypot(norm, problem.known(j, k) * problem.data.gains[j]);
  return norm > 0 ? norm / std::sqrt(problem.known.rows()) : 1.0;
}

}  // namespace

void check_covariates(const Problem& problem) {
  const bool centered = problem.offsets() > 0;
  const Index dependent =
      first_dependent(products_with_constant(problem.data, centered)) - centered;
  require(dependent >= problem.data.n_covariates(), "The covariates are collinear: column ",
          dependent, " of them follows from those before it",
          centered ? " and the offsets that center adds" : "",
          ", so their effects cannot be told apart. Leave it out.");
}

bool has_own_level(const Problem& problem) {
  return problem.offsets() > 0 || first_dependent(products_with_constant(problem.data, false)) <=
                                      problem.data.n_covariates();
}

void place_known(const Problem& problem, Matrix& columns) {
  const Index count = problem.known.columns();
  for (Index k = 0; k < count; ++k) {
    const double size = size_of_known(problem, k);
    for (Index j = 0; j < columns.rows(); ++j)
      columns(j, columns.columns() - count + k) =
          problem.known(j, k) * problem.data.gains[j] / size;
  }
}

void add_covariates(const Problem& problem, const Matrix& row, FactorSums& sums) {
  const Matrix gains = problem.data.covariate_gains();
  if (gains.empty()) return;
  Matrix map(gains.size(), row.size());
  for (Index c = 0; c < gains.size(); ++c) map(c, row.size() - problem.given() + c) = gains[c];
  const FactorSums own = mapped(problem.data.covariates, map);
  add(sums, own);
  add(sums.means, inner_products(row, own.first));
  add(sums.means, inner_products(own.first, row));
}

Matrix score_units_of(const Problem& problem, const State& state) {
  const Profile& data = problem.data;
  Matrix units(1, state.order(), state.simplex ? state.simplex->mean_brightness : data.score_unit);
  Index k = state.rank;
  if (problem.offsets() > 0) units[k++] = 1.0;
  if (problem.offsets() > 1) units[k++] = problem.offsets_in_common_unit ? data.common_unit : 1.0;
  const Matrix gains = data.covariate_gains();
  for (Index c = 0; c < gains.size(); ++c) units[k++] = 1 / gains[c];
  for (Index c = 0; c < problem.known.columns(); ++c) units[k++] = 1 / size_of_known(problem, c);
  return units;
}

std::vector<Index> component_coordinates(const Problem& problem, const State& state) {
  std::vector<Index> coordinates;
  for (Index k = state.order() - problem.known.columns(); k < state.order(); ++k)
    coordinates.push_back(k);
  for (Index k = 0; k < state.rank; ++k) coordinates.push_back(k);
  return coordinates;
}

Matrix known_first(const Problem& problem, const State& state) {
  std::vector<Index> order = component_coordinates(problem, state);
  for (Index k = state.rank; k < state.order() - problem.known.columns(); ++k) order.push_back(k);
  return selection(state.order(), order);
}

}  // namespace bayesmf::detail
