#include "methods/gaussian/select/noise_selection.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/families.hpp"
#include "methods/gaussian/select/comparison.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSmallestSample = 3e4, kLargestSample = 1e5;  // cells
constexpr double kMostUnstoredZeros = 1e7;                     // that are ever visited unasked

// Shares of the variance of the errors' log sizes that lie between columns, or between rows. Scales
// that differ by 15% give the first. Above the second, Gaussian noise of one scale is not worth
// trying.
constexpr double kUneven = 0.02, kPlainlyUneven = 0.1;

// The candidates of every family that the options allow, simplest first. With a grid, which needs
// outliers and whose ELBO cannot be compared, the open choice is a Gaussian mixture.
std::vector<NoiseRecipe> recipes_for(const Problem& problem, const BatchOptions& options,
                                     double skew) {
  const bool open = options.noise == NoiseFamily::automatic;
  const NoiseFamily wanted =
      open && problem.likelihood.grid ? NoiseFamily::gaussian_mixture : options.noise;
  std::vector<NoiseRecipe> recipes;
  for (std::size_t place = 1; place <= families().size(); ++place) {
    const auto id = static_cast<NoiseFamily>(place);
    if (wanted != id && wanted != NoiseFamily::automatic) continue;
    for (NoiseRecipe recipe :
         family_of(id).candidates({!open, options.asymmetry, options.n_noise_components, skew})) {
      recipe.family = id;
      recipes.push_back(recipe);
    }
  }
  return recipes;
}

// The scalings that a pilot fit's errors make worth trying, fewest scales first.
std::vector<Scaling> scalings_for(const std::vector<LeftOut>& cells, bool rows_allowed) {
  std::vector<double> sizes;
  std::vector<Index> rows, columns;
  for (const LeftOut& cell : cells) {
    sizes.push_back(std::log(std::abs(cell.error) + 1e-3));  // all exact cells are alike
    rows.push_back(cell.row);
    columns.push_back(cell.column);
  }
  const auto above = [](const Estimate& share, double least) {
    return share.value > std::max(least, 4 * share.standard_error);
  };
  const Estimate of_columns = intraclass_correlation(sizes, columns);
  std::vector<Scaling> scalings;
  if (!above(of_columns, kPlainlyUneven)) scalings.push_back({false, false});
  if (above(of_columns, kUneven)) scalings.push_back({true, false});
  if (rows_allowed && above(intraclass_correlation(within_groups(sizes, columns), rows), kUneven))
    scalings.push_back({scalings.back().columns, true});
  return scalings;
}

double skew_of_errors(const Candidate& candidate) {
  std::vector<double> errors;
  for (const LeftOut& cell : leave_one_out(*candidate.problem, candidate.state, 1.0))
    errors.push_back(cell.error);
  return skew_of(errors);
}

NoiseSelection selection_among(const std::vector<Candidate>& candidates) {
  const Candidate& winner = winner_of(candidates);
  NoiseSelection selection{winner.model, winner.state.rank, {}};
  for (const Candidate& c : candidates) {
    selection.candidates.push_back(
        {c.model.recipe.family, largest_component(c.state.likelihood.noise).asymmetry, c.mean_error,
         c.bound, c.state.rank, compare_errors(c, winner) < 0});
  }
  return selection;
}

}  // namespace

NoiseSelection select_noise(const Problem& problem, BatchOptions options, Monitor& monitor) {
  // Anything but Gaussian noise with scales for columns would cost every unstored zero.
  const bool frugal =
      problem.data.shape.implicit_zeros && problem.data.observed > kMostUnstoredZeros;
  if (frugal && options.noise == NoiseFamily::automatic && !problem.likelihood.grid)
    options.noise = NoiseFamily::gaussian;
  // The named family, or else Gaussian noise and a Gaussian mixture.
  std::vector<NoiseRecipe> first = recipes_for(problem, options, 0.0);
  first.resize(options.noise == NoiseFamily::automatic && !problem.likelihood.grid ? 2 : 1);
  const bool one_recipe = recipes_for(problem, options, kInfinity).size() == 1;
  if (one_recipe && options.scale != Scale::automatic) return {{first[0], problem.scaling}, 0, {}};

  CrossValidation validation(
      problem, std::clamp(problem.data.observed / 8, kSmallestSample, kLargestSample), monitor);
  const std::vector<Scaling> scalings = options.scale == Scale::automatic
                                            ? scalings_for(validation.pilot(first.back()), !frugal)
                                            : std::vector{problem.scaling};
  // A robust pilot's errors are also uneven while it is still finding exact cells, so it goes on.
  const bool pilot_goes_on = options.scale == Scale::automatic && scalings[0].columns &&
                             first.back().family != NoiseFamily::gaussian;
  if (one_recipe && scalings.size() == 1 && !pilot_goes_on) return {{first[0], scalings[0]}, 0, {}};

  std::vector<Candidate> candidates;
  const auto add = [&](const NoiseRecipe& recipe, Scaling scaling) {
    candidates.push_back(validation.evaluate({recipe, scaling}));
  };
  if (pilot_goes_on && first.size() == 1) add(first[0], {});
  for (const Scaling& scaling : scalings) add(first[0], scaling);
  if (first.size() > 1) {
    // Outliers make a Gaussian fit's errors uneven, so the mixture also tries the fewest scales.
    const Candidate leader = winner_of(candidates);
    if (pilot_goes_on) add(first[1], {});
    add(first[1], scalings[0]);
    if (leader.problem != candidates[0].problem) add(first[1], leader.model.scaling);
  }
  // The other families are refinements of a robust fit, and are spared where that does harm. With
  // scales for columns the offset of skewed noise cannot be told from the columns' own levels, so
  // it must be asked for.
  const Candidate leader = winner_of(candidates), last = candidates.back();
  const bool promising =
      !leader.model.scaling.columns && (!leader.is_gaussian() || !errs_more(last, leader, 1));
  if (promising || first.size() == 1) {
    const std::vector<NoiseRecipe> all = recipes_for(problem, options, skew_of_errors(last));
    for (std::size_t r = first.size(); r < all.size(); ++r) add(all[r], leader.model.scaling);
  }
  return selection_among(candidates);
}

}  // namespace bayesmf::detail
