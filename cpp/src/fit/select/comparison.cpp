#include "fit/select/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Errors tie unless they differ by both this share and so many standard errors.
constexpr double kTrifle = 0.01, kStandardErrors = 1.5;

// In nats for each cell. Heavy tails alone give a robust fit of a real table up to about 0.13, at
// the cost of larger errors. Shadows on faces give it 0.17 and more, and cars on a road 0.7.
constexpr double kWorthLargerErrors = 0.14;
// A tied cell has no density, so its errors must speak for it, and count for this much.
constexpr double kTiedCell = 2.0;
// What a challenger must gain where errors tie, for being the more complex.
constexpr double kWorthComplexity = 0.004;

bool beats(const Candidate& challenger, const Candidate& incumbent) {
  const double gain = challenger.log_density - incumbent.log_density, tied = incumbent.tied_share;
  if (const int sign = compare_errors(challenger, incumbent))
    return gain + sign * (kWorthLargerErrors + kTiedCell * tied) > 0;
  // The ELBO has seen all the cells, a lone outlier among them. But ties and exact cells inflate it
  // without limit.
  return gain + (tied > 0 || incumbent.exact ? 0.0 : challenger.bound - incumbent.bound) >
         kWorthComplexity;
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
      const bool idle = !gaussian && is_gaussian(c.state.noise) && incumbent->is_gaussian();
      if (c.is_gaussian() == gaussian && !idle && beats(c, *incumbent)) incumbent = &c;
    }
  }
  return *incumbent;
}

}  // namespace bayesmf::detail
