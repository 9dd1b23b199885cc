#include "fit/select/noise_selection.hpp"

#include <algorithm>
#include <cmath>

#include "result/calibration.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSmallestSample = 3e4, kLargestSample = 1e5;  // cells
constexpr double kMostUnstoredZeros = 1e7;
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
  if (automatic ? !skewed && !(graded) : options.noise != NoiseFamily::asymmetric_laplace)
    return recipes;
  NoiseRecipe laplace{NoiseFamily::asymmetric_laplace, options.asymmetry, false,
                      std::min(size, kLaplaceSize)};
  if (automatic) recipes.push_back(laplace);
  laplace.with_gaussians = true;
  laplace.size = std::min(size, kLaplaceSize + 1);
  if (size > 1) recipes.push_back(laplace);
  return recipes;
}

// The scalings worth trying, fewest scales first, by how much of the variance of the errors' log
// sizes lies between columns and between rows.
std::vector<Scaling> scalings_for(const std::vector<LeftOut>& cells, bool rows_allowed) {
  std::vector<double> sizes;
  std::vector<Index> rows, columns;
  for (const LeftOut& cell : cells) {
    sizes.push_back(std::log(std::abs(cell.error) + 1e-3));
    rows.push_back(cell.row);
    columns.push_back(cell.column);
  }
  const auto above = [](const Estimate& share, double least) {
    return share.value > std::max(least, 4 * share.standard_error);
  };
  const Estimate of_columns = intraclass_correlation(sizes, columns);
  std::vector<Scaling> scalings;
  if (!above(of_columns, 0.1)) scalings.push_back({false, false});
  if (above(of_columns, 0.02)) scalings.push_back({true, false});
  if (rows_allowed && above(intraclass_correlation(within_groups(sizes, columns), rows), 0.02))
    scalings.push_back({scalings.back().columns, true});
  return scalings;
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
  return exceeds(incumbent, challenger, 2);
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

NoiseSelection select_noise(const Problem& problem, const BatchOptions& given, Monitor& monitor) {
  // Anything but Gaussian noise with scales for columns would cost every unstored zero.
  const bool frugal =
      problem.data.shape.implicit_zeros && problem.data.observed > kMostUnstoredZeros;
  BatchOptions options = given;
  if (frugal && options.noise == NoiseFamily::automatic && !problem.grid)
    options.noise = NoiseFamily::gaussian;
  const std::vector<NoiseRecipe> first = first_recipes(problem, options);
  const bool open = options.scale == Scale::automatic;
  if ((!open && first.size() + further_recipes(problem, options, kInfinity, true).size() == 1))
    return {{first[0], problem.scaling}, 0, {}};

  CrossValidation validation(
      problem, std::clamp(problem.data.observed / 8, kSmallestSample, kLargestSample), monitor);
  const std::vector<Scaling> scalings =
      open ? scalings_for(validation.pilot(first.back()), !frugal) : std::vector{problem.scaling};
  if (scalings.size() == 1 &&
      first.size() + further_recipes(problem, options, kInfinity, true).size() == 1)
    return {{first[0], scalings[0]}, 0, {}};
  std::vector<Candidate> candidates;
  for (const Scaling& scaling : scalings)
    candidates.push_back(validation.evaluate({first[0], scaling}));
  if (first.size() > 1) {
    // Outliers make a Gaussian fit's errors uneven, so the mixture also tries the fewest scales.
    const Scaling best = winner_of(candidates).model.scaling;
    if (best.columns != scalings[0].columns || best.rows != scalings[0].rows)
      candidates.push_back(validation.evaluate({first[1], scalings[0]}));
    candidates.push_back(validation.evaluate({first[1], best}));
  }
  const Candidate leader = winner_of(candidates), last = candidates.back();
  if (leader.model.recipe.family != NoiseFamily::gaussian || !exceeds(last, leader, 1)) {
    std::vector<double> errors;
    for (const LeftOut& cell : leave_one_out(*last.problem, last.state, 1.0).cells)
      errors.push_back(cell.error);
    for (const NoiseRecipe& recipe :
         further_recipes(problem, options, skew_of(errors), last.state.noise.components.size() > 2))
      candidates.push_back(validation.evaluate({recipe, leader.model.scaling}));
  }

  const Candidate& winner = winner_of(candidates);
  NoiseSelection selection{winner.model, winner.state.rank, {}};
  for (const Candidate& c : candidates) {
    const bool vetoed = compare_errors(c, winner) < 0;
    selection.candidates.push_back({c.model.recipe.family,
                                    largest_component(c.state.noise).asymmetry, c.mean_error,
                                    c.bound, c.state.rank, vetoed});
  }
  return selection;
}

}  // namespace bayesmf::detail
