#include "model/rotation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "model/priors/prior.hpp"
#include "model/shear.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

struct Maps {
  explicit Maps(Index order) : rows(identity(order)), columns(identity(order)) {}
  Matrix rows, columns;
  double log_determinant = 0.0;  // of the rows' map; the columns' is its inverse transpose
};

// Without this, a factor and an offset trade the factor's mean back and forth for long.
void shear(const Problem& problem, const State& state, Side side, bool fully, Maps& maps) {
  const bool of_rows = side == Side::rows;
  const FactorFamily own = family_of(problem, state, side);
  if (own.fixed.empty()) return;
  Matrix &own_map = of_rows ? maps.rows : maps.columns,
         &other_map = of_rows ? maps.columns : maps.rows;
  const FactorSums own_sums = mapped(of_rows ? state.row_sums : state.column_sums, own_map);
  const FactorSums other_sums = mapped(of_rows ? state.column_sums : state.row_sums, other_map);
  const Matrix shift = best_shear(problem, state, side, own_sums, other_sums, fully).shift;
  Matrix take = identity(state.order()), give = identity(state.order());
  for (Index c = 0; c < shift.rows(); ++c) {
    for (Index k = 0; k < state.rank; ++k)
      take(own.fixed[c], k) = -(give(k, own.fixed[c]) = shift(c, k));
  }
  own_map = product(own_map, take);
  other_map = product(other_map, give);
}

void rescale(const Problem& problem, const State& state, Maps& maps) {
  const Matrix scores =
      centered_scores(state, mapped(state.row_sums, maps.rows), problem.data.shape.rows);
  const Matrix loadings = congruence(maps.columns, state.column_sums.second());
  for (Index k = 0; k < state.rank; ++k) {
    const double u = std::sqrt(scores(k, k)), v = std::sqrt(loadings(k, k));
    if (!(u * v > 1e-100)) continue;
    const double factor = std::sqrt(v / u) * balance(problem, state, u * v);
    for (Index i = 0; i < state.order(); ++i)
      maps.rows(i, k) *= factor, maps.columns(i, k) /= factor;
    maps.log_determinant += std::log(factor);
  }
}

// With sum E[u u'] = Lu Lu', sum E[v v'] = Lv Lv' and Lu' Lv = P S Q', the rows' map is
// Lv Q S^(-1/2) and the columns' is Lu P S^(-1/2), which leaves both sums at S.
void orthogonalize(const Problem& problem, const State& state, Maps& maps) {
  const Index rank = state.rank;
  const FactorSums rows = mapped(state.row_sums, maps.rows);
  // Diagonal covariances need the axes in which the columns' Gram matrices are nearly diagonal.
  const Matrix scores =
      state.diagonal ? rows.second() : centered_scores(state, rows, problem.data.shape.rows);
  const Matrix lu = cholesky(top_left(scores, rank, rank));
  const Matrix lv =
      cholesky(top_left(congruence(maps.columns, state.column_sums.second()), rank, rank));
  const Decomposition svd = singular_values(inner_products(lu, lv));
  const Matrix to_rows = product(lv, svd.right), to_columns = product(lu, svd.left);
  Maps turn(state.order());
  for (Index k = 0; k < rank; ++k) {
    const double size = std::max(svd.values[k], 1e-100), factor = balance(problem, state, size);
    for (Index i = 0; i < rank; ++i) {
      turn.rows(i, k) = to_rows(i, k) * factor / std::sqrt(size);
      turn.columns(i, k) = to_columns(i, k) / (factor * std::sqrt(size));
    }
    maps.log_determinant += std::log(lv(k, k) * factor / std::sqrt(size));
  }
  maps.rows = product(maps.rows, turn.rows);
  maps.columns = product(maps.columns, turn.columns);
  if (!state.learns_mean) return;
  if (state.diagonal) return rescale(problem, state, maps);

  // A factor's size includes its mean.
  const FactorSums u = mapped(state.row_sums, maps.rows),
                   v = mapped(state.column_sums, maps.columns);
  std::vector<Index> order(state.order());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.begin() + rank, [&](Index a, Index b) {
    return u.second(a) * v.second(a) > u.second(b) * v.second(b);
  });
  for (Matrix* map : {&maps.rows, &maps.columns})
    *map = product(*map, selection(state.order(), order));
}

}  // namespace

void map_rows(State& state, const Matrix& map) {
  const bool pending = state.row_map.rows() > 0 || state.row_map.columns() > 0;
  state.row_map = pending ? product(state.row_map, map) : map;
}

void remap(const Problem& problem, State& state, const Matrix& row_map, const Matrix& column_map) {
  map_rows(state, row_map);
  state.row_sums = mapped(state.row_sums, row_map);
  state.columns = mapped(state.columns, column_map, problem.threads);
  state.column_sums = mapped(state.column_sums, column_map);
}

void rotate(const Problem& problem, State& state) {
  const Symmetry symmetry = symmetry_of(problem, state);
  if (state.rank == 0 || symmetry == Symmetry::none) return;
  Maps maps(state.order());
  if (symmetry == Symmetry::scaling) {
    rescale(problem, state, maps);
  } else {
    for (const Side side : {Side::rows, Side::columns}) shear(problem, state, side, false, maps);
    orthogonalize(problem, state, maps);
  }
  remap(problem, state, maps.rows, maps.columns);
  if (state.point()) return;
  state.row_sums.entropy += problem.data.shape.rows * maps.log_determinant;
  state.column_sums.entropy -= problem.data.shape.columns * maps.log_determinant;
}

void center_fully(const Problem& problem, State& state) {
  if (state.rank == 0 || problem.fixed() == 0 || symmetry_of(problem, state) != Symmetry::rotation)
    return;
  Maps maps(state.order());
  for (const Side side : {Side::rows, Side::columns}) shear(problem, state, side, true, maps);
  orthogonalize(problem, state, maps);
  remap(problem, state, maps.rows, maps.columns);
}

void to_singular_axes(const Problem& problem, State& state) {
  if (!std::exchange(state.learns_mean, false) || state.rank == 0) return;
  Maps maps(state.order());
  orthogonalize(problem, state, maps);
  remap(problem, state, maps.rows, maps.columns);
}

void keep_factors(const Problem& problem, State& state, std::vector<Index> kept) {
  const auto rank = static_cast<Index>(kept.size());
  for (Index k = state.rank; k < state.order(); ++k) kept.push_back(k);
  const Matrix map = selection(state.order(), kept);
  remap(problem, state, map, map);
  state.rank = rank;
  state.bounded = false;
}

void keep_first_factors(const Problem& problem, State& state, Index count) {
  if (count == state.rank) return;
  std::vector<Index> kept(count, -1);
  std::iota(kept.begin(), kept.begin() + std::min(count, state.rank), 0);
  keep_factors(problem, state, kept);
}

Handle settled_rows(const Problem& problem, const State& state, double scale_factor) {
  Pass pass;
  pass.scale_factor = scale_factor;
  pass.task = Task::store;
  pass.rows = state.rows;
  pass.row_map = state.row_map;
  return problem.executor->run(pass).rows;
}

}  // namespace bayesmf::detail
