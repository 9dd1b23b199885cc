#include "methods/gamma/state.hpp"

#include <cmath>

#include "factors/gamma_posterior.hpp"
#include "methods/gamma/dispersion.hpp"
#include "passes/counts.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// The least loading and the least mean of a prior. Both keep products within the range of a float.
constexpr double kLeastLoading = 1e-15, kLeastPriorMean = 1e-12;
constexpr double kWorkForLoading = 200;  // multiply-adds
// Mean-field posteriors are too narrow, so a shape above 1 feeds on its own shrinkage until the
// component is lost. At the lower limit an unsupported item is already as good as zero.
constexpr double kLeastShape = 0.05, kMostShape = 1.0;
// Under a shape of a half, small scores go to zero. That is wanted for known components. For
// learned ones it erases the differences between close types of single cells.
constexpr double kLeastScoreShape = 0.6;
// A level's factor for a column has a Gamma prior of mean 1 and this shape. Its deviation of a half
// is about that of real batches, and it gives a level without counts the factor 1.
constexpr double kLevelShape = 4;

// A Gamma prior takes counts from a loading in proportion to its size, and the marker of a few rows
// has few to give under a dispersion. So a posterior's prior has a Pareto tail: a loading may
// divide its prior's mean by t < 1, at a price of log(1 / t) nats. This is the best t, with which
// the prior takes at most one count.
double tail_factor(const CountState& state, Index k, double ratio) {
  const double shape = state.column_priors.shape[k], mean = state.column_priors.mean[k];
  if (state.columns.form == Covariance::none) return 1.0;
  return std::min((shape + 1) * mean / (shape * ratio), 1.0);
}

// Calls body(columns, sums) on each thread, and adds up the sums in a fixed order.
template <class Body>
Matrix sum_over_columns(const CountProblem& problem, Index rows, Index rank, const Body& body) {
  const Index columns = problem.data.shape.columns;
  std::vector<Matrix> parts(threads_for(problem.threads, kWorkForLoading * columns * rank));
  run_team(static_cast<int>(parts.size()), [&](const Team& team) {
    body(team.share(columns), parts[team.rank] = Matrix(rows, rank));
  });
  for (std::size_t i = 1; i < parts.size(); ++i) add(parts[0], parts[i]);
  return parts[0];
}

// Less the divergence of the posteriors from their priors, for the components from `first` on.
double prior_bound(const GammaPriors& priors, const Matrix& sums, Index items, Index first) {
  double bound = 0.0;
  for (Index k = first; k < priors.shape.size(); ++k) {
    bound += sums(gamma_sum::entropy, k) +
             expected_log_prior(priors.shape[k], priors.mean[k], static_cast<double>(items),
                                sums(gamma_sum::ratio, k), sums(gamma_sum::log_ratio, k));
  }
  return bound;
}

// The shape that maximises the bound solves log a - digamma(a) = gap. This is Minka's closed form
// ("Estimating a Gamma distribution", 2002), which is within 1.5% of it.
double best_shape(const Matrix& sums, Index k, Index items) {
  const double gap = std::max(
      std::log(sums(gamma_sum::ratio, k) / items) - sums(gamma_sum::log_ratio, k) / items, 1e-6);
  return (3 - gap + std::sqrt(square(gap - 3) + 24 * gap)) / (12 * gap);
}

// A prior adds its shape to the counts of every item, and the items that have the component pay for
// them all. So a component that few items have gets a smaller shape. A Gamma law of shape a half
// has peaks in a tenth of the items, and keeps that shape.
double affordable_shape(double share_of_items) {
  constexpr double kSmallest = 0.002;
  return std::clamp(square(10 * share_of_items), kSmallest, kMostShape);
}

// Learns every mean, and the shapes. Those of posteriors are at least `least` if they can afford
// it. `after` holds the power sums of the new ratios.
GammaPriors learned(const CountProblem& problem, const CountState& state, const GammaPriors& priors,
                    const Matrix& before, const Matrix& after, Index items, double least) {
  GammaPriors next{priors.shape.clone(), priors.mean.clone(), priors.most_shape.clone()};
  for (Index k = 0; k < next.mean.size(); ++k) {
    next.mean[k] = std::max(after(0, k) / items, kLeastPriorMean);
    const bool known = k < problem.n_known();
    if (!std::isnormal(after(2, k)) || !std::isfinite(peaks_of(after, k))) continue;
    if (state.columns.form != Covariance::none) {
      const double best = std::max(best_shape(before, k, items), known ? kLeastShape : least);
      next.shape[k] = std::min(best, next.most_shape[k]);
    } else if (!state.variational && !known) {
      // A small shape lets point estimates fit noise, so theirs goes by the span, which that noise
      // widens. Posteriors go by the peaks.
      next.shape[k] = kStartShape * affordable_shape(span_of(after, k) / items);
      next.most_shape[k] = affordable_shape(peaks_of(after, k) / items);
    }
  }
  return next;
}

SweepCounts sweep_from(const CountProblem& problem, const CountState& state,
                       Matrix* column_sums = nullptr) {
  return {fit_of(problem, state, column_sums),
          {state.rows, state.row_map},
          problem.single_precision,
          state.variational};
}

double effects_bound(const Matrix& effects) {
  double bound = 0.0;
  for (Index c = 0; c < effects.size(); ++c)
    bound += kLevelShape * (effects[c] - std::expm1(effects[c]));
  return bound;
}

// Each factor is multiplied by its counts over their means. The loadings answer the same residuals
// in the same sweep, and so does each other covariate, so they share the step between them. A
// factor that is common to a column belongs in the loadings, and one common to a level in the
// scores.
Matrix updated_effects(const CountProblem& problem, const Matrix& effects, const CountSums& found) {
  if (effects.empty()) return effects;
  const Matrix& rows_of_level = problem.data.covariates.first;
  const double covariates = sum(rows_of_level) / problem.data.shape.rows;
  Matrix factors(effects.rows(), effects.columns());
  for (Index c = 0; c < effects.size(); ++c) {
    const double factor = std::exp(effects[c]);
    const double ratio =
        (found.level_counts[c] + kLevelShape) / (found.level_means[c] + kLevelShape * factor);
    factors[c] = factor * std::pow(ratio, 1 / (covariates + 1));
  }
  factors = scaled_rows(factors, inverses(product_transposed(problem.model.shares, factors)));
  const Matrix common = scaled(product(rows_of_level, factors), 1 / sum(rows_of_level));
  for (Index c = 0; c < effects.size(); ++c)
    factors[c] = std::log(factors[c] / common[c % effects.columns()]);
  return factors;
}

// Sets the columns of `next`, and returns the power sums of their means over their shares.
Matrix update_columns(const CountProblem& problem, const CountState& state, const CountSums& found,
                      double momentum, CountState& next) {
  const Index columns = problem.data.shape.columns, rank = state.rank(), known = problem.n_known();
  const GammaPriors& priors = state.column_priors;
  next.plain = Matrix::uninitialized(columns, rank);
  next.columns = {Matrix::uninitialized(columns, rank), {}, Covariance::none};
  if (state.variational)
    next.columns = {next.columns.mean, Matrix(columns, rank), Covariance::diagonal};
  return sum_over_columns(problem, 3, rank, [&](Range own, Matrix& ratios) {
    for (Index j = own.begin; j < own.end; ++j) {
      double *mean = next.columns.mean.row(j), *plain = next.plain.row(j);
      const double* last = momentum > 0 ? state.plain.row(j) : plain;
      const double inverse_share = 1 / problem.model.shares[j];
      for (Index k = 0; k < known; ++k) mean[k] = plain[k] = problem.known(j, k);
      for (Index k = known; k < rank; ++k) {
        const double inverse_size =
            inverse_share * tail_factor(state, k, state.columns.mean(j, k) * inverse_share);
        const double prior_rate = priors.shape[k] * inverse_size / priors.mean[k];
        const double scale = 1 / (prior_rate + found.column_exposure(j, k));
        plain[k] = (priors.shape[k] + found.column_counts(j, k)) * scale;
        mean[k] = with_momentum(plain[k], last[k], momentum);
        if (state.variational) next.columns.covariance(j, k) = mean[k] * scale;
        ratios(0, k) += mean[k] * inverse_size;
        ratios(1, k) += square(mean[k] * inverse_size);
        ratios(2, k) += square(square(mean[k] * inverse_size));
      }
    }
  });
}

}  // namespace

CountColumnsFit fit_of(const CountProblem& problem, const CountState& state, Matrix* column_sums) {
  const Factor& columns = state.columns;
  const Index rank = state.rank(), known = problem.n_known(), learned = rank - known;
  CountModel model = problem.model;
  model.dispersion = state.weights.typical;
  model.dispersions = model.weight_dispersions = state.weights.columns;
  model.cellwise = state.weights.cellwise;
  model.prior_shape = state.row_priors.shape;
  model.prior_mean = state.row_priors.mean;
  model.geometric = Matrix::uninitialized(columns.mean.rows(), rank);
  const Matrix sums = sum_over_columns(problem, gamma_sum::size, rank, [&](Range own, Matrix& to) {
    std::vector<double> logarithm(learned), entropy(learned);
    for (Index j = own.begin; j < own.end; ++j) {
      const double *mean = columns.mean.row(j), share = model.shares[j],
                   log_share = std::log(share);
      double* geometric = model.geometric.row(j);
      for (Index k = 0; k < known; ++k) geometric[k] = std::max(mean[k], kLeastLoading);
      gamma_terms(mean + known,
                  columns.form == Covariance::none ? nullptr : columns.covariance.row(j) + known,
                  learned, geometric + known, logarithm.data(), entropy.data());
      for (Index k = known; k < rank; ++k) {
        const double tail = tail_factor(state, k, mean[k] / share),
                     log_tail = tail < 1 ? std::log(tail) : 0.0;
        to(gamma_sum::ratio, k) += tail * mean[k] / share;
        to(gamma_sum::log_ratio, k) += logarithm[k - known] - log_share + log_tail;
        to(gamma_sum::entropy, k) += entropy[k - known] + log_tail;  // with the tail's price
      }
    }
  });
  if (column_sums) *column_sums = sums;
  return {columns.mean, state.effects, model};
}

Swept swept(const CountProblem& problem, const CountState& state) {
  const Shape& shape = problem.data.shape;
  Matrix column_sums;
  SweepCounts request = sweep_from(problem, state, &column_sums);
  request.momentum = momentum_after(state.streak);
  const Answer<CountSums> found = problem.executor->run(request);

  Swept result{state.saturated - found.loss + effects_bound(state.effects) +
                   prior_bound(state.row_priors, found.before, shape.rows, 0) +
                   prior_bound(state.column_priors, column_sums, shape.columns, problem.n_known()),
               state};
  CountState& next = result.next;
  next.rows = found.rows;
  next.row_map = {};
  const Matrix ratios = update_columns(problem, state, found, request.momentum, next);
  next.effects = updated_effects(problem, state.effects, found);
  next.row_priors = learned(problem, state, state.row_priors, found.before, found.after, shape.rows,
                            kLeastScoreShape);
  next.column_priors =
      learned(problem, state, state.column_priors, column_sums, ratios, shape.columns, kLeastShape);
  // Any component has markers, which are peaks among its loadings.
  next.column_priors.most_shape = state.column_priors.most_shape;
  return result;
}

void screen(const CountProblem& problem, CountState& state, const Dispersions& noise,
            const Matrix& variances) {
  ScreenCounts request{{fit_of(problem, state), {state.rows}, variances}, kWildCountLimit};
  request.model.dispersions = without_misfit(problem, noise, kInfinity).columns;
  const Answer<ScreenSums> found = problem.executor->run(request);
  state.rows = found.rows;
  state.n_wild = sum(found.n_left_out);
}

Matrix counts_of(const CountState& state, const Matrix& score_totals) {
  Matrix counts = product(Matrix(1, state.columns.mean.rows(), 1.0), state.columns.mean);
  for (Index k = 0; k < counts.size(); ++k) counts[k] *= score_totals[k];
  return counts;
}

Matrix effect_deviations(const CountProblem& problem, const CountState& state) {
  if (state.effects.empty()) return state.effects;
  Matrix deviations = problem.executor->run(sweep_from(problem, state)).level_counts.clone();
  for (Index c = 0; c < deviations.size(); ++c)
    deviations[c] = 1 / std::sqrt(kLevelShape + deviations[c]);
  return deviations;
}

Inspection inspect(const CountProblem& problem, CountState state, const Dispersions& weights,
                   bool for_result) {
  state.columns = means_of(state.columns);
  state.weights = weights;
  // A tiny shape would count every score that is not zero as a whole parameter.
  if (!state.variational)
    state.row_priors.shape = state.column_priors.shape = Matrix(1, state.rank(), kStartShape);
  // A component costs at least a third of a nat for each row and column, so it takes more than five
  // wild counts to pay for one.
  const double most_loss = std::max(problem.lines() / 16, 10.0);
  const Answer<CountSums> found =
      problem.executor->run(InspectCounts{sweep_from(problem, state), most_loss, for_result});

  const Matrix &mean = state.columns.mean, &shares = problem.model.shares;
  Inspection result{
      found.loss,         found.parameters,
      found.score_totals, found.gram,
      found.rows,         {mean, Matrix(mean.rows(), mean.columns()), Covariance::diagonal}};
  // The share of a column that is wholly missing is unknown, and moves all its loadings together.
  const double unknown = state.rank() * std::max(shares.size() * dot(shares, shares) - 1, 0.0);
  for (Index j = 0; j < mean.rows(); ++j) {
    for (Index k = problem.n_known(); k < state.rank(); ++k) {
      const double information = found.column_counts(j, k);
      const double inverse = 1 / (state.column_priors.shape[k] + information);
      result.columns.covariance(j, k) =
          square(mean(j, k)) * (inverse + (problem.data.n_observed[j] > 0 ? 0.0 : unknown));
      result.parameters += information * inverse;
    }
  }
  return result;
}

}  // namespace bayesmf::detail
