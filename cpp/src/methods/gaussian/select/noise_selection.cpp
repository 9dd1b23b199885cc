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

// The share of the variance of the errors' log sizes that lies between rows, or between columns, if
// their scales differ by 15%.
constexpr double kUneven = 0.02;

constexpr double kNoNoise =
    1e3;  // deviations: a cell this far out says nothing of the noise's skew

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

// What a candidate's leave-one-out errors say is worth trying next.
struct Clues {
  bool columns_differ, rows_differ;
  double skew;
};

Clues clues_of(const Candidate& candidate) {
  const Likelihood& likelihood = candidate.state.likelihood;
  const Matrix gains = likelihood.gains(), &deviations = likelihood.columns.deviation_units;
  std::vector<double> errors, units, sizes;
  std::vector<Index> rows, columns;
  for (const LeftOut& cell : leave_one_out(*candidate.problem, candidate.state, 1.0)) {
    if (std::abs(cell.error) < kNoNoise * cell.deviation) errors.push_back(cell.error);
    units.push_back(1 / gains[cell.column] / (deviations.empty() ? 1.0 : deviations[cell.column]));
    sizes.push_back(std::abs(cell.error) * units.back());
    rows.push_back(cell.row);
    columns.push_back(cell.column);
  }
  const double exact = 1e-3 * median(units);  // all such cells are alike
  for (double& size : sizes) size = std::log(size + exact);
  const auto uneven = [](const Estimate& share) {
    return share.value > std::max(kUneven, 4 * share.standard_error);
  };
  return {uneven(intraclass_correlation(sizes, columns)),
          uneven(intraclass_correlation(within_groups(sizes, columns), rows)), skew_of(errors)};
}

// The best model so far, and all that were tried.
class Contest {
 public:
  Contest(const Problem& problem, const NoiseModel& first, Monitor& monitor)
      : cells_(problem.data.observed),
        validation_(problem, std::clamp(cells_ / 8, kSmallestSample, kLargestSample), monitor),
        tried_{validation_.evaluate(first)},
        best_(tried_[0]),
        clues_(clues_of(best_)) {}

  const NoiseModel& model() const { return best_.model; }
  const Clues& clues() const { return clues_; }

  void challenge(const NoiseModel& model, double needed) {
    if (beats(evaluate(model), best_, needed, cells_)) crown_last();
  }

  // For a model that is simpler than the best, and so takes its place unless it errs far more or is
  // beaten.
  void simplify(const NoiseModel& model, double needed) {
    const Candidate& simpler = evaluate(model);
    if (excess_error(simpler, best_) < kDecisive && !beats(best_, simpler, needed, cells_))
      crown_last();
  }

  NoiseSelection result() const {
    NoiseSelection selection{best_.model, best_.state.rank, {}};
    for (const Candidate& c : tried_) {
      selection.candidates.push_back({c.model.recipe.family,
                                      largest_component(c.state.likelihood.noise).asymmetry,
                                      c.mean_error, c.bound, c.state.rank, errs_more(c, best_)});
    }
    return selection;
  }

 private:
  const Candidate& evaluate(const NoiseModel& model) {
    return tried_.emplace_back(validation_.evaluate(model));
  }
  void crown_last() { best_ = tried_.back(), clues_ = clues_of(best_); }

  const double cells_;
  CrossValidation validation_;
  std::vector<Candidate> tried_;
  Candidate best_;
  Clues clues_;
};

}  // namespace

NoiseSelection select_noise(const Problem& problem, BatchOptions options, Monitor& monitor) {
  // Anything but Gaussian noise with scales for columns would cost every unstored zero.
  const bool frugal =
      problem.data.shape.implicit_zeros && problem.data.observed > kMostUnstoredZeros;
  if (frugal && options.noise == NoiseFamily::automatic && !problem.likelihood.grid)
    options.noise = NoiseFamily::gaussian;
  const bool open_family = options.noise == NoiseFamily::automatic && !problem.likelihood.grid,
             open_scale = options.scale == Scale::automatic;
  const std::vector<NoiseRecipe> unskewed = recipes_for(problem, options, 0.0);
  if (!open_scale && recipes_for(problem, options, kInfinity).size() == 1)
    return {{unskewed[0], problem.scaling}, 0, {}};

  Contest contest(problem, {unskewed[0], open_scale ? Scaling{true, false} : problem.scaling},
                  monitor);
  const NoiseModel& best = contest.model();
  if (open_family) contest.challenge({unskewed[1], best.scaling}, kDecisive);
  // Outliers make errors uneven, so a robust fit must show that it needs scales as well.
  const bool robust = best.recipe.family != NoiseFamily::gaussian;
  if (open_scale && (robust || !contest.clues().columns_differ))
    contest.simplify({best.recipe, {}}, kDecisive);
  if (open_scale && !frugal && contest.clues().rows_differ) {
    contest.challenge({best.recipe, {best.scaling.columns, true}}, kDecisiveForRows);
    // Rows of unequal noise are a mixture too, and may be all that the robust fit had found.
    if (open_family && robust && best.scaling.rows)
      contest.simplify({unskewed[0], best.scaling}, kSlight);
  }

  // With scales for columns the offset of skewed noise cannot be told from the columns' own levels,
  // so it must be asked for. Skew moves a mixture's low-rank part from the cells' middle to their
  // mode, which takes decisive evidence. Gaussian noise whose errors are skewed has had that.
  if (open_family && best.scaling.columns) return contest.result();
  const std::vector<NoiseRecipe> all = recipes_for(problem, options, contest.clues().skew);
  for (std::size_t r = 1 + open_family; r < all.size(); ++r) {
    const bool is_mixture = best.recipe.family == NoiseFamily::gaussian_mixture;
    contest.challenge({all[r], best.scaling}, is_mixture ? kDecisive : kSlight);
  }
  return contest.result();
}

}  // namespace bayesmf::detail
