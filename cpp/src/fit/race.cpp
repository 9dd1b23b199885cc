#include "fit/race.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <numeric>

#include "fit/holdout.hpp"
#include "fit/rank.hpp"
#include "fit/start.hpp"
#include "noise/density.hpp"
#include "support/knob.hpp"
#include "support/quantile.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kMostIterations = 80;

struct Entrant {
  NoiseRecipe recipe;
  Run run;
  bool running = true;
  // Sizes of the held-out errors: as they are, and of the untied cells about their median.
  std::vector<double> plain_errors, centered_errors;
  bool vetoed = false;
};

// The simplest first.
std::vector<NoiseRecipe> recipes_for(const Problem& problem, const BatchOptions& options) {
  const auto open = [&](NoiseFamily family) { return options.noise == family || options.noise == NoiseFamily::automatic; };
  const Index size = options.n_noise_components;
  std::vector<NoiseRecipe> recipes;
  if (open(NoiseFamily::gaussian) && !problem.grid) recipes.push_back({NoiseFamily::gaussian, {}, false, 1});
  if (open(NoiseFamily::gaussian_mixture)) recipes.push_back({NoiseFamily::gaussian_mixture, {}, false, size});
  if (open(NoiseFamily::alamf) && options.asymmetry) {
    recipes.push_back({NoiseFamily::alamf, options.asymmetry, false, size});
  } else if (open(NoiseFamily::alamf)) {
    // Its latent scale makes up for all of tau but the side of 0.5, where it is a Gaussian mixture.
    if (options.noise == NoiseFamily::alamf) recipes.push_back({NoiseFamily::alamf, 0.5, false, size});
    for (const double tau : {0.3, 0.7}) recipes.push_back({NoiseFamily::alamf, tau, false, size});
  }
  if (open(NoiseFamily::asymmetric_laplace)) {
    recipes.push_back({NoiseFamily::asymmetric_laplace, options.asymmetry, false, std::min<Index>(size, knob("ALK", 2))});
    if (size > 1) recipes.push_back({NoiseFamily::asymmetric_laplace, options.asymmetry, true, std::min<Index>(size, knob("GALK", 3))});
  }
  return recipes;
}

double mean(const std::vector<double>& values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / std::max<double>(1.0, values.size());
}

// Whether `errors` exceed `others` by more than `share` of their size and `standard_errors`.
bool worse(const std::vector<double>& errors, const std::vector<double>& others, double share, double standard_errors) {
  std::vector<double> differences, squares, sizes = others;
  for (std::size_t c = 0; c < errors.size(); ++c) differences.push_back(errors[c] - others[c]);
  const double excess = mean(differences);
  for (const double difference : differences) squares.push_back(square(difference - excess));
  const double standard_error = std::sqrt(mean(squares) / std::max<double>(1.0, errors.size() - 1.0));
  // A wild cell must not set the size.
  const double size = std::min(mean(others), quantile(sizes, 0.95));
  return excess > share * size && excess > standard_errors * standard_error;
}

void score(const Problem& sample, const Matrix& cells, std::optional<double> tied_value, Entrant& entrant) {
  conclude(entrant.run);
  const std::vector<double> residuals = held_out_residuals(sample, entrant.run.state, cells);
  std::vector<double> untied;
  for (Index c = 0; c < cells.rows(); ++c) {
    entrant.plain_errors.push_back(std::abs(residuals[c]));
    if (cells(c, cell::value) != tied_value) untied.push_back(residuals[c]);
  }
  entrant.centered_errors = untied;
  const double center = tied_value ? 0.0 : median(untied);
  for (double& error : entrant.centered_errors) error = std::abs(error - center);
}

double best_bound(const Entrant& entrant) { return entrant.run.best_bounds.back(); }

// Gives each a few iterations in turn, and stops those that cannot catch the leader.
void race(const Problem& sample, std::vector<Entrant>& entrants, Monitor& monitor) {
  for (Index most = knob("R0", 3); !monitor.stopped(); most += 1 + most / 3) {
    double lead = -kInfinity;
    bool any = false;
    for (Entrant& entrant : entrants) {
      if (entrant.running) converge(sample, entrant.run, most, "noise", monitor);
      if (monitor.stopped()) return;
      lead = std::max(lead, best_bound(entrant));
    }
    for (Entrant& entrant : entrants) {
      const Run& run = entrant.run;
      const bool hopeless = !run.trial && run.state.cooling == 0 && best_bound(entrant) + knob("HOPE", 10) * run.gain < lead - 0.02 * sample.data.observed;
      entrant.running = entrant.running && !run.converged && !hopeless && most < kMostIterations;
      any |= entrant.running;
    }
    if (!any) return;
  }
}

void veto(const Problem& sample, std::vector<Entrant>& entrants) {
  const Entrant& best = *std::min_element(entrants.begin(), entrants.end(), [](const Entrant& a, const Entrant& b) {
    return mean(a.centered_errors) < mean(b.centered_errors);
  });
  const Entrant& simplest = entrants.front();
  for (Entrant& entrant : entrants) {
    const State& state = entrant.run.state;
    // An offset between the fit and the cells is forgiven only where the factors cannot hold it,
    // which shows that it is the noise's.
    const bool offset_is_noise = constant_costs_a_factor(sample, state) && peaks_at_zero(state.noise);
    entrant.vetoed = worse(entrant.centered_errors, best.centered_errors, knob("VS", 0.01), knob("VE", 1)) ||
                     (!offset_is_noise && worse(entrant.plain_errors, simplest.plain_errors, 0.005, 0.0)) ||
                     (constant_costs_a_factor(sample, state) && !peaks_at_zero(state.noise));
  }
}

const Entrant& winner(const Problem& problem, const Problem& sample, const std::vector<Entrant>& entrants) {
  const Entrant* best = nullptr;
  for (const Entrant& entrant : entrants) {
    if (entrant.vetoed) continue;
    // Tied cells inflate the bound of any narrow component, so then only held-out cells can tell.
    const bool better = !best || (problem.data.tied_value
                                      ? worse(best->centered_errors, entrant.centered_errors, 0.01, 2.0)
                                      : best_bound(entrant) > best_bound(*best) + 3 + knob("MARGIN", 0.002) * sample.data.observed);
    if (better) best = &entrant;
  }
  return best ? *best : entrants.front();
}

double leading_asymmetry(const Mixture& noise) {
  return std::max_element(noise.components.begin(), noise.components.end(),
                          [](const Component& a, const Component& b) { return a.tally.count < b.tally.count; })->asymmetry;
}

}  // namespace

Choice choose_noise(const Problem& problem, const BatchOptions& options, Monitor& monitor) {
  const std::vector<NoiseRecipe> recipes = recipes_for(problem, options);
  if (recipes.size() == 1) return {recipes[0], {}};

  const Holdout holdout = hold_out(problem, options.seed);
  LocalExecutor executor(holdout.training.view, problem.threads, monitor.callbacks().poll);
  Problem sample = problem;
  sample.executor = &executor;
  sample.data = profile_of(executor, options.scale, options.seed);
  sample.noise_prior.least_variance = sample.data.least_variance;
  sample.most_rank = std::min({problem.most_rank, sample.data.shape.rows, sample.data.shape.columns});
  sample.tol = std::max(problem.tol, knob("RTOL", 3e-4));
  sample.grid.reset();

  const RobustStart start = robust_start(sample, options.seed, 0);
  std::vector<Entrant> entrants;
  for (const NoiseRecipe& recipe : recipes) {
    const bool gaussian = recipe.family == NoiseFamily::gaussian;
    const State state = gaussian ? gaussian_start(sample, options.seed, 0) : with_noise(sample, start, recipe);
    entrants.push_back({recipe, run_from(state, options.seed), true, {}, {}, false});
  }
  race(sample, entrants, monitor);
  if (monitor.stopped()) return {recipes[0], {}};
  for (Entrant& entrant : entrants) score(sample, holdout.cells, problem.data.tied_value, entrant);
  veto(sample, entrants);

  Choice choice{winner(problem, sample, entrants).recipe, {}};
  const double unit = square(sample.data.score_unit), jacobian = sample.data.log_jacobian();
  for (const Entrant& entrant : entrants) {
    if (knob("RACE", 0)) {
      std::printf("  fam %d g%d tau %.2f it %ld rank %ld K %zu bound %.4f cent %.4f plain %.4f veto %d costs %d peak %d\n", (int)entrant.recipe.family, entrant.recipe.with_gaussians, leading_asymmetry(entrant.run.state.noise), entrant.run.iterations(), entrant.run.state.rank, entrant.run.state.noise.components.size(), best_bound(entrant) / sample.data.observed, mean(entrant.centered_errors), mean(entrant.plain_errors), entrant.vetoed, constant_costs_a_factor(sample, entrant.run.state), peaks_at_zero(entrant.run.state.noise));
      std::fflush(stdout);
    }
    choice.candidates.push_back({entrant.recipe.family, leading_asymmetry(entrant.run.state.noise),
                                 unit * mean(entrant.centered_errors),
                                 (best_bound(entrant) + jacobian) / sample.data.observed,
                                 entrant.run.state.rank, entrant.vetoed});
  }
  return choice;
}

}  // namespace bayesmf::detail
