#include "fit/heat.hpp"

#include <algorithm>
#include <cmath>

#include "fit/rank.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kMostIterations = 60;
constexpr double kOutclassing = 3.0;
constexpr double kWild = 12.0;  // deviations
// In nats for each cell:
constexpr double kRoughTolerance = 3e-4;
constexpr double kClearLead = 0.02;         // that a loser is dropped for
constexpr double kWorthComplexity = 0.002;  // that a later entrant must gain

double bound_of(const Entrant& entrant) { return entrant.run.best_bounds.back(); }

// Noise with a sharp edge, such as exponential noise, is fitted best by the Laplace family. But its
// bound is loosest just there, so it must not lose to ALAMF on the bound alone.
bool has_the_edge(const Entrant& entrant, const Entrant& other, double least_skew) {
  return other.recipe.family == NoiseFamily::alamf &&
         learned_skew(entrant.run.state.noise) > least_skew;
}

// Skewed noise that peaks at zero leaves an offset between the fit and the cells. That is forgiven
// only where the data show it to be the noise's: the factors have no room for a constant, or they
// are the simplest entrant's but for the constant, or a sharp edge marks the noise's zero.
bool offset_is_noise(const Problem& sample, const Entrant& entrant, const Entrant& simplest) {
  const State &state = entrant.run.state, &other = simplest.run.state;
  const double distance = distance_from_constant(sample, state);
  if (distance > 0.5) return true;
  if (std::abs(state.rank - other.rank) > 1) return false;
  return (state.rank < other.rank && distance > 4 * distance_from_constant(sample, other)) ||
         learned_skew(state.noise) > kSharpEdge;
}

// Its bound may still leap while it is cooling, or while it lacks factors that it has not looked
// for.
bool cannot_catch(const Entrant& entrant, const Entrant& leader, double cells) {
  const Run& run = entrant.run;
  const bool may_grow = run.state.rank < leader.run.state.rank && run.probed_at == -kInfinity;
  return !run.trial && run.state.cooling == 0 && !may_grow && !has_the_edge(entrant, leader, 0.1) &&
         bound_of(entrant) + 10 * run.gain < bound_of(leader) - kClearLead * cells;
}

}  // namespace

Heat::Heat(const Problem& problem, double cells, const BatchOptions& options, Monitor& monitor)
    : tied_value_(problem.data.tied_value),
      seed_(options.seed),
      monitor_(monitor),
      holdout_(hold_out(problem, cells, seed_)),
      executor_(holdout_.training.view, problem.threads, monitor.callbacks().poll),
      sample_(problem) {
  sample_.executor = &executor_;
  sample_.data = profile_of(executor_, options.scale, seed_, problem.threads);
  sample_.noise_prior.least_variance = sample_.data.least_variance;
  sample_.most_rank =
      std::min({problem.most_rank, sample_.data.shape.rows, sample_.data.shape.columns});
  sample_.tol = std::max(problem.tol, kRoughTolerance);
  sample_.grid.reset();
  start_ = robust_start(sample_, seed_, 0);
  // Telling families apart takes less patience than a fit does, unless cells are few.
  if (problem.data.observed > cells)
    start_.state.cooling_rate = std::min(start_.state.cooling_rate, 0.6);
}

void Heat::run(const std::vector<NoiseRecipe>& recipes) {
  for (const NoiseRecipe& recipe : recipes) {
    const bool gaussian = recipe.family == NoiseFamily::gaussian;
    Run run = run_from(
        gaussian ? gaussian_start(sample_, seed_, 0) : with_noise(sample_, start_, recipe), seed_);
    run.rescues_left = 0;
    entrants_.push_back({recipe, run, true, {}, {}, false});
  }
  const auto running = [](const Entrant& entrant) { return entrant.running; };
  for (Index most = 3; std::any_of(entrants_.begin(), entrants_.end(), running);
       most += 1 + most / 3) {
    for (Entrant& entrant : entrants_) {
      if (entrant.running)
        converge(sample_, entrant.run, std::min(most, kMostIterations), "noise", monitor_);
    }
    if (monitor_.stopped()) return;
    const Entrant& leader = *std::max_element(
        entrants_.begin(), entrants_.end(),
        [](const Entrant& a, const Entrant& b) { return bound_of(a) < bound_of(b); });
    for (Entrant& entrant : entrants_) {
      // The first is the yardstick for held-out errors, so it runs to its end.
      const bool dropped =
          &entrant != &entrants_.front() && cannot_catch(entrant, leader, sample_.data.observed);
      entrant.running &= !entrant.run.converged && !dropped && most < kMostIterations;
    }
  }
}

const Entrant& Heat::judge() {
  for (Entrant& entrant : entrants_) score(entrant);
  veto();
  const Entrant* best = nullptr;
  for (const Entrant& entrant : entrants_) {
    const auto& components = entrant.run.state.noise.components;
    const bool plain_gaussian = components.size() == 1 && components[0].kind == NoiseKind::gaussian;
    if (entrant.vetoed) continue;
    if (plain_gaussian && best && best->recipe.family == NoiseFamily::gaussian) {
      // This mixture met no outlier. It is only needed if a wild cell was among those held out.
      const auto wild = [&](double error) { return error > kWild * components[0].deviation; };
      if (std::any_of(entrant.plain_errors.begin(), entrant.plain_errors.end(), wild))
        best = &entrant;
      continue;
    }
    // Tied cells inflate the bound of any narrow component, so then only held-out cells can tell.
    const bool better =
        !best || (tied_value_ ? worse(best->centered_errors, entrant.centered_errors, 0.01, 2.0)
                              : bound_of(entrant) > bound_of(*best) + 3 +
                                                        kWorthComplexity * sample_.data.observed ||
                                    has_the_edge(entrant, *best, kSharpEdge));
    if (better) best = &entrant;
  }
  return *best;
}

NoiseCandidate Heat::report(const Entrant& entrant) const {
  return {entrant.recipe.family,
          largest_component(entrant.run.state.noise).asymmetry,
          square(sample_.data.score_unit) * mean(entrant.centered_errors),
          (bound_of(entrant) + sample_.data.log_jacobian()) / sample_.data.observed,
          entrant.run.state.rank,
          entrant.vetoed};
}

void Heat::score(Entrant& entrant) const {
  conclude(sample_, entrant.run);
  const std::vector<double> residuals =
      held_out_residuals(sample_, entrant.run.state, holdout_.cells);
  std::vector<double> untied;
  for (Index c = 0; c < holdout_.cells.rows(); ++c) {
    entrant.plain_errors.push_back(std::abs(residuals[c]));
    if (holdout_.cells(c, cell::value) != tied_value_) untied.push_back(residuals[c]);
  }
  entrant.centered_errors = untied;
  const double center = tied_value_ ? 0.0 : median(untied);
  for (double& error : entrant.centered_errors) error = std::abs(error - center);
}

void Heat::veto() {
  const Entrant& simplest = entrants_.front();
  // Outliers that come in shapes, such as text over a picture, can be predicted by spending factors
  // on them, which lowers the mean error. That does not count against a fit whose typical error is
  // a fraction of the simplest's.
  const auto typical = [](std::vector<double> errors) { return median(errors); };
  const auto outclasses = [&](const Entrant& entrant) {
    return kOutclassing * typical(entrant.centered_errors) < typical(simplest.centered_errors);
  };
  const bool outclassed = std::any_of(entrants_.begin(), entrants_.end(), outclasses);
  const Entrant* best = nullptr;
  for (Entrant& entrant : entrants_) {
    entrant.vetoed = outclassed
                         ? !outclasses(entrant)
                         : !offset_is_noise(sample_, entrant, simplest) &&
                               worse(entrant.plain_errors, simplest.plain_errors, 0.005, 0.0);
    if (entrant.vetoed) continue;
    if (!best || mean(entrant.centered_errors) < mean(best->centered_errors)) best = &entrant;
  }
  for (Entrant& entrant : entrants_) {
    entrant.vetoed |= worse(entrant.centered_errors, best->centered_errors, 0.01, 2.0);
  }
}

}  // namespace bayesmf::detail
