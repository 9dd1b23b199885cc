#include "methods/gaussian/method.hpp"

#include <algorithm>

#include "methods/gaussian/calibration.hpp"
#include "methods/gaussian/step.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// The gain of a step after which the fit has settled, if that is more than `tol` allows.
double negligible_gain(const Problem& problem, const State& state) {
  const double gain = problem.negligible_gain(state.rank);
  // Other factors go on changing their meaning long after their product has settled.
  if (gain == 0 || state.symmetry() != Symmetry::rotation) return 0.0;
  // In a large matrix the noise and the scales creep on. They have settled when their deviations
  // move by 5%. Without this, videos took twice as long for the same foreground.
  constexpr double kOfNoise = 0.003;  // nats for each cell
  if (state.row_prior->form.descends) return gain + kOfNoise * problem.data.observed;
  // Only a long matrix keeps a factor that is this uncertain. It may be mere noise, which fades in
  // steps that are too small to change a prediction.
  constexpr double kDoubtful = 0.25;
  for (Index k = 0; k < state.rank; ++k) {
    if (std::min(state.row_sums.certainty(k), state.column_sums.certainty(k)) < kDoubtful)
      return 0.0;
  }
  return gain;
}

}  // namespace

Iteration<State> GaussianMethod::step(const State& state) const {
  const Step step = take_step(problem, state);
  const bool cellwise = state.likelihood.cellwise();
  Iteration<State> iteration{{cellwise ? state : step.next, step.bound}, step.next, step.cautious};
  if (cellwise)
    iteration.evaluated.state.likelihood.variance_scale =
        variance_scale(problem, state, step.cells);
  double& rate = iteration.next.likelihood.annealing.rate;
  rate = std::min(rate, problem.cooling_rate(state.rank));
  iteration.next.likelihood.cool();
  iteration.steady = state.likelihood.annealing.variance == 0;
  // Under another weighting, the ELBO is rounded differently.
  iteration.comparable = step.next.likelihood.weighting == state.likelihood.weighting;
  iteration.negligible = negligible_gain(problem, step.next);
  iteration.finite =
      !std::isinf(step.bound) &&
      std::isfinite(sum(step.next.row_sums.means) + sum(step.next.column_sums.means) +
                    step.cells.log_evidence + step.next.likelihood.noise.divergence);
  return iteration;
}

double GaussianMethod::lead(const Evaluated<State>& one, const Evaluated<State>& other) const {
  // Cells that were left out, and that new factors predict from the rest of their rows, are
  // structure. The ELBO may not say so, as it charges every row for a factor that few rows have.
  constexpr double kSmallestGroup = 9;  // cells, for each new factor
  const Likelihood &now = one.state.likelihood, &before = other.state.likelihood;
  const double out = sum(before.screening.n_left_out), added = one.state.rank - other.state.rank;
  const double regained = out - sum(now.screening.n_left_out);
  if (regained > kSmallestGroup * std::max(added, 1.0) + 3 * std::sqrt(out) &&
      now.bulk_variance() < 1.1 * before.bulk_variance() && !std::isnan(one.bound))
    return kInfinity;
  return (one.bound - unearned_bound(problem, one.state)) -
         (other.bound - unearned_bound(problem, other.state));
}

Progress GaussianMethod::progress(const char* stage, Index iteration, const State& state,
                                  double bound) const {
  return {stage, iteration, state.rank,
          std::isfinite(bound) ? bound + problem.data.log_jacobian() : kNaN};
}

void converge(const Problem& problem, GaussianRun& run, Index most, const char* stage,
              Monitor& monitor) {
  const GaussianMethod method{problem};
  for (Loop loop(method, run); !loop.finished(most, monitor);) loop.advance(stage, monitor);
}

State converged(const Problem& problem, const State& start, Index most, std::uint32_t seed,
                Monitor& monitor) {
  GaussianRun run(start, seed);
  converge(problem, run, most, "start", monitor);
  return run.best.state;
}

}  // namespace bayesmf::detail
