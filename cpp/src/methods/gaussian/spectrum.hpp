// The spectrum of what a fit has left, from which new factors begin.
#pragma once

#include <vector>

#include "methods/gaussian/problem.hpp"

namespace bayesmf::detail {

// The leading singular directions of what the fit has left: the cells' scores, w m - h, which for
// robust noise are residuals with the outliers tamed.
struct Spectrum {
  Matrix directions;            // columns x directions, orthonormal
  std::vector<double> sizes;    // singular values, in the residuals' units
  std::vector<double> shares;   // of the scores' sum of squares
  std::vector<double> heights;  // each share over the largest that noise as large as the rest has

  // How many directions there are up to the last whose height exceeds `margin`.
  Index clear_by(double margin) const;
  // How many come before the first that unequal noise in the columns would explain.
  Index shared() const;
};
Spectrum probe(const Problem& problem, const State& state, Index width, Random& random,
               const std::vector<Index>& only_columns = {});

// The residuals' singular values along these directions.
std::vector<double> sizes_along(const Problem& problem, const State& state,
                                const Matrix& directions);

// The residuals' singular values along these directions.
std::vector<double> sizes_along(const Problem& problem, const State& state,
                                const Matrix& directions);

// Adds the first `count` directions as factors, whose rows the next sweep finds.
void grow(const Problem& problem, State& state, const Spectrum& spectrum, Index count);

}  // namespace bayesmf::detail
