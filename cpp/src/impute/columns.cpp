#include "impute/columns.hpp"

#include <algorithm>

#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// A cell this many times further from the median than the next one inward is no measurement. Even
// in a Cauchy sample only the outermost cell is, and in one sample of 30.
constexpr double kWildGap = 30.0;
// Spreads and skews are taken from values clipped at this many times their 95% distance from the
// median: 10 deviations of a Gaussian.
constexpr double kClip = 5.0;
// With fewer cells, two values or a tie may be chance.
constexpr std::size_t kEnoughCells = 10;
// With fewer, so may a column that ends just under 1 or 100.
constexpr std::size_t kCellsForShares = 50;
// A value that holds this share of a column, at one of its ends, is a cap.
constexpr double kCapShare = 0.05;
// A positive column whose mean is more deviations than this from 0 has a logarithm that is as good
// as linear, and its origin is better found from its skew.
constexpr double kFarFromZero = 20.0;

struct Spread {
  double mean = 0.0, deviation = 0.0, third_moment = 0.0;
};

Spread spread_of(const std::vector<double>& values) {
  Spread spread{mean(values)};
  for (const double x : values) {
    spread.deviation += square(x - spread.mean);
    spread.third_moment += square(x - spread.mean) * (x - spread.mean);
  }
  spread.deviation = std::sqrt(spread.deviation / static_cast<double>(values.size()));
  return spread;
}

// The distances from the median of the last cell that is not wild, and of the clip.
struct Reach {
  double last = 0.0, clip = 0.0;
};

Reach reach_of(const std::vector<double>& values, double middle) {
  std::vector<double> distances;
  for (const double x : values) {
    if (x != middle) distances.push_back(std::abs(x - middle));
  }
  if (distances.empty()) return {};
  std::sort(distances.begin(), distances.end());
  std::size_t last = distances.size() - 1;
  if (values.size() >= kEnoughCells) {
    last = last * 9 / 10;  // at most a tenth are wild
    while (last + 1 < distances.size() && distances[last + 1] <= kWildGap * distances[last]) ++last;
  }
  return {distances[last], kClip * distances[last * 95 / 100]};
}

// The floor and the ceiling that sorted values show. Censored cells may lie beyond any of them.
void find_limits(const std::vector<double>& sorted, const std::vector<Bound>& bounds, Index j,
                 Columns& columns) {
  const double least = sorted.front(), most = sorted.back();
  const auto ties = [&](double x) {
    return static_cast<std::size_t>(std::count(sorted.begin(), sorted.end(), x));
  };
  const auto is_cap = [&](double x) {
    return ties(x) >= kEnoughCells / 2 && ties(x) >= kCapShare * sorted.size();
  };
  const auto is_censored = [&](int side) {
    return std::any_of(bounds.begin(), bounds.end(), [&](Bound b) { return b.side == side; });
  };
  double &floor = columns.floor[j], &ceiling = columns.ceiling[j];
  if (least >= 0) floor = 0;
  if (most <= 0) ceiling = 0;
  const bool enough = sorted.size() >= kEnoughCells;
  for (const double full : {1.0, 100.0}) {  // shares and percentages
    if (sorted.size() >= kCellsForShares && least >= 0 && least < full / 2 && most <= full &&
        most > 0.9 * full)
      ceiling = full;
  }
  const bool has_limit = std::any_of(bounds.begin(), bounds.end(), std::mem_fn(&Bound::is_hard));
  const bool two_valued = enough && ties(least) + ties(most) == sorted.size() && !has_limit;
  if (!is_censored(-1) && (two_valued || least == most || is_cap(least))) floor = least;
  if (!is_censored(1) && (two_valued || least == most || is_cap(most))) ceiling = most;
  for (const Bound& bound : bounds) {
    if (bound.is_hard() && bound.side < 0 && bound.limit <= floor) floor = -kInfinity;
    if (bound.is_hard() && bound.side > 0 && bound.limit >= ceiling) ceiling = kInfinity;
  }
  columns.two_valued[j] = two_valued;
  columns.whole[j] =
      enough && !has_limit &&
      std::all_of(sorted.begin(), sorted.end(), [](double x) { return x == std::floor(x); });
}

// Takes the logarithm of a skewed column: from 0 if it is positive, and otherwise from the origin
// that makes it symmetric. `z` is sorted, and in working units.
void choose_logarithm(std::vector<double> z, bool censored, Index j, Columns& columns) {
  const Spread spread = spread_of(z);
  columns.log_unit[j] = spread.deviation;
  if (z.size() < kEnoughCells || columns.two_valued[j] != 0) return;
  const double sign = spread.third_moment > 0 ? 1.0 : -1.0, zero = to_working(columns, j, 0.0);
  std::vector<double> logarithms(z.size());
  const auto from = [&](double origin) {
    std::transform(z.begin(), z.end(), logarithms.begin(),
                   [&](double x) { return std::log(sign * x - origin); });
    return spread_of(logarithms);
  };
  const auto adopt = [&](double origin) {
    const Spread of_logarithms = from(origin);
    columns.log_sign[j] = sign;
    columns.log_origin[j] = origin;
    columns.log_center[j] = of_logarithms.mean;
    columns.log_unit[j] = of_logarithms.deviation;
  };
  if (sign > 0 && columns.lowest[j] > zero && -zero < kFarFromZero * spread.deviation)
    return adopt(zero);
  if (censored) return;  // any other origin could lie above a censored cell

  if (sign < 0) std::reverse(z.begin(), z.end());
  const double edge = sign > 0 ? columns.lowest[j] : -columns.highest[j];
  const auto inside = std::find_if(z.begin(), z.end(), [&](double x) { return sign * x > edge; });
  if (inside == z.end()) return;
  // An origin nearer than this would only set the ties at the edge apart from the other cells.
  const double nearest = (sign * inside[(z.end() - inside) / 10] - edge) / 2;
  for (double gap = std::max(nearest, 1e-6); gap < kFarFromZero * spread.deviation; gap *= 1.6) {
    if (from(edge - gap).third_moment >= 0) return adopt(edge - gap);
  }
}

void describe(std::vector<double> values, const std::vector<Bound>& bounds, Index j,
              Columns& columns) {
  const double middle = median(values);
  const Reach reach = reach_of(values, middle);
  const auto is_wild = [&](double x) { return std::abs(x - middle) > reach.last; };
  values.erase(std::remove_if(values.begin(), values.end(), is_wild), values.end());
  std::sort(values.begin(), values.end());
  find_limits(values, bounds, j, columns);
  columns.center[j] = middle;
  if (reach.last == 0) {
    if (middle != 0) columns.unit[j] = std::abs(middle);
    return;
  }

  // In units of the clip, so that no square overflows.
  std::vector<double> z;
  for (const double x : values) z.push_back(std::clamp((x - middle) / reach.clip, -1.0, 1.0));
  const Spread spread = spread_of(z);
  // Between the deviation and the range, so that a column which is nearly always the same does not
  // outweigh the others when it does differ.
  const double unit = std::sqrt(spread.deviation * (z.back() - z.front()) / 4);
  for (double& x : z) x = (x - spread.mean) / unit;
  columns.center[j] = middle + reach.clip * spread.mean;
  columns.unit[j] = reach.clip * unit;
  columns.deviation[j] = spread.deviation / unit;
  columns.lowest[j] = to_working(columns, j, values.front());
  columns.highest[j] = to_working(columns, j, values.back());
  columns.fence[j] = kWildGap * reach.last / columns.unit[j];
  choose_logarithm(std::move(z), !bounds.empty(), j, columns);
}

// The argument of the logarithm. A new value may come nearer the origin than any training cell,
// or go further
// from it, but only by so many times.
double from_origin(const Columns& columns, Index j, double z) {
  constexpr double kMostNearer = 4.0, kMostFurther = 1.5;
  const double sign = columns.log_sign[j], origin = columns.log_origin[j];
  const double edge = sign > 0 ? columns.lowest[j] : -columns.highest[j];
  const double far_edge = sign > 0 ? columns.highest[j] : -columns.lowest[j];
  return std::min(std::max(sign * z - origin, (edge - origin) / kMostNearer),
                  (far_edge - origin) * kMostFurther);
}

bool is_logarithmic(const Columns& columns, View view, Index j) {
  return view == View::logarithmic && columns.log_sign[j] != 0;
}

Bound bound_in_view(const Columns& columns, View view, Index j, Bound bound) {
  const double limit =
      std::clamp(to_working(columns, j, bound.limit), -columns.fence[j], columns.fence[j]);
  bound.limit = to_view(columns, view, j, limit);
  bound.softness /= columns.unit[j] * (view == View::plain ? 1.0 : columns.log_unit[j]);
  if (is_logarithmic(columns, view, j)) {
    bound.side *= static_cast<int>(columns.log_sign[j]);
    bound.softness /= from_origin(columns, j, limit);
  }
  return bound;
}

Columns described(const Cells& sample) {
  Columns c;
  const Index width = sample.columns();
  for (auto* zeros : {&c.center, &c.two_valued, &c.whole, &c.lowest, &c.highest, &c.log_sign,
                      &c.log_origin, &c.log_center})
    zeros->assign(width, 0.0);
  for (auto* ones : {&c.unit, &c.deviation, &c.fence, &c.log_unit}) ones->assign(width, 1.0);
  c.floor.assign(width, -kInfinity);
  c.ceiling.assign(width, kInfinity);
  for (Index j = 0; j < width; ++j) {
    std::vector<double> values;
    std::vector<Bound> bounds;
    for (Index cell = j; cell < sample.values.size(); cell += width) {
      if (!is_hole(sample.values[cell])) values.push_back(sample.values[cell]);
      if (!sample.is_censored(cell)) continue;
      bounds.push_back(sample.bounds[cell]);
      if (bounds.back().is_hard()) values.push_back(bounds.back().limit);
    }
    // A few cells do not show a column's spread. The curve under which the rest were lost does.
    if (!values.empty() && values.size() < kEnoughCells && !bounds.empty() &&
        !bounds[0].is_hard()) {
      for (const double side : {-1.0, 1.0})
        values.push_back(bounds[0].limit + side * bounds[0].softness);
    }
    if (values.empty()) {
      c.floor[j] = c.ceiling[j] = 0.0;
    } else {
      describe(std::move(values), bounds, j, c);
    }
  }
  return c;
}

}  // namespace

Columns describe_columns(const Cells& all, const Cells& training) {
  const Columns of_all = described(all);
  Columns columns = described(training);
  columns.floor = of_all.floor;
  columns.ceiling = of_all.ceiling;
  columns.two_valued = of_all.two_valued;
  columns.whole = of_all.whole;
  for (Index j = 0; j < all.columns(); ++j) {
    if (columns.lowest[j] < columns.highest[j]) {
      columns.fence[j] = of_all.fence[j] * (of_all.unit[j] / columns.unit[j]);
      continue;
    }
    // Nothing but held-out cells shows that this column varies, if it does.
    for (const auto part : {&Columns::center, &Columns::unit, &Columns::deviation, &Columns::lowest,
                            &Columns::highest, &Columns::fence, &Columns::log_unit})
      (columns.*part)[j] = (of_all.*part)[j];
  }
  return columns;
}

double to_view(const Columns& columns, View view, Index j, double z) {
  if (view == View::plain) return z;
  if (columns.log_sign[j] == 0) return z / columns.log_unit[j];
  // Beyond the reach of the logarithm the view goes on in deviations, so that a wild cell stands
  // out.
  const double distance = from_origin(columns, j, z);
  const double excess = distance - (columns.log_sign[j] * z - columns.log_origin[j]);
  return (std::log(distance) - columns.log_center[j]) / columns.log_unit[j] -
         excess / columns.deviation[j];
}

double from_view(const Columns& columns, View view, Index j, double y) {
  double variance = 0.0;
  moments_from_view(columns, view, j, y, variance);
  return y;
}

Cells in_view(const Columns& columns, View view, const Cells& cells,
              const std::vector<Index>& chosen) {
  Cells seen{Matrix::uninitialized(cells.rows(), static_cast<Index>(chosen.size())), {}};
  for (Index i = 0, cell = 0; i < cells.rows(); ++i) {
    for (const Index j : chosen) {
      const double z = to_working(columns, j, cells.values(i, j));
      seen.values[cell++] = std::abs(z) <= columns.fence[j] ? to_view(columns, view, j, z) : kNaN;
      if (cells.bounds.empty()) continue;
      const Bound& bound = cells.bounds_of(i)[j];
      seen.bounds.push_back(bound.side == 0 ? bound : bound_in_view(columns, view, j, bound));
    }
  }
  return seen;
}

void moments_from_view(const Columns& columns, View view, Index j, double& mean, double& variance) {
  if (view == View::plain) return;
  mean *= columns.log_unit[j];
  variance *= square(columns.log_unit[j]);
  const double sign = columns.log_sign[j], origin = columns.log_origin[j];
  if (sign == 0) return;
  // A log-normal mean rests on a tail that no data vouch for. So the variance is bounded, and the
  // mean goes only a little beyond the training cells.
  constexpr double kMostVariance = 2.0, kMostGrowth = 1.25;
  variance = std::min(variance, kMostVariance);
  const double furthest = (sign > 0 ? columns.highest[j] : -columns.lowest[j]) - origin;
  const double size =
      std::min(std::exp(columns.log_center[j] + mean + variance / 2), kMostGrowth * furthest);
  mean = sign * (size + origin);
  variance *= square(size) * (1 + variance / 2);
}

}  // namespace bayesmf::detail::imputer
