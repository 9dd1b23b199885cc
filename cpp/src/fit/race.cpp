#include "fit/race.hpp"

#include <algorithm>
#include <cmath>

#include "fit/heat.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSmallestSample = 3e4, kLargestSample = 3e5, kRunOffSample = 1e6;  // cells
constexpr Index kLaplaceSize = 2;  // each such component has heavy tails of its own

bool is_open(const BatchOptions& options, NoiseFamily family) {
  return options.noise == family || options.noise == NoiseFamily::automatic;
}

// The first entrants, simplest first.
std::vector<NoiseRecipe> first_recipes(const Problem& problem, const BatchOptions& options) {
  const Index size = options.n_noise_components;
  switch (options.noise) {
    case NoiseFamily::gaussian:
      return {{NoiseFamily::gaussian, {}, false, 1}};
    case NoiseFamily::alamf:
      return {{NoiseFamily::alamf, options.asymmetry.value_or(0.5), false, size}};
    case NoiseFamily::asymmetric_laplace:
      return {{NoiseFamily::asymmetric_laplace, options.asymmetry, false,
               std::min(size, kLaplaceSize)}};
    default:
      break;
  }
  const NoiseRecipe mixture{NoiseFamily::gaussian_mixture, {}, false, size};
  if (problem.grid || options.noise == NoiseFamily::gaussian_mixture) return {mixture};
  return {{NoiseFamily::gaussian, {}, false, 1}, mixture};
}

// Those worth adding, given the skew of the residuals so far, in standard errors, and whether their
// tails took many components.
std::vector<NoiseRecipe> further_recipes(const Problem& problem, const BatchOptions& options,
                                         double skew, bool graded) {
  if (problem.grid && options.noise == NoiseFamily::automatic) return {};
  const Index size = options.n_noise_components;
  const bool automatic = options.noise == NoiseFamily::automatic, skewed = std::abs(skew) > 3;
  std::vector<NoiseRecipe> recipes;
  // ALAMF's latent scale makes up for all of tau but its side of 0.5.
  if (automatic
          ? skewed
          : options.noise == NoiseFamily::alamf && !options.asymmetry && std::abs(skew) > 1.5) {
    recipes.push_back(
        {NoiseFamily::alamf, options.asymmetry.value_or(skew > 0 ? 0.3 : 0.7), false, size});
  }
  if (!is_open(options, NoiseFamily::asymmetric_laplace) || (automatic && !skewed && !graded))
    return recipes;
  NoiseRecipe laplace{NoiseFamily::asymmetric_laplace, options.asymmetry, false,
                      std::min(size, kLaplaceSize)};
  if (automatic) recipes.push_back(laplace);
  laplace.with_gaussians = true;
  laplace.size = std::min(size, kLaplaceSize + 1);
  if (size > 1) recipes.push_back(laplace);
  return recipes;
}

Choice race_on(const Problem& problem, double cells, const BatchOptions& options,
               Monitor& monitor) {
  Heat heat(problem, cells, options, monitor);
  heat.run(first_recipes(problem, options));
  const State simplest = heat.entrants().front().run.state,
              robust = heat.entrants().back().run.state;
  // A sample with few cells for each unknown cannot tell outliers from factors.
  const Index rank = std::max(simplest.rank, robust.rank);
  const bool more_helps =
      freedom(heat.sample(), rank) > std::max(0.25, 1.4 * freedom(problem, rank));
  if (more_helps && cells < std::min(problem.data.observed, kLargestSample) && !monitor.stopped()) {
    return race_on(problem, std::min(6 * cells, kLargestSample), options, monitor);
  }
  const double skew = skew_of(sampled_residuals(heat.sample(), robust, options.seed));
  heat.run(further_recipes(problem, options, skew, robust.noise.components.size() > 2));
  if (monitor.stopped()) return {heat.entrants().front().recipe, {}};

  const Entrant& winner = heat.judge();
  Choice choice{winner.recipe, {}};
  for (const Entrant& entrant : heat.entrants()) choice.candidates.push_back(heat.report(entrant));

  // Gaussian noise that finds many more factors may be overfitting a small sample, yet be right for
  // the whole matrix. Real data often do this, and only a larger sample can tell.
  const bool disputed = options.noise == NoiseFamily::automatic &&
                        heat.entrants().front().run.state.rank > winner.run.state.rank + 2;
  const bool close = 2 * heat.report(winner).held_out_error > choice.candidates[0].held_out_error;
  if (!disputed || !close || problem.data.observed <= cells) return choice;
  Heat run_off(problem, kRunOffSample, options, monitor);
  run_off.run({heat.entrants().front().recipe, winner.recipe});
  if (monitor.stopped()) return choice;
  choice.recipe = run_off.judge().recipe;
  for (const Entrant& entrant : run_off.entrants())
    choice.candidates.push_back(run_off.report(entrant));
  return choice;
}

}  // namespace

Choice choose_noise(const Problem& problem, const BatchOptions& options, Monitor& monitor) {
  const std::vector<NoiseRecipe> recipes = first_recipes(problem, options);
  if (recipes.size() + further_recipes(problem, options, kInfinity, true).size() == 1)
    return {recipes[0], {}};
  return race_on(problem, std::clamp(problem.data.observed / 8, kSmallestSample, kLargestSample),
                 options, monitor);
}

}  // namespace bayesmf::detail
