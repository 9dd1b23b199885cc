// The work that is done for every cell: from its residual's moments to a weight and a shift.
#pragma once

#include "bayesmf/matrix.hpp"

namespace bayesmf::detail {

// Every noise component scores a cell, from m = E[e] and s = E[e^2], as
//   l = constant + linear m - quadratic s - absolute sqrt(s),
// and so gives it the weight w = 2 quadratic + absolute / sqrt(s) and the shift h = linear.
// A matrix of terms has one row for each component, and is all that a pass knows of the noise.
namespace term {
enum : Index { constant, linear, quadratic, absolute, label, size };
}

// A component's sums over cells, weighted by its responsibilities: of 1, m, s and sqrt(s).
namespace statistic {
enum : Index { count, mean, square, root, size };
}

// Labels run from 1, and a neighbourhood's votes for each are counted in four bits of 64.
inline constexpr Index kMostNoiseComponents = 15;

// A whole number of packs on any processor.
inline constexpr Index kWidestPack = 16;

struct CellSums {
  Matrix components;           // components x statistic::size
  double log_evidence = 0.0;   // of logsumexp over the components
  double weight = 0.0;         // of w
  double squared_score = 0.0;  // of (w m - h)^2
};

// `size` cells, a whole number of packs. All outputs are 0 for a missing cell.
template <class T>
struct Tile {
  Index size;
  T* values;    // in: x, or NaN; out: w x - h, or the score w m - h if `centered`
  T* weights;   // out: w
  T* mean;      // in: the fit's mean; out: h m
  T* variance;  // in: the fit's variance; out: w s
  bool centered;
  const T* votes;  // null, or for each component `size` numbers to add to its scores
  T* labels;       // out, given votes: the label of the best component
};

// `floor` is added to every s.
void weigh_cells(const Matrix& terms, double floor, const Tile<double>& cells, CellSums& sums);
void weigh_cells(const Matrix& terms, double floor, const Tile<float>& cells, CellSums& sums);

// Constant weights: 1 where observed, and both arrays 0 where missing.
void mask_cells(Index size, double* values, double* weights);
void mask_cells(Index size, float* values, float* weights);

}  // namespace bayesmf::detail
