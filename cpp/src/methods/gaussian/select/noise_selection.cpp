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

// The share of the variance of the errors' log sizes that lies between columns if their scales
// differ by 15%, and between rows if by 25%. Scales for rows that differ less cannot win.
constexpr double kUnevenColumns = 0.02, kUnevenRows = 0.05;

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
  double heavy_tails;  // the most evidence that a mixture could have
  bool columns_differ, rows_differ;
  double skew;
};

// The nats for each value by which two Gaussians about zero describe these better than one, after
// a few steps of EM.
double gain_of_two_gaussians(std::vector<double> values) {
  constexpr int kSteps = 8;
  for (double& value : values) value = square(std::min(std::abs(value), kNoNoise));
  const double variance = mean(values) + 1e-12, count = 1.0 * values.size();
  double narrow = variance / 3, wide = 3 * variance, share = 0.25, total = 0.0;
  for (int step = 1; step <= kSteps; ++step) {
    const double of_narrow = (1 - share) / std::sqrt(narrow), of_wide = share / std::sqrt(wide);
    double members = 1.0, energy = wide;
    for (const double s : values) {
      const double odds = of_narrow / of_wide * std::exp(s * (1 / wide - 1 / narrow) / 2);
      members += 1 / (1 + odds), energy += s / (1 + odds);
      if (step == kSteps) total += std::log(of_wide * (1 + odds)) - s / (2 * wide);
    }
    narrow = std::max((count * variance + wide - energy) / (count + 2 - members), 1e-12);
    wide = energy / members, share = members / (count + 2);
  }
  return total / count + (std::log(variance) + 1) / 2;
}

Clues clues_of(const Candidate& candidate) {
  const Likelihood& likelihood = candidate.state.likelihood;
  const Matrix gains = likelihood.gains(), &deviations = likelihood.columns.deviation_units;
  std::vector<double> errors, units, sizes, standardized;
  std::vector<Index> rows, columns;
  for (const LeftOut& cell : leave_one_out(*candidate.problem, candidate.state, 1.0)) {
    if (std::abs(cell.error) < kNoNoise * cell.deviation) errors.push_back(cell.error);
    units.push_back(1 / gains[cell.column] / (deviations.empty() ? 1.0 : deviations[cell.column]));
    sizes.push_back(std::abs(cell.error) * units.back());
    standardized.push_back(cell.error / cell.deviation);
    rows.push_back(cell.row);
    columns.push_back(cell.column);
  }
  const double exact = 1e-3 * median(units);  // all such cells are alike
  for (double& size : sizes) size = std::log(size + exact);
  const auto exceeds = [](const Estimate& share, double least) {
    return share.value > std::max(least, 4 * share.standard_error);
  };
  // A challenger's evidence is at most about twice its gain in density.
  return {2 * gain_of_two_gaussians(standardized),
          exceeds(intraclass_correlation(sizes, columns), kUnevenColumns),
          exceeds(intraclass_correlation(within_groups(sizes, columns), rows), kUnevenRows),
          skew_of(errors)};
}

// More of a long matrix than twenty times its short side's square tells little more.
double sample_size(const Profile& data) {
  const double most = 20 * square(std::min(data.shape.rows, data.shape.columns));
  return std::clamp(std::min(data.observed / 12, most), kSmallestSample, kLargestSample);
}

// The best model so far, and all that were tried.
class Contest {
 public:
  Contest(const Problem& problem, const NoiseModel& first, Monitor& monitor)
      : cells_(problem.data.observed),
        validation_(problem, sample_size(problem.data), monitor),
        tried_{validation_.begin(first)} {
    crown_last();
  }

  const NoiseModel& model() const { return model_; }
  const Clues& clues() const { return clues_; }

  void challenge(const NoiseModel& model, double needed) {
    const Candidate& challenger = rival(model);
    if (beats(challenger, *best_, needed, cells_)) crown_last();
  }

  // For a model that is simpler than the best, and so takes its place unless it errs far more or is
  // beaten.
  void simplify(const NoiseModel& model, double needed) {
    const Candidate& simpler = rival(model);
    if (excess_error(simpler, *best_) < kDecisive && !beats(*best_, simpler, needed, cells_))
      crown_last();
  }

  // For scales that the errors show no need of. That takes no fit until there is a challenger.
  void drop_column_scales() { model_.scaling.columns = false; }

  NoiseSelection result() const {
    NoiseSelection selection{model_, best_->state.rank, {}};
    for (const Candidate& c : tried_) {
      selection.candidates.push_back({c.model.recipe.family,
                                      largest_component(c.state.likelihood.noise).asymmetry,
                                      c.mean_error, c.bound, c.state.rank, errs_more(c, *best_)});
    }
    return selection;
  }

 private:
  // Scores a model and the best one on the same cells.
  const Candidate& rival(const NoiseModel& model) {
    if (model_.scaling.columns != best_->model.scaling.columns)
      tried_.push_back(validation_.begin(model_)), crown_last();
    tried_.push_back(validation_.begin(model));
    for (Candidate& candidate : tried_) validation_.finish(candidate);
    return tried_.back();
  }
  void crown_last() { best_ = &tried_.back(), model_ = best_->model, clues_ = clues_of(*best_); }

  const double cells_;
  CrossValidation validation_;
  std::deque<Candidate> tried_;
  const Candidate* best_ = nullptr;
  NoiseModel model_;
  Clues clues_{};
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
  const double needed = problem.needed_for_mixture;
  // One very precise cell can ruin a Gaussian fit, and the first fold may have held it out.
  if (open_family &&
      (contest.clues().heavy_tails > needed || !problem.data.deviation_units.empty()))
    contest.challenge({unskewed[1], best.scaling}, needed);
  // Outliers make errors uneven, so a robust fit must show that it needs scales as well.
  const bool robust = best.recipe.family != NoiseFamily::gaussian;
  if (open_scale && !contest.clues().columns_differ) {
    contest.drop_column_scales();
  } else if (open_scale && robust) {
    contest.simplify({best.recipe, {}}, kDecisive);
  }
  if (open_scale && !frugal && contest.clues().rows_differ) {
    contest.challenge({best.recipe, {best.scaling.columns, true}}, kDecisiveForRows);
    // Rows of unequal noise are a mixture too, and may be all that the robust fit had found.
    if (open_family && robust && best.scaling.rows)
      contest.simplify({unskewed[0], best.scaling}, kSlight);
  }

  // With scales, the offset of skewed noise cannot be told from the columns' or the rows' own
  // levels, so it must be asked for. Skew moves a mixture's low-rank part from the cells' middle to
  // their mode, which takes decisive evidence. Gaussian noise whose errors are skewed has had that.
  if (open_family && (best.scaling.columns || best.scaling.rows)) return contest.result();
  const std::vector<NoiseRecipe> all = recipes_for(problem, options, contest.clues().skew);
  for (std::size_t r = 1 + open_family; r < all.size(); ++r) {
    const bool is_mixture = best.recipe.family == NoiseFamily::gaussian_mixture;
    contest.challenge({all[r], best.scaling}, is_mixture ? kDecisive : kSlight);
  }
  return contest.result();
}

}  // namespace bayesmf::detail
