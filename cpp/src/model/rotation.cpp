#include "model/rotation.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "model/axes.hpp"
#include "model/shear.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

struct Maps {
  explicit Maps(Index order) : rows(identity(order)), columns(identity(order)) {}
  Matrix rows, columns;
  double log_determinant = 0.0;  // of the rows' map; the columns' is its inverse transpose
};

// Moves a factor's mean into the offsets at once. Plain steps would take many iterations to do it.
void shear(const State& state, Side side, bool fully, Maps& maps) {
  const bool of_rows = side == Side::rows;
  const ItemPrior own = state.item_prior(side);
  if (own.fixed.empty()) return;
  Matrix &own_map = of_rows ? maps.rows : maps.columns,
         &other_map = of_rows ? maps.columns : maps.rows;
  const FactorSums own_sums = mapped(of_rows ? state.row_sums : state.column_sums, own_map);
  const FactorSums other_sums = mapped(of_rows ? state.column_sums : state.row_sums, other_map);
  const Matrix shift = best_shear(state, side, own_sums, other_sums, fully).shift;
  Matrix take = identity(state.order()), give = identity(state.order());
  for (Index c = 0; c < shift.rows(); ++c) {
    for (Index k = 0; k < state.rank; ++k)
      take(own.fixed[c], k) = -(give(k, own.fixed[c]) = shift(c, k));
  }
  own_map = product(own_map, take);
  other_map = product(other_map, give);
}

void rescale(const State& state, Maps& maps) {
  const Matrix scores = centered_scores(state, mapped(state.row_sums, maps.rows));
  const Matrix loadings = congruence(maps.columns, state.column_sums.second());
  for (Index k = 0; k < state.rank; ++k) {
    const double u = std::sqrt(scores(k, k)), v = std::sqrt(loadings(k, k));
    if (!(u * v > 1e-100)) continue;
    const double factor = std::sqrt(v / u) * state.row_prior->balance(state, u * v);
    for (Index i = 0; i < state.order(); ++i)
      maps.rows(i, k) *= factor, maps.columns(i, k) /= factor;
    maps.log_determinant += std::log(factor);
  }
}

// With sum E[u u'] = Lu Lu', sum E[v v'] = Lv Lv' and Lu' Lv = P S Q', the rows' map is
// Lv Q S^(-1/2) and the columns' is Lu P S^(-1/2), which leaves both sums at S.
void orthogonalize(const State& state, Maps& maps) {
  if (state.symmetry() == Symmetry::own) return rescale(state, maps);
  const Index rank = state.rank;
  const FactorSums rows = mapped(state.row_sums, maps.rows);
  // Diagonal covariances need the axes in which the columns' Gram matrices are nearly diagonal.
  const Matrix scores =
      state.row_prior->form.descends ? rows.second() : centered_scores(state, rows);
  const Matrix lu = cholesky(top_left(scores, rank, rank));
  const Matrix lv =
      cholesky(top_left(congruence(maps.columns, state.column_sums.second()), rank, rank));
  const Decomposition svd = singular_values(inner_products(lu, lv));
  const Matrix to_rows = product(lv, svd.right), to_columns = product(lu, svd.left);
  Maps turn(state.order());
  for (Index k = 0; k < rank; ++k) {
    const double size = std::max(svd.values[k], 1e-100),
                 factor = state.row_prior->balance(state, size);
    for (Index i = 0; i < rank; ++i) {
      turn.rows(i, k) = to_rows(i, k) * factor / std::sqrt(size);
      turn.columns(i, k) = to_columns(i, k) / (factor * std::sqrt(size));
    }
    maps.log_determinant += std::log(lv(k, k) * factor / std::sqrt(size));
  }
  maps.rows = product(maps.rows, turn.rows);
  maps.columns = product(maps.columns, turn.columns);
  if (!state.row_prior->form.learns_mean) return;
  if (state.row_prior->form.descends) return rescale(state, maps);

  // A factor's size includes its mean.
  const FactorSums u = mapped(state.row_sums, maps.rows),
                   v = mapped(state.column_sums, maps.columns);
  std::vector<Index> order = all_of(state.order());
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

void remap(State& state, const Matrix& row_map, const Matrix& column_map, int threads) {
  map_rows(state, row_map);
  state.row_sums = mapped(state.row_sums, row_map);
  state.columns = mapped(state.columns, column_map, threads);
  state.column_sums = mapped(state.column_sums, column_map);
}

void rotate(State& state, int threads) {
  const Symmetry symmetry = state.symmetry();
  if (state.rank == 0 || symmetry == Symmetry::none) return;
  if (symmetry == Symmetry::own)
    return turn(state, state.column_prior->better_axes(state), threads);
  Maps maps(state.order());
  if (symmetry == Symmetry::scaling) {
    rescale(state, maps);
  } else {
    for (const Side side : {Side::rows, Side::columns}) shear(state, side, false, maps);
    orthogonalize(state, maps);
  }
  remap(state, maps.rows, maps.columns, threads);
  if (state.row_prior->form.point) return;
  state.row_sums.entropy += state.n_rows * maps.log_determinant;
  state.column_sums.entropy -= state.items(Side::columns) * maps.log_determinant;
}

void center_fully(State& state, int threads) {
  if (state.rank == 0 || state.coordinates.n_fixed() == 0 || state.row_prior->form.nonnegative)
    return;
  Maps maps(state.order());
  shear(state, Side::rows, true, maps);
  // This one would fill in the zeros of views and of sparse loadings.
  if (state.symmetry() == Symmetry::rotation) shear(state, Side::columns, true, maps);
  orthogonalize(state, maps);
  remap(state, maps.rows, maps.columns, threads);
}

void to_singular_axes(State& state, const Matrix& column_weights, int threads) {
  const bool lopsided = std::exchange(state.row_prior.own().form.learns_mean, false);
  if (state.rank == 0 || state.symmetry() != Symmetry::rotation) return;
  if (!lopsided && column_weights.empty()) return;
  State weighted = state;
  if (!column_weights.empty())
    weighted.column_sums = sums_of(scaled_items(state.columns, column_weights), threads);
  Maps maps(state.order());
  orthogonalize(weighted, maps);
  remap(state, maps.rows, maps.columns, threads);
}

void keep_factors(State& state, std::vector<Index> kept, int threads) {
  const auto rank = static_cast<Index>(kept.size());
  for (Index k = state.rank; k < state.order(); ++k) kept.push_back(k);
  const Matrix map = selection(state.order(), kept);
  remap(state, map, map, threads);
  if (!state.inclusion.empty()) state.inclusion = product(state.inclusion, map);
  state.rank = rank;
  state.forget_bound();
}

bool drop_factors(State& state, const std::function<bool(Index)>& goes, int threads) {
  std::vector<Index> kept = all_of(state.rank);
  kept.erase(std::remove_if(kept.begin(), kept.end(), goes), kept.end());
  if (static_cast<Index>(kept.size()) == state.rank) return false;
  keep_factors(state, kept, threads);
  return true;
}

void keep_first_factors(State& state, Index count, int threads) {
  if (count == state.rank) return;
  std::vector<Index> kept(count, -1);
  std::iota(kept.begin(), kept.begin() + std::min(count, state.rank), 0);
  keep_factors(state, kept, threads);
}

}  // namespace bayesmf::detail
