// A random walk by shears. Adding t times component l to component k, and taking t times the scores
// of k from those of l, leaves the product as it is. The t that keep both feasible are an interval.
#include "result/ambiguity.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "support/linalg.hpp"
#include "support/numbers.hpp"
#include "support/random.hpp"
#include "support/require.hpp"

namespace bayesmf::detail {
namespace {

// Uniform steps gather in the middle of a set of many dimensions, and true factors often lie near
// its edge. So a draw chooses an end of each shear's interval, and goes to this share of the way
// there from the other end, in several sweeps. Going all the way would block the other shears.
constexpr double kReach = 0.8;
constexpr int kSweeps = 7;

struct Steps {
  double least = -kInfinity, most = kInfinity;
};

// The t for which row `to` plus t times row `from` stays feasible.
Steps feasible_steps(const SlackFactor& factor, Index to, Index from) {
  const double *x = factor.values.row(to), *y = factor.values.row(from);
  const double* slack = factor.slack.row(to);
  // The inverses of the two limits, which need no branch.
  double up = 0.0, down = 0.0;
  const Index size = factor.values.columns();
#if defined(_OPENMP) && _OPENMP >= 201307
#pragma omp simd reduction(max : up, down)
#endif
  for (Index i = 0; i < size; ++i) {
    const double room = x[i] + slack[i], rate = y[i] / (room > 1e-100 ? room : 1e-100);
    down = rate > down ? rate : down;
    up = -rate > up ? -rate : up;
  }
  return {-1 / std::abs(down), 1 / std::abs(up)};  // the greatest may be -0
}

void add_row(Matrix& a, Index to, Index from, double t) {
  double* x = a.row(to);
  const double* y = a.row(from);
  for (Index i = 0, size = a.columns(); i < size; ++i) x[i] += t * y[i];
}

}  // namespace

Matrix rotation_variances(const Matrix& scores, const Matrix& components, Index known) {
  const Index rank = components.columns();
  const SlackFactor u{transposed(scores), Matrix(rank, scores.rows())},
      v{transposed(components), Matrix(rank, components.rows())};
  Matrix variances(rank, rank);
  for (Index k = known; k < rank; ++k) {
    for (Index l = 0; l < rank; ++l) {
      const double least = feasible_steps(v, k, l).least, most = -feasible_steps(u, l, k).least;
      if (l != k && most - least < kInfinity)
        variances(k, l) = (square(least) + least * most + square(most)) / 3;
    }
  }
  return variances;
}

Matrix feasible_rotations(const SlackFactor& scores, const SlackFactor& components, Index known,
                          Index count, std::uint32_t seed) {
  const Index rank = components.values.rows();
  for (const SlackFactor* factor : {&scores, &components}) {
    require(factor->values.rows() == rank && factor->slack.rows() == rank &&
                factor->slack.columns() == factor->values.columns(),
            "Both factors and their slack must have a row for each component.");
  }
  SlackFactor u{scores.values.clone(), scores.slack},
      v{components.values.clone(), components.slack};
  Matrix map = identity(rank), maps(count * rank, rank);
  Random random(seed, 0);
  std::vector<bool> mixes(rank * rank);
  for (Index draw = 0; draw < count; ++draw) {
    // Some draws make all components more alike, some less, and most do some of each.
    const double mixing = 1.5 * random.uniform() - 0.25;
    for (auto&& direction : mixes) direction = random.uniform() < mixing;
    for (int sweep = 0; sweep < kSweeps; ++sweep) {
      for (Index step = 0, first = random.below(rank * rank); step < rank * rank; ++step) {
        const Index pair = (first + step) % (rank * rank), k = pair / rank, l = pair % rank;
        if (k == l || k < known) continue;
        const Steps of_v = feasible_steps(v, k, l), of_u = feasible_steps(u, l, k);
        const double least = std::max(of_v.least, -of_u.most);
        const double most = std::min(of_v.most, -of_u.least);
        if (!(most - least < kInfinity)) continue;  // a component of zeros
        const double t = least + (mixes[pair] ? kReach : 1 - kReach) * (most - least);
        add_row(v.values, k, l, t);
        add_row(map, k, l, t);
        add_row(u.values, l, k, -t);
      }
    }
    std::copy_n(map.data(), map.size(), maps.row(draw * rank));
  }
  return maps;
}

}  // namespace bayesmf::detail
