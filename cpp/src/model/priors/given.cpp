// A truncated Gaussian prior that the caller set. It is in the data's units, so it does not follow
// a column's weight, and it fixes each factor's size.
#include <algorithm>
#include <cmath>

#include "model/priors/prior.hpp"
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

class GivenPrior : public Prior {
 public:
  GivenPrior(const Problem& problem, const State& state, Side side, std::unique_ptr<Prior> learned)
      : Prior(problem, state, side), learned_(std::move(learned)) {}

  FactorFamily family() const override {
    const Matrix weights = side_ == Side::columns ? state_.scales.weights : Matrix();
    const auto spread = [&](const Matrix& values, double power) {
      const Index order = state_.order();
      return times_powers(
          values.columns() == order ? values : product(values, Matrix(1, order, 1.0)), weights,
          power);
    };
    FactorFamily family = standard_family();
    family.prior_mean = spread(problem_.prior(side_)->mean, 1);
    family.prior_precision = spread(problem_.prior(side_)->precision, -2);
    return family;
  }

  double bound() const override {
    const FactorSums& sums = state_.sums(side_);
    return sums.entropy - sums.penalty + log_prior_normalizer(family(), problem_.items(side_));
  }

  std::vector<double> relevance() const override { return learned_->relevance(); }
  Symmetry symmetry() const override { return Symmetry::none; }

 private:
  std::unique_ptr<Prior> learned_;
};

}  // namespace

std::unique_ptr<Prior> given_prior(const Problem& problem, const State& state, Side side,
                                   std::unique_ptr<Prior> learned) {
  return std::make_unique<GivenPrior>(problem, state, side, std::move(learned));
}

std::optional<FixedPrior> fixed_prior(const TruncatedPrior& prior, const Matrix& units) {
  const Matrix mean = prior.mean.empty() ? Matrix(1, 1) : times_powers(prior.mean, units, -1);
  if (!prior.precision.empty()) return FixedPrior{mean, times_powers(prior.precision, units, 2)};
  const double energy = dot(mean, mean);
  if (energy == 0) return std::nullopt;
  return FixedPrior{mean, Matrix(1, 1, static_cast<double>(mean.size()) / energy)};
}

}  // namespace bayesmf::detail
