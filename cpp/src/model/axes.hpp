// The axes that a prior of the loadings likes best, among all that leave each u . v as it is.
//
// Where a group of n items has a learned precision for each coordinate, and the sum C of E[v v'],
// the ELBO holds -n/2 sum_k log C_kk. The scores are one such group, and the loadings are several.
// That is a joint diagonalisation, and is solved as one: by Newton steps v <- v (I + E), with a
// 2 x 2 Hessian for each pair of coordinates (Ablin, Cardoso and Gramfort 2019).
#pragma once

#include <functional>

#include "model/state.hpp"

namespace bayesmf::detail {

// The sum over groups of n/2 sum_k log C_kk, and its derivatives in each element of E.
struct AxesCost {
  explicit AxesCost(Index rank) : slope(rank, rank), curvature(rank, rank) {}
  void add_group(const Matrix& second, double items, Gamma hyperprior);

  double value = 0.0;
  Matrix slope, curvature;
};

// Improves `map`, the loadings' map of the free coordinates. `scores` is the scores' C, and
// `of_loadings` gives the loadings' cost under any map.
Matrix best_axes(const State& state, const Matrix& scores, Gamma hyperprior,
                 const std::function<AxesCost(const Matrix& map)>& of_loadings, Matrix map);

// The orthogonal map that maximises the variance of the squared loadings (Kaiser 1958).
Matrix varimax(const Matrix& loadings);

// Applies such a map to the loadings, and its inverse transpose to the scores.
void turn(State& state, const Matrix& map, int threads);

}  // namespace bayesmf::detail
