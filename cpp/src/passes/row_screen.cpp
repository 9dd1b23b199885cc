#include "passes/row_screen.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "kernels/count_cells.hpp"
#include "likelihoods/density.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

using simd::load;
using simd::store;
using Doubles = simd::Pack<double>;
constexpr Index kLanes = simd::kLanes<double>;

// A factor that rests on one column explains a wild cell there exactly as well as leaving the cell
// out does. This discount on the scores' distances settles that tie against the cell.
constexpr double kScoreDiscount = 0.9;
// The least 1 - h that rounding leaves any digits of.
constexpr double kLeastRest = 1e-10;
constexpr double kMedianPrecision = 1.005;  // as a ratio

BAYESMF_INLINE Doubles products(const double* a, const double* b, Index size) {
  Doubles total{};
  for (Index p = 0; p < size; p += kLanes) total += load(a + p) * load(b + p);
  return total;
}

// The sum of term(i) for i below n, in four chains that do not wait for each other.
template <class Term>
BAYESMF_INLINE Doubles sum_over(Index n, const Term& term) {
  Doubles a{}, b{}, c{}, d{};
  Index i = 0;
  for (; i + 4 <= n; i += 4) a += term(i), b += term(i + 1), c += term(i + 2), d += term(i + 3);
  for (; i < n; ++i) a += term(i);
  return (a + b) + (c + d);
}

BAYESMF_INLINE void add_multiple(double factor, const double* from, Index size, double* to) {
  for (Index p = 0; p < size; p += kLanes) store(to + p, load(to + p) + factor * load(from + p));
}

}  // namespace

RowScreen::RowScreen(const AlignedMatrix<double>& loadings, Index order, double most_row_factor,
                     Doubt doubt)
    : loadings_(loadings),
      order_(order),
      most_row_factor_(most_row_factor),
      doubt_(std::move(doubt)),
      covariance_(order, order),
      vectors_(kVectors, order) {
  vectors_.clear();
}

void RowScreen::begin(const double* prior_precision, const AlignedMatrix<double>* covariance) {
  prior_ = prior_precision;
  precision_.assign(prior_, prior_ + order_);
  cells.clear();
  if (covariance) {
    std::copy(covariance->row(0), covariance->row(order_), covariance_.row(0));
    return;
  }
  covariance_.clear();
  for (Index k = 0; k < order_; ++k) covariance_.row(k)[k] = 1 / prior_[k];
}

// Leaves S v in kGain, and returns v'Sv.
double RowScreen::project(const double* v) {
  const Index size = vectors_.stride();
  double* gain = vectors_.row(kGain);
  for (Index p = 0; p < size; p += kLanes) {
    store(gain + p, sum_over(order_, [&](Index k) { return v[k] * load(covariance_.row(k) + p); }));
  }
  return std::max(simd::sum<double>(products(gain, v, size)), 0.0);
}

// Of the equation that was projected last, by the Sherman-Morrison formula.
void RowScreen::change_weight(double change, double variance, double residual) {
  const double *gain = vectors_.row(kGain),
               factor = change / std::max(1 + change * variance, kLeastRest);
  add_multiple(factor * residual, gain, vectors_.stride(), vectors_.row(kScores));
  for (Index k = 0; k < order_; ++k)
    add_multiple(-factor * gain[k], gain, vectors_.stride(), covariance_.row(k));
}

double RowScreen::variance_at(Index column) { return project(loadings_.row(column)); }

void RowScreen::count_in(Index column, double weight) {
  change_weight(weight, variance_at(column), 0.0);
}

void RowScreen::solve(const double* unlisted) {
  const Index size = vectors_.stride();
  double* sums = vectors_.row(kSums);
  for (Index p = 0; p < size; p += kLanes) {
    const Doubles listed = sum_over(static_cast<Index>(cells.size()), [&](Index place) {
      const Cell& c = cells[place];
      return (c.left_out ? 0.0 : c.weight * c.value) * load(loadings_.row(c.column) + p);
    });
    store(sums + p, unlisted ? listed + load(unlisted + p) : listed);
  }
  project(sums);
  std::copy_n(vectors_.row(kGain), size, vectors_.row(kScores));
}

void RowScreen::prepare() {
  const std::size_t padded = round_up(static_cast<Index>(cells.size()), kLanes);
  for (auto* each : {&values_, &sharpness_, &sizes_, &suspect_from_}) each->assign(padded, 0.0);
  loadings_of_.assign(padded, loadings_.row(0));
  for (std::size_t c = 0; c < cells.size(); ++c) {
    const Cell& own = cells[c];
    values_[c] = own.value;
    sharpness_[c] = own.slack > 0 ? own.weight / (1 + own.weight * own.slack) : own.weight;
    suspect_from_[c] = square(std::max(1 - own.leverage, 0.0));
    loadings_of_[c] = loadings_.row(own.column);
  }
}

// Sets the residuals' sizes, and the limit from their median.
void RowScreen::scan(Index n_unlisted) {
  const auto count = static_cast<Index>(cells.size());
  const Index size = vectors_.stride();
  const double* own = scores();
  const auto fit_at = [&](Index c) { return products(own, loadings_of_[c], size); };
  for (Index c = 0; c < count; c += kLanes) {
    const Doubles residuals = load(&values_[c]) - lane_sums<double>(fit_at, c);
    store(&sizes_[c], residuals * residuals * load(&sharpness_[c]));
  }
  // Counting is many times as quick as sorting, so the median is found by bisection.
  const auto is_noisier_than = [&](double factor) {
    const double median = square(factor / kDeviationsInMedian);
    Doubles larger{};
    for (Index c = 0; c < count; c += kLanes)
      larger += load(&sizes_[c]) > median ? simd::splat(1.0) : Doubles{};
    return 2 * simd::sum<double>(larger) > count + n_unlisted;
  };
  double low = 1.0, high = is_noisier_than(1.0) ? std::min(most_row_factor_, 1e100) : 1.0;
  while (high > kMedianPrecision * low) {
    const double middle = std::sqrt(low) * std::sqrt(high);
    (is_noisier_than(middle) ? low : high) = middle;
  }
  limit_ = kWildLimit * high;
}

RowScreen::Judgement RowScreen::judge(Index equation) {
  if (equation < 0) {
    const Index k = ~equation;
    double* unit = vectors_.row(kUnit);
    unit[k] = 1.0;
    const double variance = project(unit),
                 rest = std::max(1 - precision_[k] * variance, kLeastRest);
    unit[k] = 0.0;
    const double error = -scores()[k] / rest, spread = variance / rest + 1 / prior_[k];
    return {equation, kScoreDiscount * std::abs(error) / (kWildLimit * std::sqrt(spread)),
            error,    -scores()[k],
            variance, precision_[k] != prior_[k]};
  }
  const Cell& c = cells[equation];
  const double *v = loadings_.row(c.column), weight = c.left_out ? 0.0 : c.weight;
  const double variance = project(v), rest = std::max(1 - weight * variance, kLeastRest);
  const double residual = c.value - simd::sum<double>(products(scores(), v, vectors_.stride()));
  const double error = residual / rest, spread = variance / rest + 1 / c.weight + c.slack;
  double limit = limit_ * std::sqrt(spread);
  if (doubt_ && std::abs(error) > limit) {
    double* without = vectors_.row(kWithout);
    std::copy_n(scores(), vectors_.stride(), without);
    add_multiple(-weight * error, vectors_.row(kGain), vectors_.stride(), without);
    // If this cell is huge, those scores are mostly rounding. No doubt excuses such a cell.
    const double doubt = std::min(doubt_(c.column, without), 1e6 * spread);
    limit = std::max(limit, kWildLimit * std::sqrt(spread + doubt));
  }
  return {equation, std::abs(error) / limit, error, residual, variance, c.left_out};
}

// Leaves out the equation that was judged last, or takes it back. Returns the squared change of
// the row's fit, summed over its cells, in units of their noise.
double RowScreen::flip(const Judgement& judged) {
  double change = 0.0;
  if (judged.equation < 0) {
    double& precision = precision_[~judged.equation];
    const double wanted = judged.left_out ? prior_[~judged.equation] : 1 / square(judged.error);
    change = wanted - std::exchange(precision, wanted);
  } else {
    Cell& c = cells[judged.equation];
    c.left_out = !c.left_out;
    change = c.left_out ? -c.weight : c.weight;
  }
  change_weight(change, judged.variance, judged.residual);
  return square(change * judged.residual) * judged.variance /
         std::max(1 + change * judged.variance, kLeastRest);
}

// The equations that should be left out, the worst first; or if there are none, those that should
// come back.
std::vector<RowScreen::Judgement> RowScreen::suspects(bool judges_cells) {
  std::vector<Judgement> wild, tame;
  const auto consider = [&](Index equation) {
    const Judgement judged = judge(equation);
    if ((judged.distance > 1) != judged.left_out) (judged.left_out ? tame : wild).push_back(judged);
  };
  for (Index k = 0; k < order_; ++k) {
    // Its squared distance is the left side below over `rest`, so most need no exact judgement.
    const double rest = 1 - precision_[k] * covariance_.row(k)[k];
    if (precision_[k] != prior_[k] || square(scores()[k]) * prior_[k] > kWildLimit * rest)
      consider(~k);
  }
  for (Index c = 0; c < static_cast<Index>(cells.size()) && judges_cells; ++c) {
    if (sizes_[c] >= suspect_from_[c] * square(limit_) || cells[c].left_out) consider(c);
  }
  // A cell's distance is comparable to a score's under the same limit.
  const auto size = [&](const Judgement& j) {
    return j.distance * (j.equation < 0 ? kWildLimit : limit_);
  };
  std::sort(wild.begin(), wild.end(),
            [&](const auto& a, const auto& b) { return size(a) > size(b); });
  return wild.empty() ? tame : wild;
}

void RowScreen::run(bool judges_cells, Index n_unlisted, const double* unlisted) {
  // The suspects are taken in their order until the fit has moved by this share of the limit, in
  // root mean square over the cells. In a short row that is after each one.
  constexpr double kStale = 0.05;
  const double count = static_cast<double>(cells.size()) + n_unlisted;
  limit_ = kWildLimit;
  solve(unlisted);
  if (judges_cells) prepare();
  // Each round changes something, so only a cycle can outlast this.
  for (Index round = 0; round < 2 * order_ + 16; ++round) {
    if (judges_cells) scan(n_unlisted);
    double moved = 0.0;
    for (const Judgement& suspect : suspects(judges_cells)) {
      const Judgement now = judge(suspect.equation);
      if (moved > count * square(kStale * limit_ * std::max(now.distance, 1.0))) break;
      if ((now.distance > 1) != now.left_out) moved += flip(now);
    }
    if (moved <= count * square(kStale * limit_)) return;
    if (moved > 1e12) solve(unlisted);  // the scores have lost their digits
  }
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
