#include "fit/select/noise_selection.hpp"

#include <algorithm>
#include <cmath>

#include "fit/leave_one_out.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSmallestSample = 3e4, kLargestSample = 3e5;  // cells
constexpr Index kLaplaceSize = 2;  // each such component has heavy tails of its own

// The families that are always tried, simplest first.
std::vector<NoiseRecipe> first_recipes(const Problem& problem, const BatchOptions& options) {
  const Index size = options.n_noise_components;
  const NoiseRecipe gaussian{NoiseFamily::gaussian, {}, false, 1};
  switch (options.noise) {
    case NoiseFamily::gaussian:
      return {gaussian};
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
  return {gaussian, mixture};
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
  if (automatic ? !skewed && !graded : options.noise != NoiseFamily::asymmetric_laplace)
    return recipes;
  NoiseRecipe laplace{NoiseFamily::asymmetric_laplace, options.asymmetry, false,
                      std::min(size, kLaplaceSize)};
  if (automatic) recipes.push_back(laplace);
  laplace.with_gaussians = true;
  laplace.size = std::min(size, kLaplaceSize + 1);
  if (size > 1) recipes.push_back(laplace);
  return recipes;
}

// Whether errors differ in size between rows or between columns, by an analysis of the variance of
// their logarithms.
bool is_uneven(const std::vector<LeftOut>& cells, Index LeftOut::* side) {
  std::vector<double> sizes;
  std::vector<Index> groups;
  for (const LeftOut& cell : cells) {
    sizes.push_back(std::log(std::abs(cell.error) + 1e-3));
    groups.push_back(cell.*side);
  }
  const Estimate correlation = intraclass_correlation(sizes, groups);
  return correlation.value > std::max(0.02, 4 * correlation.standard_error);
}

// Whether a's held-out errors, to this power, exceed b's by more than chance and a trifle.
bool exceeds(const Candidate& a, const Candidate& b, int power) {
  std::vector<double> first = a.errors, second = b.errors;
  for (auto* errors : {&first, &second}) {
    for (double& error : *errors) error = std::pow(error, power);
  }
  const Estimate excess = paired_difference(first, second);
  return excess.value > std::max(0.01 * power * mean(second), 1.5 * excess.standard_error);
}

// +1 if the challenger predicts the held-out cells more closely, -1 if less, and 0 if they tie.
int compare_errors(const Candidate& challenger, const Candidate& incumbent) {
  if (exceeds(challenger, incumbent, 2) || exceeds(challenger, incumbent, 1)) return -1;
  return exceeds(incumbent, challenger, 2) || exceeds(incumbent, challenger, 1);
}

// In nats for each cell.
double advantage(const Candidate& challenger, const Candidate& incumbent) {
  const double gain = challenger.log_density - incumbent.log_density, tied = incumbent.tied_share;
  if (const int sign = compare_errors(challenger, incumbent))
    return gain + sign * (0.14 + 2 * tied);
  return gain + (tied > 0 ? 0.0 : challenger.bound - incumbent.bound) - 0.004;
}

// Gaussian noise comes first, and fewer scales before more.
const Candidate& winner_of(const std::vector<Candidate>& candidates) {
  const Candidate* incumbent = &candidates[0];
  for (const bool gaussian : {true, false}) {
    for (const Candidate& c : candidates) {
      // A mixture that met no outlier has nothing to add.
      const bool idle = !gaussian && is_gaussian(c.state.noise) &&
                        incumbent->model.recipe.family == NoiseFamily::gaussian;
      if ((c.model.recipe.family == NoiseFamily::gaussian) == gaussian && !idle &&
          advantage(c, *incumbent) > 0)
        incumbent = &c;
    }
  }
  return *incumbent;
}

}  // namespace

NoiseSelection select_noise(const Problem& problem, const BatchOptions& options, Monitor& monitor) {
  const std::vector<NoiseRecipe> first = first_recipes(problem, options);
  const bool open = options.scale == Scale::automatic;
  Scaling scaling = problem.scaling;
  if ((!open && first.size() + further_recipes(problem, options, kInfinity, true).size() == 1))
    return {{first[0], scaling}, {}};

  CrossValidation validation(
      problem, std::clamp(problem.data.observed / 8, kSmallestSample, kLargestSample), monitor);
  std::vector<Candidate> candidates;
  const auto add = [&](const std::vector<NoiseRecipe>& recipes) {
    for (const NoiseRecipe& recipe : recipes)
      candidates.push_back(validation.evaluate({recipe, scaling}));
    return leave_one_out(*candidates.back().problem, candidates.back().state, 1.0).cells;
  };
  std::vector<LeftOut> cells = add(first);
  if (open && (scaling.columns = is_uneven(cells, &LeftOut::column))) cells = add(first);
  if (open && (scaling.rows = is_uneven(cells, &LeftOut::row))) cells = add(first);
  std::vector<double> residuals;
  for (const LeftOut& cell : cells) residuals.push_back(cell.error);
  if (!exceeds(candidates.back(), winner_of(candidates), 1) ||
      winner_of(candidates).model.recipe.family != NoiseFamily::gaussian) {
    scaling = winner_of(candidates).model.scaling;
    add(further_recipes(problem, options, skew_of(residuals),
                        candidates.back().state.noise.components.size() > 2));
  }

  const Candidate& winner = winner_of(candidates);
  NoiseSelection selection{winner.model, {}};
  for (const Candidate& c : candidates) {
    const bool vetoed = compare_errors(c, winner) < 0;
    selection.candidates.push_back({c.model.recipe.family,
                                    largest_component(c.state.noise).asymmetry, c.mean_error,
                                    c.bound, c.state.rank, vetoed});
  }
  return selection;
}

}  // namespace bayesmf::detail
