#include "priors/spike_slab.hpp"

#include <cmath>

#include "model/axes.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kPriorSteps = 3;        // of EM in each solve, which begins from the last one's
constexpr double kLeastShare = 1e-9;  // of the spike and of the slab

// The cells' log likelihood of one standardised loading t is shift t - precision t^2 / 2.
struct Evidence {
  double shift, precision;
};

struct Slab {
  double share, variance;
};

// The posterior of one loading.
struct Loading {
  Loading(Evidence cells, Slab slab)
      : slab_variance(1 / (cells.precision + 1 / slab.variance)),
        slab_mean(cells.shift * slab_variance) {
    const double exponent = cells.shift * slab_mean / 2;
    const double of_slab = slab.share * std::sqrt(slab_variance / slab.variance);
    scaled_evidence = of_slab + (1 - slab.share) * std::exp(-exponent);
    inclusion = of_slab / scaled_evidence;
  }
  double mean() const { return inclusion * slab_mean; }
  double variance() const {
    return inclusion * (slab_variance + (1 - inclusion) * square(slab_mean));
  }
  double second() const { return inclusion * (slab_variance + square(slab_mean)); }
  double divergence(Evidence cells) const {
    return cells.shift * (mean() - slab_mean / 2) - cells.precision * second() / 2 -
           std::log(scaled_evidence);
  }

  double slab_variance, slab_mean, inclusion;
  double scaled_evidence;  // the marginal likelihood over exp(shift slab_mean / 2)
};

// From the sums of the loadings' inclusion and second moments. A slab that is narrower than the
// error of a typical loading could not be told from the spike, and its share would mean nothing.
Slab learned_slab(const std::vector<Evidence>& cells, double included, double energy,
                  bool has_spike) {
  std::vector<double> precisions;
  for (const Evidence& own : cells) {
    if (own.precision > 0) precisions.push_back(own.precision);
  }
  const double narrowest = precisions.empty() ? 1.0 : 1 / median(precisions);
  for (int step = 0;; ++step) {
    const double share = std::clamp(included / cells.size(), kLeastShare, 1 - kLeastShare);
    const Slab slab{has_spike ? share : 1.0, std::max(narrowest, energy / (included + 1e-100))};
    if (step == kPriorSteps) return slab;
    included = energy = 0.0;
    for (const Evidence& own : cells) {
      const Loading loading(own, slab);
      included += loading.inclusion, energy += loading.second();
    }
  }
}

Evidence evidence_of(const ColumnEquations& equations, const Matrix& means, Index j, Index k,
                     double weight) {
  const double* gram = row_or_shared(equations.gram, j);
  double shift = equations.rhs(j, k);
  for (Index l = 0; l < means.columns(); ++l)
    shift -= l == k ? 0.0 : gram[packed(k, l)] * means(j, l);
  return {equations.precision * weight * shift,
          equations.precision * square(weight) * gram[packed(k, k)]};
}

}  // namespace

double SpikeSlab::bound(const State& state, Side) const {
  return state.column_sums.entropy - entropy_of_weights(state);
}

// One coordinate at a time. The sums' `entropy` holds the prior's term too.
SolvedColumns SpikeSlab::solve(const State& state, const ColumnEquations& equations, const Effort&,
                               int threads) const {
  const Index items = state.items(Side::columns), order = state.order();
  const Scales& scales = state.likelihood.scales;
  const ItemPrior unit = standard(state, Side::columns);
  Factor columns{state.columns.mean.clone(), Matrix(items, packed_size(order)), Covariance::full};
  Matrix inclusion = state.inclusion.empty() ? Matrix(items, order, 0.5) : state.inclusion.clone();
  const Matrix claims = claim_precisions(state);
  double entropy = entropy_of_weights(state);
  for (Index view = 0; view <= n_views; ++view) {
    const std::vector<Index> own = columns_in(view);
    for (Index k = 0; k < order && !own.empty(); ++k) {
      const bool is_zero = view == n_views && k < state.rank;
      for (std::size_t place = 0; is_zero && place < own.size(); ++place)
        columns.mean(own[place], k) = 0.0;
      if (is_zero || unit.is_fixed(k)) {
        for (const Index j : own) inclusion(j, k) = columns.mean(j, k) != 0;
        continue;
      }
      std::vector<Evidence> cells;
      double included = 0.0, energy = 0.0;
      for (const Index j : own) {
        cells.push_back(evidence_of(equations, columns.mean, j, k, scales.weight(j)));
        cells.back().precision += claims[k];
        included += inclusion(j, k);
        energy +=
            (square(columns.mean(j, k)) + state.columns.variance(j, k)) / square(scales.weight(j));
      }
      const Slab slab = learned_slab(cells, included, energy, k < state.rank);
      for (std::size_t place = 0; place < own.size(); ++place) {
        const Index j = own[place];
        const Loading loading(cells[place], slab);
        inclusion(j, k) = loading.inclusion;
        columns.mean(j, k) = scales.weight(j) * loading.mean();
        columns.covariance(j, packed(k, k)) = square(scales.weight(j)) * loading.variance();
        entropy -= loading.divergence(cells[place]);
      }
    }
  }
  SolvedColumns solved{
      columns, sums_of(columns, threads), errors_of(columns, equations), {}, inclusion};
  solved.sums.entropy = entropy;
  return solved;
}

// Varimax keeps the scores uncorrelated, which those of a sample are not. The rest of the way is
// found by giving each loading a precision of its own, as if each column were a view.
Matrix SpikeSlab::first_axes(const State& state) const {
  const Index items = state.items(Side::columns), rank = state.rank;
  const Matrix scores = top_left(state.row_sums.second(), rank, rank),
               root = cholesky(scaled(scores, 1.0 / state.n_rows));
  const Matrix means = top_left(state.columns.mean, items, rank),
               spread = scaled(top_left(state.column_sums.spread, rank, rank), 1.0 / items);
  const auto cost = [&](const Matrix& map) {
    const Matrix turned = product(means, map), own_spread = congruence(map, spread);
    Matrix seconds = turned.clone(), ratios = turned.clone(), precisions(1, rank);
    AxesCost total(rank);
    for (Index j = 0; j < items; ++j) {
      for (Index k = 0; k < rank; ++k) {
        const double second = seconds(j, k) = square(turned(j, k)) + own_spread(k, k);
        ratios(j, k) /= second;
        precisions[k] += 1 / second;
        total.value += std::log(second) / 2;
      }
    }
    total.slope = inner_products(turned, ratios);
    add(total.slope, transposed(scaled_rows(own_spread, precisions)));
    total.curvature = inner_products(seconds, inverses(seconds));
    return total;
  };
  const Matrix standardised = scaled_rows(means, inverses(state.likelihood.scales.weights));
  // Views have already set most components apart, which varimax would undo.
  const Matrix first =
      n_views > 1 ? identity(rank) : product(root, varimax(product(standardised, root)));
  return best_axes(state, scores, hyperprior, cost, first);
}

void SpikeSlab::report(const State& state, const Matrix& order, Posterior& posterior) const {
  Views::report(state, order, posterior);
  posterior.inclusion_probability = transposed(product(state.inclusion, order));
}

}  // namespace bayesmf::detail
