#include "methods/gamma/dispersion.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "likelihoods/negative_binomial.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kLeastDispersion = 1e-8, kMostDispersion = 100;
constexpr double kLogTolerance = 0.02;
constexpr double kClearGain = 2;  // nats: two standard errors
// Leverages come from the diagonal of the curvature alone, and can overshoot 1.
constexpr double kMostLeverage = 0.9;

// The likelihood of the sample as a function of d, with the adjustment of Cox and Reid (1987). The
// fit has followed each cell by its leverage, so the plain likelihood would find too little spread.
class AdjustedLikelihood {
 public:
  AdjustedLikelihood(const CountProblem& problem, const Inspection& fit, double weighed_by) {
    for (Index c = 0; c < problem.sample.rows(); ++c) {
      const double* listed = problem.sample.row(c);
      const Moments moments =
          product_moments(fit.sampled_rows, static_cast<Index>(listed[cell::row]), fit.columns,
                          static_cast<Index>(listed[cell::column]));
      const double m = moments.mean, x = listed[cell::value];
      if (!(m > 0)) continue;
      const double leverage = moments.variance() / (m + weighed_by * m * m);
      cells_.push_back({x, m, std::min(leverage, kMostLeverage)});
      ++frequencies_[x];
    }
  }

  double operator()(double d) const {
    double total = 0.0;
    for (const auto& [x, times] : frequencies_) {
      total += times * saturated_log_probability(x, d);
      if (x <= kSmall) total += times * (x + 1 / d) * std::log1p(d * x);
    }
    for (const auto& [x, m, leverage] : cells_) {
      const double excess = std::log1p(d * m);
      total += leverage / 2 * excess -
               (x <= kSmall ? (x + 1 / d) * excess : NegativeBinomial{m, d}.half_deviance(x));
    }
    return total;
  }

 private:
  // For counts up to this, the half deviance is split into a part for each distinct count, one
  // logarithm for each cell, and a part without d. Larger counts would lose digits that way.
  static constexpr double kSmall = 1e6;

  struct Cell {
    double count, mean, leverage;
  };
  std::vector<Cell> cells_;
  std::map<double, double> frequencies_;
};

}  // namespace

double dispersion_of(const CountProblem& problem, const Inspection& inspection, double weighed_by) {
  if (problem.options.dispersion) return *problem.options.dispersion;
  const AdjustedLikelihood likelihood(problem, inspection, weighed_by);
  // A golden-section search on log d.
  constexpr double kGolden = 0.6180339887498949;
  const double least = kLeastDispersion / std::max(problem.model.largest_count * 1e-6, 1.0);
  double near = std::log(least), far = std::log(kMostDispersion);
  double best = near + kGolden * (far - near), value = likelihood(std::exp(best));
  while (std::abs(far - near) > kLogTolerance) {
    const double tried = far + kGolden * (near - far), found = likelihood(std::exp(tried));
    if (found > value) {
      far = best, best = tried, value = found;
    } else {
      near = far, far = tried;
    }
  }
  return value > likelihood(least) + kClearGain ? std::exp(best) : 0.0;
}

}  // namespace bayesmf::detail
