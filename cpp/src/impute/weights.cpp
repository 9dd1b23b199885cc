#include "impute/weights.hpp"

#include <numeric>

#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

constexpr std::size_t kCount = predictor::weighted;
using Weights = std::array<double, kCount>;
using Errors = std::vector<std::array<double, kCount>>;  // by cell, in deviations of its column

// The precisions of Gaussian priors on weights. The table's weights have a deviation of about 0.3
// around equal shares, and a column's of 0.1 around the table's.
constexpr double kTablePrecision = 10.0, kColumnPrecision = 100.0;

Weights equal_shares(Needs among) {
  Weights weights{};
  for (std::size_t p = 0; p < kCount; ++p) weights[p] = 1.0 * among[p] / among.count();
  return weights;
}

std::vector<double> errors_of(const Errors& errors, const Weights& weights) {
  std::vector<double> blended;
  for (const auto& of_cell : errors)
    blended.push_back(std::inner_product(of_cell.begin(), of_cell.end(), weights.begin(), 0.0));
  return blended;
}

// Minimizes w' gram w - 2 linear' w over the simplex, by moving weight between pairs.
void descend(const Matrix& gram, const Weights& linear, Needs allowed, Weights& w) {
  for (int sweep = 0; sweep < 50; ++sweep) {
    for (std::size_t a = 1; a < kCount; ++a) {
      for (std::size_t b = 0; b < a; ++b) {
        if (!allowed[a] || !allowed[b]) continue;
        double slope = linear[a] - linear[b];
        for (std::size_t c = 0; c < kCount; ++c) slope -= (gram(a, c) - gram(b, c)) * w[c];
        const double curvature = gram(a, a) + gram(b, b) - 2 * gram(a, b);
        const double step = curvature > 0 ? std::clamp(slope / curvature, -w[a], w[b]) : 0.0;
        w[a] += step;
        w[b] -= step;
      }
    }
  }
}

// By iteratively reweighted least squares.
Weights fitted(const Errors& errors, Needs allowed, const Weights& prior, double precision) {
  Weights weights = prior;
  for (int round = 0; round < 4 && !errors.empty(); ++round) {
    const std::vector<double> blended = errors_of(errors, weights);
    const double scale = loss_scale(blended);
    Matrix gram(kCount, kCount);
    double variance = 0.0;
    for (std::size_t e = 0; e < errors.size(); ++e) {
      const double trust = 1 / (1 + square(blended[e] / scale));
      variance += trust * square(blended[e]) / errors.size();
      for (std::size_t a = 0; a < kCount; ++a) {
        for (std::size_t b = 0; b < kCount; ++b) gram(a, b) += trust * errors[e][a] * errors[e][b];
      }
    }
    Weights linear;
    for (std::size_t p = 0; p < kCount; ++p) {
      gram(p, p) += precision * variance;
      linear[p] = precision * variance * prior[p];
    }
    descend(gram, linear, allowed, weights);
  }
  return weights;
}

// How much more the first weights lose than the second, as a share of the second's loss.
Estimate excess_loss(const Errors& errors, const Weights& first, const Weights& second) {
  std::vector<double> of_first = errors_of(errors, first), of_second = errors_of(errors, second);
  const double scale = loss_scale(of_second);
  for (auto* all : {&of_first, &of_second}) {
    for (double& error : *all) error = std::log1p(square(error / scale));
  }
  const Estimate excess = paired_difference(of_first, of_second);
  const double loss = mean(of_second) + 1e-300;
  return {excess.value / loss, excess.standard_error / loss};
}

// The table's weights. Predictors that do not earn their time are taken out of `allowed`.
Weights table_weights(const Errors& errors, Index rows, Needs& allowed) {
  using namespace predictor;
  const auto fitted_among = [&](Needs some) {
    return fitted(errors, some, equal_shares(some), kTablePrecision);
  };
  Weights weights = fitted_among(allowed);
  // A blend that is mostly the linear fit must gain more over it than fitting weights would by
  // chance. A weight that is t standard errors from 0 gains about t / 2 standard errors of the
  // loss.
  const Needs only_linear(1 << linear);
  const Estimate gain = excess_loss(errors, equal_shares(only_linear), weights);
  if (weights[linear] > 0.5 && gain.value <= 1.25 * gain.standard_error)
    return equal_shares(allowed = only_linear);
  // A predictor goes if it has under 2% of the weight. In a table so long that time counts, it also
  // goes if it gains under 1% of the loss.
  for (const Needs costly :
       {1 << duplicates | 1 << kriging, 1 << linear, 1 << logarithmic, 1 << plain, 1 << global}) {
    const Needs rest = allowed & ~costly;
    if (rest.none() || rest == allowed || errors.empty()) continue;
    const Weights without = fitted_among(rest);
    double share = 0.0;
    for (std::size_t p = 0; p < kCount; ++p) share += costly[p] * weights[p];
    if (share < 0.02 || (rows > 4096 && excess_loss(errors, without, weights).value < 0.01))
      weights = without, allowed = rest;
  }
  return weights;
}

}  // namespace

// The loss is quadratic up to 8 median errors, so that it follows the root mean square error, and
// logarithmic beyond, so that a few extreme cells do not decide it.
double loss_scale(std::vector<double> errors) {
  for (double& error : errors) error = std::abs(error);
  return 8 * median(errors) + 1e-12;
}

Matrix blend_weights(const std::vector<HeldOutCell>& cells, const Imputer& model, Needs allowed) {
  const Columns& columns = model.columns;
  const std::vector<Index>& counts = model.n_learned;
  const Index width = counts.size(), most = *std::max_element(counts.begin(), counts.end());
  // A rare column is left to the mixtures: neighbours seldom have it, and the linear fit shrinks it
  // to its mean. But in a table wider than it is long, the mixtures have too few rows to do better.
  const auto is_rare = [&](Index j) {
    return model.n_rows_learned > width && counts[j] > 0 && counts[j] < most / kRare;
  };
  const Needs of_rare(1 << predictor::global | 1 << predictor::plain | 1 << predictor::logarithmic);
  Errors of_table;
  std::vector<Errors> of_columns(width);
  for (const HeldOutCell& cell : cells) {
    const Index j = cell.column;
    if (columns.floor[j] == columns.ceiling[j]) continue;
    auto& errors = of_columns[j].emplace_back();
    for (std::size_t p = 0; p < kCount; ++p)
      errors[p] = (cell.opinions[p].mean - cell.value) / columns.deviation[j];
    if (!is_rare(j)) of_table.push_back(errors);
  }
  const Weights usual = table_weights(of_table, model.n_rows_learned, allowed);
  Matrix all(width, kCount);
  for (Index j = 0; j < width; ++j) {
    const Weights own = is_rare(j)
                            ? fitted(of_columns[j], of_rare, equal_shares(of_rare), kTablePrecision)
                            : fitted(of_columns[j], allowed, usual, kColumnPrecision);
    std::copy(own.begin(), own.end(), all.row(j));
  }
  return all;
}

}  // namespace bayesmf::detail::imputer
