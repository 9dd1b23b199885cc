// The equations of a factor's items, each a weighted Gram matrix and a right-hand side.
#pragma once

#include "factors/factor.hpp"
#include "factors/item_prior.hpp"

namespace bayesmf::detail {

// How well an item fits, without any weight.
namespace item_fit {
enum : Index {
  quadratic,   // E[u' gram u]
  linear,      // E[rhs . u]
  prior_part,  // its entropy, less its penalty under the prior
  size
};
}

// Item i maximises weight * (r_i rhs . u - r_i^2 u' gram u / 2), r being `item_weights`, under its
// prior. Each pointer is to the first item's entry.
struct Systems {
  const double* gram = nullptr;  // packed
  Index gram_stride = 0;         // 0: all items share one
  const double* rhs = nullptr;
  Index rhs_stride = 0;
  double weight = 1.0;
  const double* item_weights = nullptr;  // null: ones
  // Outputs, where not null: each item's fits, and each coordinate's location before its
  // truncation.
  double* fits = nullptr;
  double* locations = nullptr;
};

// Solves every item of `factor`, on up to `threads` threads.
FactorSums solve_all(const ItemPrior& prior, const Systems& systems, Factor& factor, int threads);

}  // namespace bayesmf::detail
