#include "methods/gaussian/select/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Errors tie unless they differ by both this share and their standard error.
constexpr double kTrifle = 0.01;

// Tied and exact cells inflate a robust fit's ELBO without limit. So it counts for no more than
// this against Gaussian noise, and not at all against another robust fit.
constexpr double kMostFromBound = 0.1;

// Over the root of the number of cells, the evidence that outweighs larger errors. In a table a
// robust fit's outliers are mostly structure that it has thrown away. Only a large matrix, such as
// a video or a set of faces, can show that they are things apart: cars, or shadows.
constexpr double kWorthLargerErrors = 150;

bool exceed(const std::vector<double>& a, const std::vector<double>& b, double share) {
  const Estimate excess = paired_difference(a, b);
  return excess.value > std::max(share * mean(b), excess.standard_error);
}

}  // namespace

bool errs_more(const Candidate& a, const Candidate& b) {
  return exceed(a.absolute_errors, b.absolute_errors, kTrifle) ||
         exceed(a.squared_errors, b.squared_errors, 2 * kTrifle);
}

bool beats(const Candidate& challenger, const Candidate& incumbent, double needed, double cells) {
  const double most = incumbent.is_gaussian() ? kMostFromBound : 0.0;
  const double bound = std::clamp(challenger.bound - incumbent.bound, -most, most);
  if (errs_more(challenger, incumbent)) {
    const double density = challenger.log_density - incumbent.log_density;
    return density > 0 && density + bound > kWorthLargerErrors / std::sqrt(cells);
  }
  // Wild cells are no evidence, as the screen deals with them. Smaller errors are worth as much as
  // a density that is that much narrower.
  const double density = challenger.screened_density - incumbent.screened_density;
  const double errors = std::log((mean(incumbent.absolute_errors) + 1e-9) /
                                 (mean(challenger.absolute_errors) + 1e-9));
  return density > 0 && density + bound + errors > needed;
}

}  // namespace bayesmf::detail
