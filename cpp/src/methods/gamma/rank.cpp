#include "methods/gamma/rank.hpp"

#include <algorithm>
#include <cmath>

#include "factors/gamma_posterior.hpp"
#include "methods/gamma/dispersion.hpp"
#include "methods/gamma/method.hpp"
#include "support/linalg.hpp"
#include "support/nonnegative_solver.hpp"

namespace bayesmf::detail {
namespace {

Index learned_in(const CountProblem& problem, const CountState& state) {
  return state.rank() - problem.n_known();
}

bool must_widen(const CountProblem& problem, const CountState& state) {
  constexpr Index kSpare = 2;  // one may be spare by the luck of the start
  const bool misfits = state.assessment->dispersions.typical > 2;
  return (misfits || learned_in(problem, state) + kSpare > state.width) &&
         state.width < problem.most_width;
}

// Point estimates with these loadings, still to be fitted. The scores are left to the caller.
CountState with_columns(const CountProblem& problem, CountState state, const Matrix& means) {
  state.columns = {means, {}, Covariance::none};
  state.row_priors.shape = state.column_priors.shape = Matrix(1, means.columns(), kStartShape);
  state.column_priors.mean =
      scaled(product(inverses(problem.model.shares), means), 1.0 / means.rows());
  state.bounds.clear();
  state.assessment.reset();
  state.streak = state.rounds = 0;
  return state;
}

// One vector as a non-negative sum of the others from `first` on.
struct Projection {
  Projection(const Matrix& gram, Index k, Index first) {
    std::vector<Index> others = all_of(gram.rows());
    others.erase(others.begin() + k);
    others.erase(others.begin(), others.begin() + first);
    const Matrix chosen = selection(gram.rows(), others),
                 rhs = product(gram.slice(k, k + 1), chosen);
    Matrix among = congruence(chosen, gram);
    for (Index l = 0; l < among.rows(); ++l)
      among(l, l) *= 1 + 1e-9;  // spare ones can be identical
    const Matrix found = nonnegative_least_squares(pack_symmetric(among), rhs);
    weights = product_transposed(found, chosen);
    distance = std::max(gram(k, k) - dot(found, rhs), 0.0);
  }

  Matrix weights;   // 1 x components
  double distance;  // squared
};

// Takes learned components out of a state, one after another. A component can go if its loadings
// are nearly a sum of the others', or if its scores are; those others then take over its counts.
// Distances are on the scale of chi-square, as if a cell's variance were its row's times its
// column's.
class Pruner {
 public:
  Pruner(const CountProblem& problem, const CountState& state)
      : problem_(problem),
        state_(state),
        row_gram_(state.assessment->row_gram),
        of_rows_(identity(state.rank())),
        of_columns_(of_rows_) {
    Matrix weights = problem.model.shares.clone();
    for (Index j = 0; j < weights.size(); ++j) {
      const double d = state.weights.columns[j];
      weights[j] = 1 / (weights[j] * (1 + d * weights[j] * problem.model.mean_depth));
    }
    const Matrix& means = state.columns.mean;
    column_gram_ = inner_products(scaled_rows(means, weights), means, problem.threads);
  }

  // The component whose removal should lose the least after a refit, and that loss in nats.
  std::pair<Index, double> cheapest() const {
    std::pair<Index, double> best{0, kInfinity};
    for (Index k = problem_.n_known(); k < row_gram_.rows(); ++k) {
      const double loss = loadings(k).distance * scores(k).distance / 2;
      if (loss < best.second) best = {k, loss};
    }
    return best;
  }

  void drop(Index k) {
    std::vector<Index> kept = all_of(row_gram_.rows());
    kept.erase(kept.begin() + k);
    const Projection of_loadings = loadings(k), of_scores = scores(k);
    const bool by_loadings =
        of_loadings.distance * row_gram_(k, k) <= of_scores.distance * column_gram_(k, k);
    const Matrix plain = selection(row_gram_.rows(), kept);
    Matrix merged = plain.clone();
    for (Index l = 0; l < merged.columns(); ++l)
      merged(k, l) = (by_loadings ? of_loadings : of_scores).weights[kept[l]];
    const Matrix &rows = by_loadings ? merged : plain, &columns = by_loadings ? plain : merged;
    row_gram_ = congruence(rows, row_gram_), of_rows_ = product(of_rows_, rows);
    column_gram_ = congruence(columns, column_gram_), of_columns_ = product(of_columns_, columns);
  }

  CountState result() const {
    CountState next =
        with_columns(problem_, state_, product(state_.columns.mean, of_columns_, problem_.threads));
    next.row_map = of_rows_;
    next.row_priors.mean = product(state_.row_priors.mean, of_rows_);
    return next;
  }

 private:
  Projection loadings(Index k) const { return {column_gram_, k, 0}; }
  Projection scores(Index k) const { return {row_gram_, k, problem_.n_known()}; }

  const CountProblem& problem_;
  const CountState& state_;
  Matrix row_gram_, column_gram_;
  Matrix of_rows_, of_columns_;  // the maps from the state's factors to the present ones
};

// The learned component with the fewest counts, but for one.
Index smallest_besides(const CountProblem& problem, const CountState& state, Index other) {
  Matrix counts = counts_of(state, state.assessment->score_totals);
  counts[other] = kInfinity;
  return std::min_element(counts.data() + problem.n_known(), counts.row(1)) - counts.data();
}

// What a component with so many effective parameters must gain. By Akaike's criterion that is a nat
// for each. The best component of pure noise gains about as much, give or take half the root of it.
// It gains up to a third more where the prior holds most of it, as it has then chosen its rows and
// columns among many. The floor and the surcharge cover that.
double price_of(const CountProblem& problem, double parameters) {
  constexpr double kLeastShare = 0.25, kSurcharge = 0.45;
  const double lines = problem.lines(), cost = std::max(parameters, kLeastShare * lines);
  return cost * (1 + kSurcharge * std::max(1 - cost / lines, 0.0)) + std::sqrt(cost);
}

}  // namespace

CountState random_start(const CountProblem& problem, Index width, std::uint32_t seed,
                        const CountState& before) {
  const Index known = problem.n_known(), rank = known + width, columns = problem.known.rows();
  Matrix means(columns, rank);
  for (Index j = 0; j < columns; ++j) {
    Random random(seed + (static_cast<std::uint64_t>(width) << 32), j);
    std::copy_n(problem.known.row(j), known, means.row(j));
    // The column's share times Gamma(3) noise of mean 1.
    for (Index k = known; k < rank; ++k) {
      double product = 1.0;
      for (int draw = 0; draw < 3; ++draw) product *= 1 - random.uniform();
      means(j, k) = problem.model.shares[j] * (1e-3 - std::log(product) / 3);
    }
  }
  CountState state = with_columns(problem, {}, means);
  state.width = width;
  state.effects = Matrix(problem.data.covariates.first.size(), columns);
  state.row_priors.mean = Matrix(1, rank, 1.0 / std::max<Index>(rank, 1));
  state.weights = first_weights(problem);
  state.rows = before.rows, state.n_wild = before.n_wild, state.restarts = before.restarts;
  if (state.rows) state.row_map = Matrix(before.rank(), rank, 1.0 / rank);
  return swept(problem, state).next;
}

CountState without_surplus(const CountProblem& problem, const CountState& state) {
  if (learned_in(problem, state) <= problem.most_learned) return state;
  const CountState settled = state.assessment ? state : assessed(problem, state);
  Pruner pruner(problem, settled);
  for (Index k = learned_in(problem, state); k > problem.most_learned; --k)
    pruner.drop(pruner.cheapest().first);
  return pruner.result();
}

std::optional<CountState> RestartWithoutWildCounts::propose(const CountProblem& problem,
                                                            const CountState& state,
                                                            const Occasion& now) {
  // A vector x spans (sum x)^2 / sum x^2 entries, and for its squares that counts its peaks. A
  // component is lone if each factor has one or two, and those hold a good part of its scores.
  constexpr double kFewestPeaks = 2.5, kMostRows = 50;
  constexpr Index kMostRestarts = 5;
  if (!problem.screens || state.variational || state.restarts == kMostRestarts ||
      problem.data.observed < 3 * problem.lines())
    return std::nullopt;
  const Matrix &totals = state.assessment->score_totals, &shares = problem.model.shares;
  Matrix components = transposed(state.columns.mean);
  bool found = false;
  for (Index k = problem.n_known(); k < state.rank(); ++k) {
    Matrix own = components.slice(k, k + 1);
    const double total = sum(own);
    Matrix squares = own.clone();
    for (Index j = 0; j < own.size(); ++j) squares[j] *= own[j];
    const double column_peaks = square(sum(squares)) / dot(squares, squares),
                 row_peaks = square(totals(1, k)) / totals(2, k),
                 rows = square(totals(0, k)) / totals(1, k);
    const bool lone = std::max(row_peaks, column_peaks) < kFewestPeaks && rows < kMostRows;
    // A lone one is emptied. It may hold its column's ordinary counts, so the others get some of
    // each.
    for (Index j = 0; j < shares.size(); ++j)
      own[j] = lone ? shares[j] / totals(0, k) : own[j] + total * shares[j] / 2;
    found |= lone;
  }
  if (!found) return std::nullopt;
  CountState blunted = state;
  blunted.columns.mean = transposed(components);
  // This fit is rough, so each mean is taken to be uncertain by a half.
  Matrix variances = scaled(blunted.columns.mean, 0.5);
  for (Index c = 0; c < variances.size(); ++c) variances[c] *= variances[c];
  screen(problem, blunted, without_misfit(problem, state.assessment->dispersions, 0.0), variances);
  if (blunted.n_wild == 0) return std::nullopt;
  ++blunted.restarts;
  return random_start(problem, state.width, now.seed, blunted);
}

std::optional<CountState> DropComponents::propose(const CountProblem& problem,
                                                  const CountState& state, const Occasion&) {
  const Index learned = learned_in(problem, state), spare = std::min(learned, state.rank() - 1);
  if (learned > problem.most_learned) return without_surplus(problem, state);
  if (const Index now = state.width + problem.most_width * state.restarts; search != now)
    search = now, most = learned, refusals = 0;
  // A single component gets two tries, since the estimated losses are rough.
  const Index tries = learned > 1 && !must_widen(problem, state) ? 2 : 1;
  if (state.variational || problem.options.n_components || spare <= 0 || refusals >= tries)
    return std::nullopt;

  Pruner pruner(problem, state);
  const auto [first, loss] = pruner.cheapest();
  // A clear loss needs no trial, in which its misfit could pass for dispersion. On single cells and
  // planted counts, components that could go were estimated at under 2 nats for each line.
  // A component of wild counts has a large estimate too, so where there are some it gets its trial.
  const double clear = must_widen(problem, state) ? 2 : state.restarts == 0 ? 15 : kInfinity;
  if (loss > clear * problem.lines()) return std::nullopt;
  pruner.drop(refusals > 0 ? smallest_besides(problem, state, first) : first);
  for (Index dropped = 1; dropped < std::min({most, spare, learned / 2}); ++dropped) {
    const auto [next, next_loss] = pruner.cheapest();
    if (next_loss > problem.lines()) break;
    pruner.drop(next);
  }
  return pruner.result();
}

// A component that fits noise makes the dispersion look smaller, and so its own gain larger. Both
// fits are therefore judged by the dispersions that are left without it. Several components at once
// could leave so much misfit that those would excuse it, so they are judged by the larger fit's.
Verdict DropComponents::judge(const GammaMethod& method, const Evaluated<CountState>& now,
                              const Evaluated<CountState>& best, double) {
  const CountProblem& problem = method.problem;
  const Index dropped = best.state.rank() - now.state.rank();
  // A typical dispersion above 2 is misfit, and so may any be while the search is too narrow.
  const double typical = best.state.assessment->dispersions.typical,
               trusted = must_widen(problem, best.state) || typical > 2 ? 0.0 : typical;
  const Dispersions noise =
      without_misfit(problem, (dropped == 1 ? now : best).state.assessment->dispersions, trusted);
  const Inspection with = inspect(problem, best.state, noise),
                   without = inspect(problem, now.state, noise);
  // Only one of them gets a margin, or the margins of many spare ones could hide one that is
  // needed.
  const double each = std::max(with.parameters - without.parameters, 0.0) / dropped;
  // A slight dispersion of large counts is more often many weak components than noise, and Poisson
  // factors will not allow for it. A doubtful component is then kept, which on tumours raises the
  // cosine to known signatures from 0.82 to 0.87.
  const bool slight = sum(best.state.weights.columns) == 0 && noise.typical < 0.02 &&
                      noise.typical * dot(problem.model.shares, problem.model.levels) > 1 &&
                      noise.typical > 1e-4;
  const double price = price_of(problem, each) * (slight ? 0.75 : 1.0);
  if (without.loss - with.loss <= price + (dropped - 1) * each) {
    refusals = 0;
    return Verdict::keep;
  }
  refusals += dropped == 1;
  most = std::max<Index>(dropped / 2, 1);
  return Verdict::reject;
}

std::optional<CountState> Widen::propose(const CountProblem& problem, const CountState& state,
                                         const Occasion& now) {
  if (state.variational || problem.options.n_components || !must_widen(problem, state))
    return std::nullopt;
  // Counts that look wild now may be those of a component that is still lacking.
  return random_start(problem, std::min(2 * state.width, problem.most_width), now.seed,
                      state.restarts > 0 ? state : CountState());
}

}  // namespace bayesmf::detail
