#include "fit/select/noise_selection.hpp"

#include <algorithm>
#include <cmath>

#include "noise/families.hpp"
#include "result/calibration.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSmallestSample = 3e4, kLargestSample = 1e5;  // cells
constexpr double kMostUnstoredZeros = 1e7;

// The candidates of every family that the options allow, simplest first. With a grid, which needs
// outliers and whose ELBO cannot be compared, the open choice is a Gaussian mixture.
std::vector<NoiseRecipe> recipes_for(const Problem& problem, const BatchOptions& options,
                                     double skew = 0.0, bool graded_tails = false) {
  const bool open = options.noise == NoiseFamily::automatic;
  const NoiseFamily wanted = open && problem.grid ? NoiseFamily::gaussian_mixture : options.noise;
  std::vector<NoiseRecipe> recipes;
  for (std::size_t place = 1; place <= families().size(); ++place) {
    const auto id = static_cast<NoiseFamily>(place);
    if (wanted != id && wanted != NoiseFamily::automatic) continue;
    for (NoiseRecipe recipe : family_of(id).candidates(
             {!open, options.asymmetry, options.n_noise_components, skew, graded_tails})) {
      recipe.family = id;
      recipes.push_back(recipe);
    }
  }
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
  std::vector<NoiseRecipe> first = recipes_for(problem, options);
  first.resize(options.noise == NoiseFamily::automatic && !problem.grid ? 2 : 1);
  const bool one_recipe = recipes_for(problem, options, kInfinity, true).size() == 1;
  const bool open = options.scale == Scale::automatic;
  if ((!open && one_recipe)) return {{first[0], problem.scaling}, 0, {}};

  CrossValidation validation(
      problem, std::clamp(problem.data.observed / 8, kSmallestSample, kLargestSample), monitor);
  const std::vector<Scaling> scalings =
      open ? scalings_for(validation.pilot(first.back()), !frugal) : std::vector{problem.scaling};
  if (scalings.size() == 1 && one_recipe) return {{first[0], scalings[0]}, 0, {}};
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
    const auto all =
        recipes_for(problem, options, skew_of(errors), last.state.noise.components.size() > 2);
    for (std::size_t r = first.size(); r < all.size(); ++r)
      candidates.push_back(validation.evaluate({all[r], leader.model.scaling}));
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
