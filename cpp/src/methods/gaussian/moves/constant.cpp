// Skewed noise leaks its mean into a constant factor, and steps alone never give it back. By
// convention the noise peaks at zero, so try the constant there.
#include <algorithm>
#include <cmath>

#include "likelihoods/density.hpp"
#include "methods/gaussian/moves/moves.hpp"
#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kLargestLeak = 6.0;  // the square of a noise's mean over its variance

// The matrix c 1 1', where it is a factor of its own.
struct Constant {
  double value = 0.0;
  Matrix removal;  // the rows' map that takes it out
};

// The combination of one side's factors that comes closest to all ones, and the share that it gets.
std::pair<Matrix, double> nearest_to_ones(const State& state, Side side) {
  const Matrix first = transposed(top_left(state.sums(side).first, 1, state.rank));
  const Matrix combination =
      solve_positive(top_left(state.sums(side).means, state.rank, state.rank), first);
  return {combination, dot(combination, first) / static_cast<double>(state.items(side))};
}

// One that is near enough to a constant, and small enough, to be the noise's mean.
std::optional<Constant> leaked_constant(const State& state) {
  if (state.rank == 0 || state.coordinates.n_fixed() > 0 || state.symmetry() != Symmetry::rotation)
    return std::nullopt;
  const auto [a, row_share] = nearest_to_ones(state, Side::rows);
  const auto [b, column_share] = nearest_to_ones(state, Side::columns);
  if (!(std::min(row_share, column_share) > 0.4) || dot(a, b) == 0) return std::nullopt;
  // With U a = 1 and V b = 1, U V' - c 1 1' = U (I - c a b') V', which loses a rank at c = 1 / a'b.
  Constant constant{row_share * column_share / dot(a, b), identity(state.rank)};
  if (square(constant.value) > kLargestLeak * state.likelihood.bulk_variance()) return std::nullopt;
  add(constant.removal, product_transposed(a, b), -1 / dot(a, b));
  return constant;
}

}  // namespace

std::optional<State> MoveConstantIntoNoise::propose(const Problem& problem, const State& old,
                                                    const Occasion&) {
  State state = old;
  const auto& components = state.likelihood.noise.components;
  // A second try is for a constant that has grown back, or an edge that was not yet sharp.
  const auto can_hold = [](const Component& c) { return c.learns_asymmetry || c.asymmetry != 0.5; };
  if (proposals > 1 || std::none_of(components.begin(), components.end(), can_hold))
    return std::nullopt;
  const auto constant = leaked_constant(state);
  if (!constant) return std::nullopt;

  remap(state, constant->removal, identity(state.rank), problem.threads);
  rotate(state, problem.threads);
  keep_first_factors(state, state.rank - 1, problem.threads);
  Matrix statistics(static_cast<Index>(components.size()), statistic::size);
  for (Index k = 0; k < statistics.rows(); ++k) {
    const SufficientStatistics& t = components[k].sums;
    double* moved = statistics.row(k);
    moved[statistic::count] = t.count;
    moved[statistic::mean] = t.mean + t.count * constant->value;
    moved[statistic::square] = t.square + constant->value * (t.mean + moved[statistic::mean]);
    moved[statistic::root] = 0.9 * std::sqrt(t.count * moved[statistic::square]);
  }
  state.likelihood.noise = updated(state.likelihood.noise, statistics, problem.likelihood.prior);
  // The noise adapts first, or the factors would take the constant back.
  for (int step = 0; step < 2; ++step) adapt_noise(problem, state);
  return state;
}

// The fit's own errors blur a sharp edge of the noise, as exponential noise has, and the ELBO pays
// a little for a constant that lifts the fit clear of the blur.
double unearned_bound(const Problem& problem, const State& state) {
  constexpr double kSharpEdge = 0.3;  // the distance of tau from 0.5
  constexpr double kMostGain = 0.05;  // nats for each cell
  const Component& largest = largest_component(state.likelihood.noise);
  const bool sharp = largest.learns_asymmetry && std::abs(largest.asymmetry - 0.5) > kSharpEdge;
  return sharp && leaked_constant(state) ? kMostGain * problem.data.observed : 0.0;
}

}  // namespace bayesmf::detail
