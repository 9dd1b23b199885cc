#include "likelihoods/cells.hpp"

#include <algorithm>

#include "kernels/simd.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

using simd::kLanes;
using simd::load;
using simd::Pack;
using simd::store;

// The softmax's denominators lie between 1 and the number of components, so this many can be
// multiplied, even in float, before one logarithm is taken.
constexpr Index kPacksForOneLogarithm = 32;

// Fixed is the number of components, or 0 for any number and for votes.
template <class T, int Fixed, bool Laplace>
void weigh(const Matrix& terms, T floor, const Tile<T> cells, CellSums& sums) {
  constexpr int kRoom = Fixed > 0 ? Fixed : kMostNoiseComponents;
  const int components = Fixed > 0 ? Fixed : static_cast<int>(terms.rows());
  const Pack<T> zero{}, one = simd::splat(T(1));
  T coefficient[kRoom][term::size] = {};
  for (int k = 0; k < components; ++k) {
    for (int t = 0; t < term::size; ++t) coefficient[k][t] = static_cast<T>(terms(k, t));
  }
  Pack<T> totals[kRoom][statistic::size] = {};
  Pack<T> evidence{}, weight{}, squared_score{};

  for (Index first = 0; first < cells.size; first += kPacksForOneLogarithm * kLanes<T>) {
    const Index last = std::min(cells.size, first + kPacksForOneLogarithm * kLanes<T>);
    Pack<T> denominators = one;
    for (Index i = first; i < last; i += kLanes<T>) {
      const Pack<T> raw = load(cells.values + i);
      const auto observed = raw == raw;
      const Pack<T> x = observed ? raw : zero;
      const Pack<T> m = x - load(cells.mean + i);
      const Pack<T> s = m * m + simd::max(load(cells.variance + i), zero) + floor;
      const Pack<T> root = Laplace ? simd::sqrt<T>(s) : zero;

      Pack<T> share[kRoom] = {}, best{}, label{};
      for (int k = 0; k < components; ++k) {
        const T* c = coefficient[k];
        share[k] = c[term::constant] + c[term::linear] * m - c[term::quadratic] * s;
        if constexpr (Laplace) share[k] -= c[term::absolute] * root;
        if constexpr (Fixed == 0) {
          if (cells.votes) share[k] += load(cells.votes + k * cells.size + i);
          const Pack<T> own = simd::splat(c[term::label]);
          label = k == 0 ? own : (share[k] > best ? own : label);
        }
        best = k == 0 ? share[k] : simd::max(best, share[k]);
      }
      if constexpr (Fixed == 0) {
        if (cells.votes) store(cells.labels + i, observed ? label : zero);
      }

      Pack<T> total{};
      if constexpr (Fixed == 1) {
        share[0] = total = one;
      } else if constexpr (Fixed == 2) {
        const auto first_leads = share[0] > share[1];
        const Pack<T> other = simd::exp_nonpositive<T>((first_leads ? share[1] : share[0]) - best);
        share[0] = first_leads ? one : other;
        share[1] = first_leads ? other : one;
        total = one + other;
      } else {
        for (int k = 0; k < components; ++k) {
          share[k] = simd::exp_nonpositive<T>(share[k] - best);
          total += share[k];
        }
      }
      evidence += observed ? best : zero;
      denominators *= observed ? total : one;

      const Pack<T> normalizer = observed ? (Fixed == 1 ? one : one / total) : zero;
      Pack<T> w{}, h{}, slope{};
      for (int k = 0; k < components; ++k) {
        const Pack<T> phi = share[k] * normalizer;
        w += phi * coefficient[k][term::quadratic];
        h += phi * coefficient[k][term::linear];
        totals[k][statistic::count] += phi;
        totals[k][statistic::mean] += phi * m;
        totals[k][statistic::square] += phi * s;
        if constexpr (Laplace) {
          slope += phi * coefficient[k][term::absolute];
          totals[k][statistic::root] += phi * root;
        }
      }
      w += w;
      if constexpr (Laplace) w += slope / root;
      const Pack<T> score = w * m - h;
      weight += w;
      squared_score += score * score;
      store(cells.weights + i, w);
      store(cells.values + i, cells.centered ? score : w * x - h);
      store(cells.mean + i, h * m);
      store(cells.variance + i, w * s);
    }
    if constexpr (Fixed != 1) evidence += simd::log<T>(denominators);
  }

  for (int k = 0; k < components; ++k) {
    for (int t = 0; t < statistic::size; ++t) sums.components(k, t) += simd::sum<T>(totals[k][t]);
  }
  sums.log_evidence += simd::sum<T>(evidence);
  sums.weight += simd::sum<T>(weight);
  sums.squared_score += simd::sum<T>(squared_score);
}

template <class T, bool Laplace>
auto kernel_for(Index components) {
  constexpr decltype(&weigh<T, 0, Laplace>) kKernels[] = {
      weigh<T, 0, Laplace>, weigh<T, 1, Laplace>, weigh<T, 2, Laplace>, weigh<T, 3, Laplace>,
      weigh<T, 4, Laplace>};
  return kKernels[components <= 4 ? components : 0];
}

template <class T>
void weigh_any(const Matrix& terms, double floor, const Tile<T>& cells, CellSums& sums) {
  bool laplace = false;
  for (Index k = 0; k < terms.rows(); ++k) laplace |= terms(k, term::absolute) != 0.0;
  const Index fixed = cells.votes ? 0 : terms.rows();
  const auto kernel = laplace ? kernel_for<T, true>(fixed) : kernel_for<T, false>(fixed);
  kernel(terms, static_cast<T>(floor), cells, sums);
}

template <class T>
void mask(Index size, T* values, T* weights) {
  for (Index i = 0; i < size; i += kLanes<T>) {
    const Pack<T> x = load(values + i);
    store(values + i, x == x ? x : Pack<T>{});
    store(weights + i, x == x ? simd::splat(T(1)) : Pack<T>{});
  }
}

}  // namespace

BAYESMF_KERNEL(void, weigh_cells,
               (const Matrix& terms, double floor, const Tile<double>& cells, CellSums& sums),
               (terms, floor, cells, sums)) {
  weigh_any(terms, floor, cells, sums);
}

BAYESMF_KERNEL(void, weigh_cells,
               (const Matrix& terms, double floor, const Tile<float>& cells, CellSums& sums),
               (terms, floor, cells, sums)) {
  weigh_any(terms, floor, cells, sums);
}

BAYESMF_KERNEL(void, mask_cells, (Index size, double* values, double* weights),
               (size, values, weights)) {
  mask(size, values, weights);
}

BAYESMF_KERNEL(void, mask_cells, (Index size, float* values, float* weights),
               (size, values, weights)) {
  mask(size, values, weights);
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
