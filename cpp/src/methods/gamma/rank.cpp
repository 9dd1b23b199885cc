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

// Point estimates with these loadings, still to be fitted.
CountState with_columns(const CountProblem& problem, CountState state, const Matrix& means) {
  state.columns = {means, {}, Covariance::none};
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
        of_columns_(of_rows_),
        origins_(all_of(state.rank())) {
    Matrix weights = problem.model.shares.clone();
    for (Index j = 0; j < weights.size(); ++j) {
      const double d = state.weights.columns[j];
      weights[j] = 1 / (weights[j] * (1 + d * weights[j] * problem.model.mean_depth));
    }
    const Matrix& means = state.columns.mean;
    column_gram_ = inner_products(scaled_rows(means, weights), means, problem.threads);
  }

  // What the removal of a component should lose after a refit, in nats.
  double loss(Index k) const { return loadings(k).distance * scores(k).distance / 2; }

  // The component that should lose the least, and that loss.
  std::pair<Index, double> cheapest() const {
    std::pair<Index, double> best{0, kInfinity};
    for (Index k = problem_.n_known(); k < row_gram_.rows(); ++k) {
      if (const double found = loss(k); found < best.second) best = {k, found};
    }
    return best;
  }

  void drop(Index k) {
    std::vector<Index> kept = all_of(row_gram_.rows());
    kept.erase(kept.begin() + k);
    origins_.erase(origins_.begin() + k);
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
    return rearranged(problem_, state_, product(state_.columns.mean, of_columns_, problem_.threads),
                      of_rows_, origins_);
  }

 private:
  Projection loadings(Index k) const { return {column_gram_, k, 0}; }
  Projection scores(Index k) const { return {row_gram_, k, problem_.n_known()}; }

  const CountProblem& problem_;
  const CountState& state_;
  Matrix row_gram_, column_gram_;
  Matrix of_rows_, of_columns_;  // the maps from the state's factors to the present ones
  std::vector<Index> origins_;   // the present components' places in the state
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

bool must_widen(const CountProblem& problem, const CountState& state) {
  constexpr Index kSpare = 2;  // one may be spare by the luck of the start
  const bool misfits = state.assessment->dispersions.typical > 2;
  return (misfits || learned_in(problem, state) + kSpare > state.width) &&
         state.width < problem.most_width;
}

double estimated_loss(const CountProblem& problem, const CountState& state, Index k) {
  return Pruner(problem, state).loss(k);
}

// A component that fits noise makes the dispersion look smaller, and so its own gain larger. Both
// fits are therefore judged by the dispersions that are left without it. Several components at once
// could leave so much misfit that those would excuse it, so they are judged by the larger fit's.
bool are_spare(const CountProblem& problem, const CountState& larger, const CountState& smaller,
               Index ignored_column) {
  const Index dropped = larger.rank() - smaller.rank();
  // A typical dispersion above 2 is misfit, and so may any be while the search is too narrow.
  const double typical = larger.assessment->dispersions.typical,
               trusted = must_widen(problem, larger) || typical > 2 ? 0.0 : typical;
  Dispersions noise =
      without_misfit(problem, (dropped == 1 ? smaller : larger).assessment->dispersions, trusted);
  constexpr double kAnyNoise = 1e3;
  if (ignored_column >= 0) noise = with_noisy_column(problem, noise, ignored_column, kAnyNoise);
  const Inspection with = inspect(problem, larger, noise),
                   without = inspect(problem, smaller, noise);
  // Only one of them gets a margin, or the margins of many spare ones could hide one that is
  // needed.
  const double each = std::max(with.parameters - without.parameters, 0.0) / dropped;
  // A slight dispersion of large counts is more often many weak components than noise, and Poisson
  // factors will not allow for it. A doubtful component is then kept, which on tumours raises the
  // cosine to known signatures from 0.82 to 0.87.
  const bool slight = larger.weights.typical == 0 && noise.typical < 0.02 &&
                      noise.typical * dot(problem.model.shares, problem.model.levels) > 1 &&
                      noise.typical > 1e-4;
  const double price = price_of(problem, each) * (slight ? 0.75 : 1.0);
  return without.loss - with.loss <= price + (dropped - 1) * each;
}

CountState rearranged(const CountProblem& problem, const CountState& state, const Matrix& means,
                      const Matrix& of_rows, const std::vector<Index>& origins) {
  // Scale drifts between the two factors, so learned loadings are brought back to a sum of 1.
  const Matrix totals = product(Matrix(1, means.rows(), 1.0), means);
  Matrix up = identity(means.columns()), down = identity(means.columns());
  for (Index k = problem.n_known(); k < means.columns(); ++k)
    up(k, k) = totals[k], down(k, k) = 1 / totals[k];
  CountState next = with_columns(problem, state, product(means, down, problem.threads));
  next.row_map = product(of_rows, up);
  next.row_priors.mean = product(state.row_priors.mean, next.row_map);
  const Matrix chosen = selection(state.rank(), origins);
  for (GammaPriors* priors : {&next.row_priors, &next.column_priors}) {
    priors->shape = product(priors->shape, chosen);
    priors->most_shape = product(priors->most_shape, chosen);
  }
  return next;
}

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
  state.row_priors.shape = state.column_priors.shape = Matrix(1, rank, kStartShape);
  state.row_priors.most_shape = state.column_priors.most_shape = Matrix(1, rank, 1.0);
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

std::optional<CountState> DropComponents::propose(const CountProblem& problem,
                                                  const CountState& state, const Occasion&) {
  const Index learned = learned_in(problem, state), spare = std::min(learned, state.rank() - 1);
  if (learned > problem.most_learned) return without_surplus(problem, state);
  if (const Index now = search_of(problem, state); search != now)
    search = now, most = learned, refusals = 0;
  if (state.variational || problem.options.n_components || spare <= 0) return std::nullopt;
  // A single component gets two tries, since the estimated losses are rough.
  if (refusals >= (learned > 1 && !must_widen(problem, state) ? 2 : 1)) return std::nullopt;

  Pruner pruner(problem, state);
  const auto [first, loss] = pruner.cheapest();
  // A clear loss needs no trial, in which its misfit could pass for dispersion. On single cells and
  // planted counts, components that could go were estimated at under 2 nats for each line.
  if (loss > (must_widen(problem, state) ? 2 : 15) * problem.lines()) return std::nullopt;
  pruner.drop(refusals > 0 ? smallest_besides(problem, state, first) : first);
  for (Index dropped = 1; dropped < std::min({most, spare, learned / 2}); ++dropped) {
    const auto [next, next_loss] = pruner.cheapest();
    if (next_loss > problem.lines()) break;
    pruner.drop(next);
  }
  return pruner.result();
}

Verdict DropComponents::judge(const GammaMethod& method, const Evaluated<CountState>& now,
                              const Evaluated<CountState>& best, double) {
  if (are_spare(method.problem, best.state, now.state)) {
    refusals = 0;
    return Verdict::keep;
  }
  const Index dropped = best.state.rank() - now.state.rank();
  refusals += dropped == 1;
  most = std::max<Index>(dropped / 2, 1);
  return Verdict::reject;
}

std::optional<CountState> SplitComponent::propose(const CountProblem& problem,
                                                  const CountState& state, const Occasion& now) {
  if (state.variational || problem.most_learned == 0 || proposals == problem.most_width)
    return std::nullopt;
  const Dispersions& noise = state.assessment->dispersions;
  const Matrix& means = state.columns.mean;
  Index worst = -1;
  double largest = 0.5;  // of the mean of log(1 + d); two groups in one component give over 1
  for (Index k = problem.n_known(); k < state.rank(); ++k) {
    double misfit = 0.0, total = 0.0;
    for (Index j = 0; j < means.rows(); ++j) {
      total += means(j, k);
      misfit += means(j, k) * std::log1p(noise.columns[j]);
    }
    if (misfit > largest * total) worst = k, largest = misfit / total;
  }
  if (worst < 0 || (learned_in(problem, state) == problem.most_learned &&
                    Pruner(problem, state).cheapest().second > problem.lines()))
    return std::nullopt;
  std::vector<Index> origins = all_of(state.rank());
  origins.push_back(worst);
  const Matrix map = selection(state.rank(), origins);
  Matrix halves = product(means, map, problem.threads);
  for (Index j = 0; j < halves.rows(); ++j) {
    const double share = 0.1 + 0.8 * Random(now.seed + now.iteration, j).uniform();
    halves(j, worst) *= share, halves(j, state.rank()) *= 1 - share;
  }
  return rearranged(problem, state, halves, map, origins);
}

Verdict SplitComponent::judge(const GammaMethod& method, const Evaluated<CountState>& now,
                              const Evaluated<CountState>& best, double) {
  exhausted = are_spare(method.problem, now.state, best.state);
  return exhausted ? Verdict::reject : Verdict::keep;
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
