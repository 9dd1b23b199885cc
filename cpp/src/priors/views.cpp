#include "priors/views.hpp"

#include <cmath>

#include "model/axes.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kMutedPrecision = 1e6;  // loadings within a thousandth of a deviation of zero

// Twice the nats that ViewScores charges for one standardised column's worth of variance. It
// shrinks the fit by about this cost times the noise's variance over the rows, so it is less with
// few rows. On five assays of 92 tumours, R^2 of hidden views rose from as low as -1.4 at a cost of
// 0, by way of -0.4 at 2, to -0.1 at 6 and 0.0 at 15. At a twelfth of the rows, planted errors rose
// by under 2%.
double claim_cost(double rows) { return std::min(rows / 10, 10.0); }

// Views x coordinates: the sums over each view of term(column, coordinate, mean, variance).
template <class Term>
Matrix sums_by_view(const Views& prior, const Factor& columns, const Term& term) {
  Matrix sums(prior.n_views + 1, columns.mean.columns());
  for (Index j = 0; j < columns.mean.rows(); ++j) {
    double* own = sums.row(prior.group_of(j));
    for_each_marginal(columns, j, sums.columns(), [&](Index k, double mean, double variance) {
      own[k] += term(j, k, mean, variance);
    });
  }
  return sums;
}

// The posteriors of the precisions, as views x coordinates.
struct Precisions {
  Matrix shape, rate;
};

Precisions precisions_of(const Views& prior, const State& state) {
  Precisions q{
      sums_by_view(prior, state.columns, [](Index, Index, double, double) { return 0.5; }),
      sums_by_view(prior, state.columns, [&](Index j, Index, double mean, double variance) {
        return (square(mean) + variance) / (2 * square(state.likelihood.scales.weight(j)));
      })};
  for (Index c = 0; c < q.shape.size(); ++c)
    q.shape[c] += prior.hyperprior.shape, q.rate[c] += prior.hyperprior.rate;
  return q;
}

// 1 x components: the sum of the standardised loadings' second moments.
Matrix loading_energies(const State& state) {
  Matrix sums(1, state.rank);
  for (Index j = 0; j < state.items(Side::columns); ++j) {
    const double unit = 1 / square(state.likelihood.scales.weight(j));
    for_each_marginal(state.columns, j, state.rank, [&](Index k, double mean, double variance) {
      sums[k] += unit * (square(mean) + variance);
    });
  }
  return sums;
}

// The charge of ViewScores, from the sums of second moments under some map of the axes.
void add_claims(const Matrix& scores, const Matrix& loadings, double rows, AxesCost& total) {
  const double cost = claim_cost(rows) / rows;
  for (Index k = 0; k < scores.rows(); ++k) {
    total.value += cost * scores(k, k) * loadings(k, k) / 2;
    for (Index l = 0; l < scores.rows(); ++l) {
      total.slope(l, k) += cost * (scores(k, k) * loadings(l, k) - loadings(l, l) * scores(l, k));
      total.curvature(l, k) += 2 * cost * scores(k, k) * loadings(l, l);
    }
  }
}

}  // namespace

bool is_charged(const State& state) {
  return dynamic_cast<const ViewScores*>(&*state.row_prior) != nullptr;
}

ItemPrior ViewScores::of_items(const State& state, Side side) const {
  ItemPrior prior = Ard::of_items(state, side);
  const Matrix energies = loading_energies(state);
  for (Index k = 0; k < state.rank; ++k)
    prior.precision[k] += claim_cost(state.n_rows) * energies[k] / state.n_rows;
  return prior;
}

double ViewScores::bound(const State& state, Side side) const {
  const Matrix scores = centered_scores(state, state.row_sums), energies = loading_energies(state);
  double claimed = 0.0;
  for (Index k = 0; k < state.rank; ++k) claimed += energies[k] * scores(k, k) / state.n_rows;
  return Ard::bound(state, side) - claim_cost(state.n_rows) * claimed / 2;
}

Matrix Views::claim_precisions(const State& state) const {
  const Matrix scores = centered_scores(state, state.row_sums);
  Matrix precisions(1, state.order());
  for (Index k = 0; k < state.rank && is_charged(state); ++k)
    precisions[k] = claim_cost(state.n_rows) * scores(k, k) / state.n_rows;
  return precisions;
}

double entropy_of_weights(const State& state) {
  const Matrix& weights = state.likelihood.scales.weights;
  const auto fixed =
      static_cast<Index>(state.coordinates.fixed_on(Side::columns, state.rank).size());
  double logs = 0.0;
  for (Index j = 0; j < weights.size(); ++j) logs += std::log(weights[j]);
  return (state.order() - fixed) * logs;
}

std::vector<Index> Views::columns_in(Index view) const {
  std::vector<Index> columns;
  for (Index j = 0; j < static_cast<Index>(views.size()); ++j) {
    if (group_of(j) == view) columns.push_back(j);
  }
  return columns;
}

ItemPrior Views::of_items(const State& state, Side side) const {
  const Precisions q = precisions_of(*this, state);
  ItemPrior prior = standard(state, side);
  prior.precision = Matrix::uninitialized(state.items(side), state.order());
  for (Index j = 0; j < state.items(side); ++j) {
    const double *shape = q.shape.row(group_of(j)), *rate = q.rate.row(group_of(j));
    const double unit = square(state.likelihood.scales.weight(j));
    for (Index k = 0; k < state.order(); ++k) prior.precision(j, k) = shape[k] / (rate[k] * unit);
  }
  return prior;
}

double Views::bound(const State& state, Side side) const {
  const ItemPrior unit = standard(state, side);
  const Precisions q = precisions_of(*this, state);
  double total = state.column_sums.entropy - entropy_of_weights(state) +
                 log_normalizer(unit, state.items(side));
  for (Index c = 0; c < q.shape.size(); ++c) {
    if (!unit.is_fixed(c % state.order())) total += log_evidence({q.shape[c], q.rate[c]});
  }
  return total;
}

// As for Ard, but a view that a factor only costs is about to be switched off, and counts as zero.
std::vector<double> Views::relevance(const State& state, bool rank_is_given) const {
  if (rank_is_given) return Ard::relevance(state, true);
  const Matrix precision = of_items(state, Side::columns).precision;
  const Matrix of_views =
      sums_by_view(*this, state.columns, [&](Index j, Index k, double mean, double variance) {
        return k < state.rank ? square(mean) / variance + std::log(precision(j, k) * variance) : 0;
      });
  const Matrix scores = centered_scores(state, state.row_sums);
  std::vector<double> gains(state.rank);
  for (Index k = 0; k < state.rank; ++k) {
    gains[k] =
        -state.n_rows * std::log(scores(k, k) / state.row_sums.spread(k, k)) - kPrecisionCost;
    for (Index view = 0; view < of_views.rows(); ++view)
      gains[k] += std::max(of_views(view, k), 0.0);
  }
  return gains;
}

Matrix Views::better_axes(const State& state) const {
  const Index rank = state.rank;
  const Factor& columns = state.columns;
  const Matrix units = inverses(state.likelihood.scales.weights),
               means = scaled_rows(columns.mean, units);
  Matrix members(n_views + 1, means.rows());
  for (Index j = 0; j < means.rows(); ++j)
    members(group_of(j), j) = 1 / square(state.likelihood.scales.weight(j));
  const Matrix spreads = product(members, columns.covariance);
  std::vector<std::pair<Matrix, double>> groups;
  for (Index view = 0; view <= n_views; ++view) {
    const std::vector<Index> own = columns_in(view);
    if (own.empty()) continue;
    const Matrix own_means = rows_of(means, own);
    Matrix second = inner_products(own_means, own_means);
    add(second, unpack_symmetric(spreads.row(view), state.order()));
    groups.emplace_back(top_left(second, rank, rank), own.size());
  }
  const Matrix scores = top_left(centered_scores(state, state.row_sums), rank, rank);
  const auto cost = [&](const Matrix& map) {
    AxesCost total(rank);
    Matrix of_all(rank, rank);
    for (const auto& [second, items] : groups) {
      const Matrix own = congruence(map, second);
      total.add_group(own, items, hyperprior);
      add(of_all, own);
    }
    if (is_charged(state))
      add_claims(congruence(transposed(inverse_of(map)), scores), of_all, state.n_rows, total);
    return total;
  };
  return best_axes(state, scores, hyperprior, cost, identity(rank));
}

// The plain update of a precision takes thousands of steps to switch a view off. So the columns are
// solved twice, with a step of Fisher scoring between. That is the plain step, with the number of
// columns replaced by the sum of the squared shares of the prior's variance that the cells remove.
SolvedColumns Views::solve(const State& state, const ColumnEquations& equations,
                           const Effort& effort, int threads) const {
  // Of a variance in one step, which would else turn negative. At 0.3, real studies took a third
  // more iterations.
  constexpr double kMostShrinkage = 0.02;
  ItemPrior prior = of_items(state, Side::columns);
  prior.effort = effort;
  Matrix& precision = prior.precision;
  const Precisions q = precisions_of(*this, state);
  const Matrix claims = claim_precisions(state);
  const auto solved = [&] {
    ItemPrior charged = prior;
    charged.precision = precision.clone();
    for (Index j = 0; j < precision.rows(); ++j) {
      const double unit = 1 / square(state.likelihood.scales.weight(j));
      for (Index k = 0; k < state.rank; ++k) charged.precision(j, k) += unit * claims[k];
    }
    return solve_columns(charged, state.columns.mean, equations, threads);
  };
  const Factor first = solved().columns;
  const Matrix excess =
      sums_by_view(*this, first, [&](Index j, Index k, double mean, double variance) {
        return precision(j, k) * (square(mean) + variance) - 1;
      });
  const Matrix information =
      sums_by_view(*this, first, [&](Index j, Index k, double, double variance) {
        return square(1 - precision(j, k) * variance);
      });
  Matrix factors(n_views + 1, state.rank);  // of the variances
  for (Index view = 0; view <= n_views; ++view) {
    for (Index k = 0; k < state.rank; ++k) {
      const double pull = 2 * hyperprior.rate * q.shape(view, k) / q.rate(view, k);
      const double step =
          (excess(view, k) + pull - 2 * hyperprior.shape) / (information(view, k) + pull);
      factors(view, k) = std::max(1 + step, kMostShrinkage);
    }
  }
  for (Index j = 0; j < precision.rows(); ++j) {
    for (Index k = 0; k < state.rank; ++k) {
      precision(j, k) = muted[j] ? kMutedPrecision / square(state.likelihood.scales.weight(j))
                                 : precision(j, k) / factors(views[j], k);
    }
  }
  return solved();
}

// A column's variance is that of its low-rank part plus the bulk of its noise. A component's part
// is its covariance with the whole low-rank part, so the parts of correlated components add up.
Matrix Views::explained_variance(const State& state) const {
  Matrix scores = state.row_sums.second();
  add(scores, inner_products(state.row_sums.first, state.row_sums.first), -1.0 / state.n_rows);
  const Likelihood& likelihood = state.likelihood;
  const double noise =
      state.n_rows * likelihood.bulk_variance() * square(likelihood.scales.typical_row_scale());
  const Matrix &loadings = state.columns.mean, covariances = product(loadings, scores);
  Matrix shares(n_views, state.order()), varying(1, n_views, 1e-100);
  for (Index j = 0; j < loadings.rows(); ++j) {
    if (likelihood.columns.constant[j]) continue;
    const double total = noise + dot(loadings.slice(j, j + 1), covariances.slice(j, j + 1));
    for (Index k = 0; k < state.order(); ++k)
      shares(views[j], k) += loadings(j, k) * covariances(j, k) / total;
    ++varying[views[j]];
  }
  shares = transposed(scaled_rows(shares, inverses(varying)));
  for (Index c = 0; c < shares.size(); ++c) shares[c] = std::clamp(shares[c], 0.0, 1.0);
  return shares;
}

void Views::report(const State& state, const Matrix& order, Posterior& posterior) const {
  posterior.explained_variance_by_view = inner_products(order, explained_variance(state));
}

}  // namespace bayesmf::detail
