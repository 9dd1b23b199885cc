#include "likelihoods/mixture.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "likelihoods/families.hpp"
#include "special/gamma.hpp"
#include "support/numbers.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kEmptyCount = 0.1;

void update(Component& c, const NoisePrior& prior, double least_variance) {
  SufficientStatistics& t = c.sums;
  t.count = std::max(t.count, 1e-6);
  const double bias = c.kind == NoiseKind::alamf ? square(t.mean) / t.count : 0.0;
  t.square = std::max({t.square, bias + t.count * least_variance, 1e-30});
  t.root = std::max({t.root, t.count * std::sqrt(least_variance), 1e-15});
  switch (c.kind) {
    case NoiseKind::gaussian:
      return update_gaussian(c, prior.precision);
    case NoiseKind::alamf:
      return update_alamf(c, prior.precision);
    case NoiseKind::asymmetric_laplace:
      return update_asymmetric_laplace(c, prior.precision);
  }
}

// Sticks are broken in order of size: q(beta) = Beta(1 + n, alpha + the later n), and the last
// is 1.
void update_weights(Mixture& mixture, double alpha) {
  const auto& components = mixture.components;
  std::vector<std::size_t> order(components.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&](std::size_t a, std::size_t b) {
    return components[a].sums.count > components[b].sums.count;
  });
  mixture.log_weights.assign(order.size(), 0.0);
  mixture.divergence = 0.0;
  double log_rest = 0.0;
  for (auto k = order.begin(); k != order.end(); ++k) {
    mixture.divergence += components[*k].divergence;
    mixture.log_weights[*k] = log_rest;
    if (k + 1 == order.end()) break;
    const double a = 1 + components[*k].sums.count;
    double b = alpha;
    for (auto later = k + 1; later != order.end(); ++later) b += components[*later].sums.count;
    const double log_taken = digamma(a) - digamma(a + b), log_left = digamma(b) - digamma(a + b);
    mixture.log_weights[*k] += log_taken;
    log_rest += log_left;
    mixture.divergence += log_gamma(a + b) - log_gamma(a) - log_gamma(b) - std::log(alpha) +
                          (a - 1) * log_taken + (b - alpha) * log_left;
  }
}

Mixture refreshed(Mixture mixture, const NoisePrior& prior) {
  family_of(mixture.family).update(mixture, prior);
  return mixture;
}

// The mean of a component's log scores over its own cells.
double fit_of(const Component& c, const SufficientStatistics& t) {
  return c.constant + (c.linear * t.mean - c.quadratic * t.square - c.absolute * t.root) / t.count;
}

// How much worse, in nats a cell, each of two components describes the other's cells.
double distance(const Component& a, const Component& b) {
  return (fit_of(a, a.sums) - fit_of(b, a.sums) + fit_of(b, b.sums) - fit_of(a, b.sums)) / 2;
}

}  // namespace

void update_independently(Mixture& mixture, const NoisePrior& prior) {
  for (Component& c : mixture.components) update(c, prior, prior.least_variance);
  update_weights(mixture, prior.concentration);
}

Matrix Mixture::terms() const {
  Matrix terms(static_cast<Index>(components.size()), term::size);
  for (Index k = 0; k < terms.rows(); ++k) {
    const Component& c = components[k];
    terms(k, term::constant) = c.constant + log_weights[k];
    terms(k, term::linear) = c.linear;
    terms(k, term::quadratic) = c.quadratic;
    terms(k, term::absolute) = c.absolute;
    terms(k, term::label) = static_cast<double>(c.label);
  }
  return terms;
}

Mixture first_mixture(const NoiseRecipe& recipe, double cells, double typical, double overall,
                      const NoisePrior& prior) {
  // One wild cell can make `overall` enormous. Then only the last component follows it.
  const double narrowest = 0.4 * typical, widest = std::min(2 * overall, 20 * typical);
  Mixture mixture;
  mixture.family = recipe.family;
  for (Index k = 0; k < recipe.size; ++k) {
    const double place = recipe.size == 1 ? 0.0 : 1.0 * k / (recipe.size - 1);
    double width = narrowest * std::pow(widest / narrowest, place);
    if (k + 1 == recipe.size) width = recipe.size == 1 ? overall : 2 * overall;
    Component c = family_of(recipe.family).component(recipe, k);
    c.label = k + 1;
    const double n = cells / recipe.size;
    c.sums = {n, n * width * (0.5 - c.asymmetry), n * width * width, n * width * 0.8};
    mixture.components.push_back(c);
  }
  return refreshed(mixture, prior);
}

Mixture updated(Mixture mixture, const Matrix& statistics, const NoisePrior& prior) {
  for (Index k = 0; k < statistics.rows(); ++k) {
    const double* t = statistics.row(k);
    mixture.components[k].sums = {t[statistic::count], t[statistic::mean], t[statistic::square],
                                  t[statistic::root]};
  }
  return refreshed(mixture, prior);
}

Mixture single_gaussian(double cells, double squared_error, const NoisePrior& prior) {
  Mixture mixture{{Component{}}, {}, 0.0};
  mixture.components[0].sums = {cells, 0.0, squared_error, 0.0};
  return refreshed(mixture, {prior.precision, prior.concentration, 0.0});
}

std::optional<Mixture> simplified(const Mixture& mixture, double likeness,
                                  const NoisePrior& prior) {
  if (!family_of(mixture.family).merges) return std::nullopt;
  Mixture result;
  result.family = mixture.family;
  auto& kept = result.components;
  std::copy_if(mixture.components.begin(), mixture.components.end(), std::back_inserter(kept),
               [](const Component& c) { return c.sums.count > kEmptyCount; });
  std::size_t into = 0, from = 0;
  for (std::size_t a = 0; a < kept.size(); ++a) {
    for (std::size_t b = 0; b < kept.size(); ++b) {
      if (a == b || kept[a].sums.count < kept[b].sums.count) continue;
      if (const double d = distance(kept[a], kept[b]); d < likeness) {
        likeness = d, into = a, from = b;
      }
    }
  }
  if (into != from) {
    const SufficientStatistics a = kept[into].sums, b = kept[from].sums;
    kept[into].sums = {a.count + b.count, a.mean + b.mean, a.square + b.square, a.root + b.root};
    // The last two components may be alike only because a few outliers have not yet separated them.
    // So the spare one restarts as a wide component, and is removed if it stays empty. A Laplace
    // component has heavy tails of its own.
    if (kept.size() == 2 && mixture.components.size() == 2 &&
        kept[into].kind != NoiseKind::asymmetric_laplace) {
      kept[from].sums = {1.0, 10 * a.mean / a.count, 100 * a.square / a.count,
                         10 * a.root / a.count};
      return refreshed(result, prior);
    }
    kept.erase(kept.begin() + static_cast<std::ptrdiff_t>(from));
  }
  if (kept.empty() || kept.size() == mixture.components.size()) return std::nullopt;
  return refreshed(result, prior);
}

const Component& largest_component(const Mixture& mixture) {
  return *std::max_element(
      mixture.components.begin(), mixture.components.end(),
      [](const Component& a, const Component& b) { return a.sums.count < b.sums.count; });
}

Mixture huber_loss() {
  Component loss;
  loss.absolute = 1.0;
  return {{loss}, {0.0}, 0.0};
}

Matrix widened(const Matrix& terms, double variance) {
  Matrix result = terms.clone();
  for (Index k = 0; k < result.rows(); ++k) {
    double* t = result.row(k);
    const double ratio = 1 + 2 * t[term::quadratic] * variance;
    if (ratio == 1) continue;
    t[term::constant] += (square(t[term::linear]) * variance / ratio - std::log(ratio)) / 2;
    t[term::linear] /= ratio;
    t[term::quadratic] /= ratio;
  }
  return result;
}

}  // namespace bayesmf::detail
