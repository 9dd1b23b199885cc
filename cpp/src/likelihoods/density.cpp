#include "likelihoods/density.hpp"

#include <algorithm>
#include <cmath>

#include "support/numbers.hpp"

namespace bayesmf::detail {
namespace {

// A cell is wild with this probability, and then has a Cauchy distribution this many times as wide
// as the bulk. Under Gaussian noise that flags 4.9 deviations.
constexpr double kWildShare = 1e-4, kWildWidth = 10.0;

double mean_square(const NoiseComponent& c) { return square(c.mean) + square(c.deviation); }

// Those over which an asymmetric Laplace density falls by a factor e, to the left and the right.
std::pair<double, double> lengths_of(const NoiseComponent& c) {
  const double tau = c.asymmetry, length = c.deviation / std::hypot(tau, 1 - tau);
  return {tau * length, (1 - tau) * length};
}

// The log of a component's weight times its density, blurred by `variance`.
double log_density(const NoiseComponent& c, double residual, double variance) {
  if (c.kind != NoiseKind::asymmetric_laplace) {
    const double spread = square(c.deviation) + variance;
    return std::log(c.weight) -
           (kLogTwoPi + std::log(spread) + square(residual - c.mean) / spread) / 2;
  }
  // The blur lengthens both sides.
  auto [left, right] = lengths_of(c);
  for (double* length : {&left, &right}) *length = std::sqrt(square(*length) + variance / 2);
  return std::log(c.weight / (left + right)) - (residual > 0 ? residual / right : -residual / left);
}

double distribution(const NoiseComponent& c, double x) {
  if (c.kind != NoiseKind::asymmetric_laplace)
    return std::erfc((c.mean - x) / (c.deviation * std::sqrt(2.0))) / 2;
  const auto [left, right] = lengths_of(c);
  return x < 0 ? c.asymmetry * std::exp(x / left) : 1 - (1 - c.asymmetry) * std::exp(-x / right);
}

// The others are relative to that of wild cells, which never underflows.
struct Densities {
  double log_wild, bulk, outliers;
};

Densities densities(const std::vector<NoiseComponent>& components, double residual,
                    double variance) {
  const double width = kWildWidth * std::sqrt(bulk_variance(components) + variance);
  Densities d{std::log(kWildShare * width / (std::acos(-1.0) * (square(width) + square(residual)))),
              0.0, 1.0};
  for (const NoiseComponent& c : components)
    (c.outlier ? d.outliers : d.bulk) += std::exp(log_density(c, residual, variance) - d.log_wild);
  return d;
}

}  // namespace

std::vector<NoiseComponent> described(const Mixture& mixture, double unit) {
  double cells = 0.0;
  for (const Component& c : mixture.components) cells += c.sums.count;
  std::vector<NoiseComponent> result;
  for (const Component& c : mixture.components) {
    result.push_back({c.kind, c.sums.count / cells, c.mean, c.deviation, c.asymmetry, false});
  }
  std::sort(result.begin(), result.end(),
            [](const auto& a, const auto& b) { return mean_square(a) < mean_square(b); });
  // The bulk is the narrow half of the cells, and all that is less than three times as wide.
  double share = 0.0, limit = kInfinity;
  for (NoiseComponent& c : result) {
    c.outlier = mean_square(c) > limit;
    if (share < 0.5) limit = 9 * mean_square(c);
    share += c.weight;
    if (share < 0.5) limit = kInfinity;
  }
  return scaled(result, unit);
}

double bulk_variance(const std::vector<NoiseComponent>& components) {
  double weight = 0.0, total = 0.0;
  for (const NoiseComponent& c : components) {
    if (c.outlier) continue;
    weight += c.weight;
    total += c.weight * mean_square(c);
  }
  return total / weight;
}

double widest_deviation(const std::vector<NoiseComponent>& components) {
  double widest = 0.0;
  for (const NoiseComponent& c : components) {
    const auto [left, right] = lengths_of(c);
    widest = std::max(widest, c.kind == NoiseKind::asymmetric_laplace
                                  ? std::max(left, right) * kWildLimit / 2
                                  : c.deviation + std::abs(c.mean) / kWildLimit);
  }
  return widest;
}

double noise_median(const std::vector<NoiseComponent>& components) {
  double high = 0.0;
  for (const NoiseComponent& c : components) high = std::max(high, std::abs(c.mean));
  double low = -high;
  for (int halving = 0; halving < 60; ++halving) {
    const double middle = (low + high) / 2;
    double below = 0.0;
    for (const NoiseComponent& c : components) below += c.weight * distribution(c, middle);
    (below < 0.5 ? low : high) = middle;
  }
  return low;
}

double log_predictive(const std::vector<NoiseComponent>& components, double residual,
                      double variance) {
  const Densities d = densities(components, residual, variance);
  return d.log_wild + std::log(d.bulk + d.outliers);
}

double log_outlier_odds(const std::vector<NoiseComponent>& components, double residual,
                        double variance) {
  const Densities d = densities(components, residual, variance);
  // Log odds above this would claim more certainty than a model of real data deserves. Beyond it
  // the odds grow only as the squared error does, so that probabilities do not all round to 1, and
  // still rank the cells.
  constexpr double kSure = 7.0;
  const double odds = std::log(d.outliers / d.bulk);
  if (odds < kSure) return odds;
  return kSure + std::log1p(std::min(odds - kSure,
                                     square(residual) / (bulk_variance(components) + variance)));
}

Mixture mixture_of(const std::vector<NoiseComponent>& components) {
  Mixture mixture;
  for (const NoiseComponent& described : components) {
    Component c{described.kind, described.asymmetry};
    c.label = static_cast<Index>(mixture.components.size()) + 1;
    c.sums.count = described.weight;
    c.mean = described.mean, c.deviation = described.deviation;
    c.constant = log_density(described, 0.0, 0.0);
    if (c.kind == NoiseKind::asymmetric_laplace) {
      const auto [left, right] = lengths_of(described);
      c.linear = (1 / left - 1 / right) / 2;
      c.absolute = (1 / left + 1 / right) / 2;
    } else {
      c.linear = c.mean / square(c.deviation);
      c.quadratic = 0.5 / square(c.deviation);
    }
    mixture.components.push_back(c);
    mixture.log_weights.push_back(0.0);  // the constant has it
  }
  return mixture;
}

std::vector<NoiseComponent> scaled(std::vector<NoiseComponent> components, double unit) {
  for (NoiseComponent& c : components) c.mean *= unit, c.deviation *= unit;
  return components;
}

}  // namespace bayesmf::detail
