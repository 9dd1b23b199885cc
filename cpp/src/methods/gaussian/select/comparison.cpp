#include "methods/gaussian/select/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Errors tie unless they differ by both this share and their standard error.
constexpr double kTrifle = 0.01;

constexpr double kClearGain = 0.5;   // in held-out density, as planted outliers give
constexpr double kClearShare = 0.1;  // of the absolute error: real tables gain less, and text 0.3
constexpr double kChance = 0.015;    // about the standard error of a gain in held-out density

// Over the root of the number of cells, the evidence that outweighs larger errors. In a table, a
// robust fit's outliers are mostly structure that it has thrown away. Only a large matrix, such as
// a video or a set of faces, can show that they are things apart: cars, or shadows. Their ELBO
// gains at least kMostFromBound, and more than that says nothing, since ties inflate it.
constexpr double kWorthLargerErrors = 150, kMostFromBound = 0.15;
// However large the matrix: the misfit of a long, curved table gives 0.09, and faces 0.15 or more.
constexpr double kLeastForLargerErrors = 0.125;

// A candidate's errors. Cells that are wild for its rival too would drown the others.
struct Errors {
  Errors(const Candidate& own, const Candidate& rival) {
    for (std::size_t c = 0; c < own.errors.size(); ++c) {
      if (own.errors[c].wild && rival.errors[c].wild) continue;
      absolute.push_back(own.errors[c].about_median);
      squared.push_back(square(own.errors[c].about_mean));
    }
  }

  // Their mean changes by the average of the shares by which the absolute error and the RMSE do.
  std::vector<double> losses(const Errors& unit) const {
    const double of_absolute = 2 * mean(unit.absolute), of_squared = 4 * mean(unit.squared);
    std::vector<double> result;
    for (std::size_t c = 0; c < absolute.size(); ++c)
      result.push_back(absolute[c] / of_absolute + squared[c] / of_squared);
    return result;
  }

  std::vector<double> absolute, squared;
};

}  // namespace

double needed_for_mixture(double cells) {
  return std::clamp(kWorthLargerErrors / 5 / std::sqrt(cells), 2 * kSlight, kDecisive);
}

bool errs_more(const Candidate& a, const Candidate& b, double chance) {
  const Errors first(a, b), second(b, a);
  const Estimate excess = paired_difference(first.losses(second), second.losses(second));
  return excess.value > std::max(kTrifle, chance * excess.standard_error);
}

double excess_error(const Candidate& a, const Candidate& b) {
  double first = 0.0, second = 0.0;
  for (const HeldOutError& error : a.errors) first += error.about_median;
  for (const HeldOutError& error : b.errors) second += error.about_median;
  return a.errors.empty() ? 0.0 : std::log(first / second);
}

bool beats(const Candidate& challenger, const Candidate& incumbent, double needed, double cells) {
  const double density = challenger.log_density - incumbent.log_density;
  // The ELBO has seen all the cells, but exact ones inflate it without limit. So it only confirms
  // the density, and is not asked where both fits are robust.
  const double bound = incumbent.is_gaussian() ? challenger.bound - incumbent.bound : density;
  // Chance excuses the larger squared errors of robust noise only as far as it gains in density or
  // in absolute error.
  const bool is_doubted = needed > kSlight && !challenger.is_gaussian();
  const double chance = std::min(density / kClearGain, 1.0) +
                        std::clamp(-excess_error(challenger, incumbent) / kClearShare, 0.0, 2.0);
  const bool errs = errs_more(challenger, incumbent, is_doubted ? chance : 1.0);
  // Slight gains are below what the held-out cells can tell, so there the ELBO may speak first.
  if (needed <= kSlight && incumbent.is_gaussian() && !errs && density > -kChance)
    return density + std::min(bound, kMostFromBound) > needed;
  if (!(density > 0)) return false;
  if (errs) {
    return density + incumbent.is_gaussian() * std::min(bound, kMostFromBound) >
           std::max({needed, kLeastForLargerErrors, kWorthLargerErrors / std::sqrt(cells)});
  }
  // Factors can stand in for scales, with one for each noisy row, and predict nearly as well.
  if (challenger.model.scaling.rows &&
      (errs_more(incumbent, challenger) || 2 * challenger.state.rank <= incumbent.state.rank))
    needed = std::min(needed, kDecisive);
  // Where cells tie, only smaller errors can show that a fit is better.
  return density + std::clamp(bound, 0.0, density) - excess_error(challenger, incumbent) / 2 >
         needed;
}

}  // namespace bayesmf::detail
