// A censored cell scores log P(the noise reaches beyond its limit), for each component. That is
// bounded below by a parabola in the fit's mean, whose curvature is the cell's weight. For Gaussian
// noise this is the mean-field treatment of the unseen value. The sums that update the noise get
// the moments of the noise beyond the limit.
#include "likelihoods/censored.hpp"

#include <algorithm>
#include <cmath>

#include "factors/standard_tail.hpp"
#include "kernels/dense_panel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

using simd::load;
using simd::Pack;
using simd::splat;
using simd::store;

// Over a typical one. The square of its inverse must leave room in a sum.
template <class T>
constexpr double kLeastDeviation = sizeof(T) == 4 ? 1e-5 : 1e-12;

// The rows of CensoredCells::numbers before the work, and after it.
namespace before {
enum : Index { mean, limit, variance, gain, blur };
}
namespace after {
enum : Index { score = 1, weighted_square, weight, shifted_mean };
}

// A pack of censored cells, mirrored so that each one's residual lies above `limit`.
struct Mirrored {
  Lanes side, limit, variance, blur_variance;
};

// What one component makes of them. `mean` is mirrored too.
struct Tail {
  Lanes log_mass, weight, hazard, mean, square, root;
};

// `log_width` is the log of the integral of the component's score.
Tail gaussian_tail(const double* terms, double log_width, const Mirrored& cells) {
  constexpr double kCertain = 30.0;  // deviations
  const double variance = 0.5 / terms[term::quadratic];
  const Lanes center = cells.side * (terms[term::linear] * variance);
  const Lanes weight = 1.0 / (variance + cells.blur_variance), root = simd::sqrt<double>(weight);
  const Lanes t = -simd::max((cells.limit - center) * root, splat(-kCertain));
  const StandardTail::Summary standard = StandardTail::instance().summary(t);
  const Lanes hazard = standard.mean - t, share = variance * weight;
  const Lanes mean = center + variance * root * hazard;
  return {log_width + standard.entropy + 0.5 * (t * hazard - (kLogTwoPi + 1)),
          weight,
          root * hazard,
          mean,
          mean * mean + variance * (1.0 - share * (1.0 - standard.variance)) +
              share * share * cells.variance,
          Lanes{}};
}

// The density falls by a factor e over the length `near` on the limit's side of the tail, and over
// `far` on the other. A soft limit lengthens both.
Tail laplace_tail(const double* terms, double log_width, const Mirrored& cells) {
  const double absolute = terms[term::absolute], linear = terms[term::linear];
  const auto length = [&](Lanes rate) {
    return simd::sqrt<double>(1.0 / (rate * rate) + 0.5 * cells.blur_variance);
  };
  const Lanes far = length(absolute - cells.side * linear),
              near = length(absolute + cells.side * linear), both = far + near;
  const Lanes sharpening = 2 * absolute / (square(absolute) - square(linear)) / both;
  const auto beyond = cells.limit > 0.0;  // the peak
  const Lanes inside = simd::max(-cells.limit, Lanes{}), outside = simd::max(cells.limit, Lanes{});
  const Lanes cut = simd::exp_nonpositive<double>(-inside / near), mass = both - near * cut;
  const Lanes first = near * (near - cut * (near + inside));
  const Lanes second = 2.0 * near * first - cut * near * inside * inside;
  const Lanes mean = beyond ? outside + far : (far * far - first) / mass;
  const Lanes squared = beyond ? mean * mean + far * far : (2.0 * far * far * far + second) / mass;
  const Lanes weight = both / (near * far * far);
  return {log_width + simd::log<double>(mass / both) - outside / far,
          weight,
          cut / mass,
          sharpening * mean,
          sharpening * sharpening * (squared + cells.variance),
          sharpening * (beyond ? mean : (far * far + first) / mass) +
              sharpening * sharpening * weight * cells.variance / absolute};
}

double log_width_of(const double* terms) {
  const double linear = terms[term::linear], quadratic = terms[term::quadratic],
               absolute = terms[term::absolute];
  return terms[term::constant] +
         (absolute > 0
              ? std::log(2 * absolute / (square(absolute) - square(linear)))
              : (square(linear) / (2 * quadratic) + kLogTwoPi - std::log(2 * quadratic)) / 2);
}

void weigh_censored(const CellModel& model, Index count, Matrix& numbers, CellSums& sums) {
  const Matrix& terms = model.terms;
  const Index components = terms.rows();
  double log_widths[kMostNoiseComponents];
  for (Index k = 0; k < components; ++k) log_widths[k] = log_width_of(terms.row(k));
  const double random_share = model.missing_at_random;
  const Lanes impossible = splat(-1e300), log_random = splat(std::log(random_share + 1e-300));

  Lanes totals[kMostNoiseComponents][statistic::size] = {}, evidence{}, weights{}, scores{};
  for (Index first = 0; first < count; first += kItemsInPack) {
    const auto at = [&](Index part) { return numbers.row(part) + first; };
    const Lanes gain = load(at(before::gain)), blur = load(at(before::blur));
    const auto used = gain != 0.0;
    const Lanes side = gain < 0.0 ? splat(-1.0) : splat(1.0);
    const Mirrored cells{side, side * load(at(before::limit)), load(at(before::variance)),
                         blur * blur};

    // A cell under a soft limit may also have gone missing at random, which says nothing.
    const Lanes at_random = blur > 0.0 ? log_random : impossible;
    Tail tails[kMostNoiseComponents];
    Lanes best = at_random;
    for (Index k = 0; k < components; ++k) {
      Tail& tail = tails[k];
      tail = terms(k, term::absolute) > 0 ? laplace_tail(terms.row(k), log_widths[k], cells)
                                          : gaussian_tail(terms.row(k), log_widths[k], cells);
      tail.log_mass +=
          (blur > 0.0 ? splat(-random_share) : Lanes{}) - 0.5 * tail.weight * cells.variance;
      best = simd::max(best, tail.log_mass);
    }
    Lanes shares[kMostNoiseComponents], total{}, unexplained{};
    if (components == 1 && random_share == 0) {
      shares[0] = total = splat(1.0);
    } else {
      total = unexplained = simd::exp_nonpositive<double>(at_random - best);
      for (Index k = 0; k < components; ++k)
        total += shares[k] = simd::exp_nonpositive<double>(tails[k].log_mass - best);
    }
    // A probability has no unit, so this takes back the Jacobian that every cell is given.
    evidence += used ? best + simd::log<double>(total / (used ? side * gain : total)) : Lanes{};

    const Lanes normalizer = used ? 1.0 / total : Lanes{};
    Lanes weight{}, score{}, weighted_square = unexplained * normalizer, shifted_mean{};
    for (Index k = 0; k < components; ++k) {
      const Tail& tail = tails[k];
      const Lanes phi = shares[k] * normalizer, mean = side * tail.mean;
      weight += phi * tail.weight;
      score += phi * side * tail.hazard;
      weighted_square += phi * (2 * terms(k, term::quadratic) * tail.square +
                                terms(k, term::absolute) * tail.root);
      shifted_mean += phi * terms(k, term::linear) * mean;
      totals[k][statistic::count] += phi;
      totals[k][statistic::mean] += phi * mean;
      totals[k][statistic::square] += phi * tail.square;
      totals[k][statistic::root] += phi * tail.root;
    }
    weights += weight;
    scores += score * score;
    store(at(after::score), score);
    store(at(after::weighted_square), weighted_square);
    store(at(after::weight), weight);
    store(at(after::shifted_mean), shifted_mean);
  }
  for (Index k = 0; k < components; ++k) {
    for (Index t = 0; t < statistic::size; ++t)
      sums.components(k, t) += simd::sum<double>(totals[k][t]);
  }
  sums.log_evidence += simd::sum<double>(evidence);
  sums.weight += simd::sum<double>(weights);
  sums.squared_score += simd::sum<double>(scores);
}

// Moves the censored cells to `scratch`, and leaves them missing. Returns how many there are.
template <class T>
Index gather_censored(const Tile<T>& cells, const CellSides<T>& sides, double floor,
                      CensoredCells& scratch) {
  std::int32_t* places = scratch.places.data();
  Index count = 0;
  for (Index c = 0; c < cells.size; ++c) {
    places[count] = static_cast<std::int32_t>(c);
    count += (sides.censored[c] != 0) & (cells.values[c] == cells.values[c]);
  }
  Matrix& numbers = scratch.numbers;
  double *mean = numbers.row(before::mean), *limit = numbers.row(before::limit),
         *variance = numbers.row(before::variance), *gain = numbers.row(before::gain),
         *blur = numbers.row(before::blur);
  for (Index n = 0; n < count; ++n) {
    const Index c = places[n];
    const double precision = sides.deviations ? sides.deviations[c] : 1.0;
    mean[n] = cells.mean[c];
    limit[n] = cells.values[c] - mean[n];
    variance[n] = std::max<double>(cells.variance[c], 0.0) + floor;
    gain[n] = precision * sides.censored[c];
    blur[n] = sides.blur ? precision * sides.blur[c] : 0.0;
    cells.values[c] = static_cast<T>(kNaN);
  }
  for (Index part = 0; part < numbers.rows(); ++part)
    std::fill_n(numbers.row(part) + count, kItemsInPack, 0.0);
  return count;
}

template <class T>
void scatter_censored(const CensoredCells& scratch, Index count, const Tile<T>& cells) {
  const Matrix& numbers = scratch.numbers;
  const double *mean = numbers.row(before::mean), *score = numbers.row(after::score),
               *weight = numbers.row(after::weight), *squares = numbers.row(after::weighted_square),
               *shifts = numbers.row(after::shifted_mean);
  for (Index n = 0; n < count; ++n) {
    const Index c = scratch.places[n];
    cells.weights[c] = static_cast<T>(weight[n]);
    cells.values[c] = static_cast<T>(cells.centered ? score[n] : score[n] + weight[n] * mean[n]);
    cells.variance[c] = static_cast<T>(squares[n]);
    cells.mean[c] = static_cast<T>(shifts[n]);
  }
}

}  // namespace

template <class T>
void weigh_with_sides(const CellModel& model, const Tile<T>& tile, const CellSides<T>& sides,
                      bool probe, CensoredCells& scratch, CellSums& sums) {
  constexpr Index kLanes = simd::kLanes<T>;
  const Tile<T> cells = tile;
  T* const precisions = sides.deviations;  // their inverses take their place
  const bool cellwise = model.cellwise();
  const Pack<T> least = splat(T(std::max(model.least_deviation, kLeastDeviation<T>)));
  const auto floor = static_cast<T>(model.floor);
  for (Index c = 0; precisions && c < cells.size; c += kLanes) {
    const Pack<T> x = load(cells.values + c),
                  r = x == x ? T(1) / simd::max(load(precisions + c), least) : Pack<T>{};
    if (cellwise) {
      store(precisions + c, r);
      store(cells.values + c, clipped<T>(r * x));
      store(cells.mean + c, clipped<T>(r * load(cells.mean + c)));
      // The floor stands for errors of the fit, which are larger in units of a precise cell's
      // deviation.
      store(cells.variance + c,
            r * r * load(cells.variance + c) + simd::max(r * r - T(1), Pack<T>{}) * floor);
    } else {
      store(cells.weights + c, r * r);
      store(cells.values + c, x == x ? r * r * x : Pack<T>{});
    }
  }
  if (!cellwise) return precisions ? void() : model.weigh(cells, sums);

  const double weight_before = sums.weight, score_before = sums.squared_score;
  const Index count = sides.censored && !model.limits_are_exact
                          ? gather_censored(cells, sides, model.floor, scratch)
                          : 0;
  model.weigh(cells, sums);
  if (count > 0) {
    weigh_censored(model, count, scratch.numbers, sums);
    scatter_censored(scratch, count, cells);
  }
  if (!precisions) return;

  Pack<T> weights{}, scores{};
  for (Index c = 0; c < cells.size; c += kLanes) {
    const Pack<T> r = load(precisions + c), weight = r * r * load(cells.weights + c),
                  value = r * load(cells.values + c);
    store(cells.weights + c, weight);
    store(cells.values + c, value);
    weights += weight;
    scores += value * value;
  }
  if (!probe) return;
  sums.weight = weight_before + simd::sum<T>(weights);
  sums.squared_score = score_before + simd::sum<T>(scores);
}

template void weigh_with_sides(const CellModel&, const Tile<float>&, const CellSides<float>&, bool,
                               CensoredCells&, CellSums&);
template void weigh_with_sides(const CellModel&, const Tile<double>&, const CellSides<double>&,
                               bool, CensoredCells&, CellSums&);

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
