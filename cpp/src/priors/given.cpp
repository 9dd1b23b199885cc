#include "priors/given.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// Row i of `values`, or its only row, times units[i] to the given power. Empty units are ones.
Matrix times_powers(const Matrix& values, const Matrix& units, double power) {
  if (units.empty()) return values;
  const bool one_unit = std::all_of(units.data(), units.data() + units.size(),
                                    [&](double u) { return u == units[0]; });
  Matrix result(one_unit ? values.rows() : units.size(), values.columns());
  for (Index i = 0; i < result.rows(); ++i) {
    const double factor = std::pow(units[one_unit ? 0 : i], power);
    for (Index k = 0; k < result.columns(); ++k)
      result(i, k) = factor * row_or_shared(values, i)[k];
  }
  return result;
}

}  // namespace

ItemPrior Given::of_items(const State& state, Side side) const {
  const Matrix weights = side == Side::columns ? state.likelihood.scales.weights : Matrix();
  const auto spread = [&](const Matrix& values, double power) {
    const Index order = state.order();
    return times_powers(values.columns() == order ? values : product(values, Matrix(1, order, 1.0)),
                        weights, power);
  };
  ItemPrior prior = standard(state, side);
  prior.mean = spread(mean, 1);
  prior.precision = spread(precision, -2);
  return prior;
}

std::optional<Given> given_prior(const TruncatedPrior& prior, const Matrix& units) {
  const Matrix mean = prior.mean.empty() ? Matrix(1, 1) : times_powers(prior.mean, units, -1);
  if (!prior.precision.empty()) return Given({true}, mean, times_powers(prior.precision, units, 2));
  const double energy = dot(mean, mean);
  if (energy == 0) return std::nullopt;
  return Given({true}, mean, Matrix(1, 1, static_cast<double>(mean.size()) / energy));
}

}  // namespace bayesmf::detail
