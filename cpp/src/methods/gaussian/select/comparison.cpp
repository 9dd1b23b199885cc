#include "methods/gaussian/select/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Errors tie unless they differ by both this share and so many standard errors.
constexpr double kTrifle = 0.01, kStandardErrors = 1.5;

// Gains in held-out density plus ELBO, in nats for each cell. Heavy tails alone mostly give a
// robust fit of a real matrix less than this, and larger errors. Shadows on faces give it 0.27 and
// more.
constexpr double kWorthLargerErrors = 0.2;
// A tied cell has no density, so its errors must speak for it, and count for this much.
constexpr double kTiedCell = 2.0;
// Where errors tie, a challenger must gain something for being the more complex. It must gain more
// to make a mixture skewed, which moves the low-rank part from the cells' middle to their mode.
constexpr double kWorthComplexity = 0.004, kWorthSkew = 0.06;

bool beats(const Candidate& challenger, const Candidate& incumbent) {
  double gain = challenger.log_density - incumbent.log_density;
  // The ELBO has seen all the cells, a lone outlier among them. But ties and exact cells inflate it
  // without limit, and beside ALAMF's it is looser for Laplace noise at a sharp edge.
  const NoiseFamily family = incumbent.model.recipe.family;
  if (incumbent.tied_share == 0 && !incumbent.exact && family != NoiseFamily::alamf)
    gain += challenger.bound - incumbent.bound;
  if (const int sign = compare_errors(challenger, incumbent)) {
    // Errors that are much larger cost as much as a density that is that much wider.
    const double ratio = mean(challenger.errors) / mean(incumbent.errors);
    return gain + sign * (std::max(kWorthLargerErrors, std::log(ratio)) +
                          kTiedCell * incumbent.tied_share) >
           0;
  }
  const bool skews =
      family == NoiseFamily::gaussian_mixture && challenger.model.recipe.family != family;
  return gain > (skews ? kWorthSkew : kWorthComplexity);
}

}  // namespace

bool errs_more(const Candidate& a, const Candidate& b, int power) {
  std::vector<double> first = a.errors, second = b.errors;
  for (auto* errors : {&first, &second}) {
    for (double& error : *errors) error = std::pow(error, power);
  }
  const Estimate excess = paired_difference(first, second);
  return excess.value >
         std::max(kTrifle * power * mean(second), kStandardErrors * excess.standard_error);
}

int compare_errors(const Candidate& challenger, const Candidate& incumbent) {
  if (errs_more(challenger, incumbent, 2) || errs_more(challenger, incumbent, 1)) return -1;
  return errs_more(incumbent, challenger, 2);
}

const Candidate& winner_of(const std::vector<Candidate>& candidates) {
  const Candidate* incumbent = &candidates[0];
  for (const bool gaussian : {true, false}) {
    for (const Candidate& c : candidates) {
      // A mixture that met no outlier is only Gaussian noise again.
      const bool idle =
          !gaussian && is_gaussian(c.state.likelihood.noise) && incumbent->is_gaussian();
      if (c.is_gaussian() == gaussian && !idle && beats(c, *incumbent)) incumbent = &c;
    }
  }
  return *incumbent;
}

}  // namespace bayesmf::detail
