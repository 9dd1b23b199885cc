// Skewed noise leaks its mean into a constant factor, and steps alone never give it back. By
// convention the noise peaks at zero, so try the constant there.
#include <algorithm>
#include <cmath>

#include "fit/moves/move.hpp"
#include "model/priors/prior.hpp"
#include "model/rotation.hpp"
#include "noise/density.hpp"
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
std::pair<Matrix, double> nearest_to_ones(const Problem& problem, const State& state, Side side) {
  const Matrix first = transposed(top_left(state.sums(side).first, 1, state.rank));
  const Matrix combination =
      solve_positive(top_left(state.sums(side).means, state.rank, state.rank), first);
  return {combination, dot(combination, first) / static_cast<double>(problem.items(side))};
}

// One that is near enough to a constant, and small enough, to be the noise's mean.
std::optional<Constant> leaked_constant(const Problem& problem, const State& state) {
  if (state.rank == 0 || problem.fixed() > 0 || symmetry_of(problem, state) != Symmetry::rotation)
    return std::nullopt;
  const auto [a, row_share] = nearest_to_ones(problem, state, Side::rows);
  const auto [b, column_share] = nearest_to_ones(problem, state, Side::columns);
  if (!(std::min(row_share, column_share) > 0.4) || dot(a, b) == 0) return std::nullopt;
  // With U a = 1 and V b = 1, U V' - c 1 1' = U (I - c a b') V', which loses a rank at c = 1 / a'b.
  Constant constant{row_share * column_share / dot(a, b), identity(state.rank)};
  if (square(constant.value) > kLargestLeak * bulk_variance(state.noise)) return std::nullopt;
  add(constant.removal, product_transposed(a, b), -1 / dot(a, b));
  return constant;
}

}  // namespace

std::optional<State> move_constant_into_noise(const Occasion& now, MoveHistory& history) {
  const Problem& problem = now.problem;
  State state = now.state;
  const auto& components = state.noise.components;
  const auto can_hold = [](const Component& c) { return c.learns_asymmetry || c.asymmetry != 0.5; };
  if (history.proposals > 0 || std::none_of(components.begin(), components.end(), can_hold))
    return std::nullopt;
  const auto constant = leaked_constant(problem, state);
  if (!constant) return std::nullopt;

  remap(problem, state, constant->removal, identity(state.rank));
  rotate(problem, state);
  keep_first_factors(problem, state, state.rank - 1);
  Matrix statistics(static_cast<Index>(components.size()), statistic::size);
  for (Index k = 0; k < statistics.rows(); ++k) {
    const SufficientStatistics& t = components[k].sums;
    double* moved = statistics.row(k);
    moved[statistic::count] = t.count;
    moved[statistic::mean] = t.mean + t.count * constant->value;
    moved[statistic::square] = t.square + constant->value * (t.mean + moved[statistic::mean]);
    moved[statistic::root] = 0.9 * std::sqrt(t.count * moved[statistic::square]);
  }
  state.noise = updated(state.noise, statistics, problem.noise_prior);
  state.noise_only_steps = 2;  // or the factors would take the constant back
  return state;
}

// The fit's own errors blur a sharp edge of the noise, as exponential noise has, and the ELBO pays
// a little for a constant that lifts the fit clear of the blur.
double unearned_bound(const Problem& problem, const State& state) {
  constexpr double kSharpEdge = 0.35;  // the distance of tau from 0.5
  constexpr double kMostGain = 0.02;   // nats for each cell
  const Component& largest = largest_component(state.noise);
  const bool sharp = largest.learns_asymmetry && std::abs(largest.asymmetry - 0.5) > kSharpEdge;
  return sharp && leaked_constant(problem, state) ? kMostGain * problem.data.observed : 0.0;
}

}  // namespace bayesmf::detail
