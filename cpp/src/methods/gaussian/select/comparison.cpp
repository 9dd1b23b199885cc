#include "methods/gaussian/select/comparison.hpp"

#include <algorithm>
#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Errors tie unless they differ by both this share and their standard error.
constexpr double kTrifle = 0.01;

// Tied and exact cells inflate a robust fit's ELBO without limit. So it counts only against
// Gaussian noise, and for no more than the held-out density does, or than this.
constexpr double kMostFromBound = 0.1;

// Over the root of the number of cells, the evidence that outweighs larger errors. In a table a
// robust fit's outliers are mostly structure that it has thrown away. Only a large matrix, such as
// a video or a set of faces, can show that they are things apart: cars, or shadows.
constexpr double kWorthLargerErrors = 150;

// Two candidates' errors. Cells that are wild for both would drown the others, and are left out.
class PairedErrors {
 public:
  PairedErrors(const Candidate& a, const Candidate& b, int power) : power_(power) {
    const auto size = [&](const HeldOutError& e) {
      return power == 1 ? e.about_median : square(e.about_mean);
    };
    for (std::size_t c = 0; c < a.errors.size(); ++c) {
      if (a.errors[c].wild && b.errors[c].wild) continue;
      first_.push_back(size(a.errors[c]));
      second_.push_back(size(b.errors[c]));
    }
  }

  bool first_is_larger() const {
    const Estimate excess = paired_difference(first_, second_);
    return excess.value > std::max(power_ * kTrifle * mean(second_), excess.standard_error);
  }
  double log_ratio() const { return first_.empty() ? 0.0 : std::log(mean(first_) / mean(second_)); }

 private:
  int power_;
  std::vector<double> first_, second_;
};

}  // namespace

bool errs_more(const Candidate& a, const Candidate& b) {
  return PairedErrors(a, b, 1).first_is_larger() || PairedErrors(a, b, 2).first_is_larger();
}

double excess_error(const Candidate& a, const Candidate& b) {
  return PairedErrors(a, b, 1).log_ratio();
}

bool beats(const Candidate& challenger, const Candidate& incumbent, double needed, double cells) {
  const double density = challenger.log_density - incumbent.log_density;
  const double bound = incumbent.is_gaussian() ? challenger.bound - incumbent.bound : 0.0;
  if (!(density > 0)) return false;
  if (errs_more(challenger, incumbent))
    return density + std::min(bound, kMostFromBound) > kWorthLargerErrors / std::sqrt(cells);
  // Where cells tie, only smaller errors can show that a fit is better.
  return density + std::min(bound, density) - excess_error(challenger, incumbent) / 2 > needed;
}

}  // namespace bayesmf::detail
