#include "impute/columns.hpp"

#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// With fewer cells, two values, a tie or a skew may be chance.
constexpr std::size_t kEnoughCells = 10;
// The logarithm is followed down to this many of its deviations under its mean, which holds all but
// 1 in 30,000 log-normal values. Below, the view is linear, so that any new value has a place in
// it.
constexpr double kLogReach = 4.0;

// Its square, times any precision, is still a float.
double bounded(double z) { return std::clamp(z, -1e6, 1e6); }

struct Moments {
  double mean = 0.0, deviation = 0.0, third = 0.0, fourth = 0.0;
};

Moments moments_of(const std::vector<double>& values) {
  Moments moments{mean(values)};
  for (const double x : values) {
    const double squared = square(x - moments.mean);
    moments.deviation += squared / values.size();
    moments.third += squared * (x - moments.mean) / values.size();
    moments.fourth += square(squared) / values.size();
  }
  moments.deviation = std::sqrt(moments.deviation);
  return moments;
}

// A column keeps its sign, and stops where its values pile up: at a tied end, or just under 1 or
// 100, as shares do. Censored cells may lie beyond any of these.
void find_limits(std::vector<double> values, const std::vector<Bound>& bounds, Index j,
                 Columns& columns) {
  std::sort(values.begin(), values.end());
  const double least = values.front(), most = values.back();
  const auto between = [&](double low, double high) -> std::size_t {
    return std::upper_bound(values.begin(), values.end(), high) -
           std::lower_bound(values.begin(), values.end(), low);
  };
  const std::size_t pile = std::max(kEnoughCells / 2, values.size() / 20);
  const auto is_censored = [&](int side) {
    return std::any_of(bounds.begin(), bounds.end(), [&](Bound b) { return b.side == side; });
  };
  double &floor = columns.floor[j], &ceiling = columns.ceiling[j];
  if (least >= 0) floor = 0;
  if (most <= 0 && least < 0) ceiling = 0;
  for (const double full : {1.0, 100.0}) {
    if (least >= 0 && most <= full && between(full - (full - least) / 50, full) >= pile)
      ceiling = full;
  }
  const bool is_plain = values.size() >= kEnoughCells &&
                        std::none_of(bounds.begin(), bounds.end(), std::mem_fn(&Bound::is_hard));
  const bool two_valued = is_plain && between(least, least) + between(most, most) == values.size();
  if (!is_censored(-1) && (two_valued || between(least, least) >= pile)) floor = least;
  if (!is_censored(1) && (two_valued || between(most, most) >= pile)) ceiling = most;
  for (const Bound& bound : bounds) {
    if (bound.is_hard() && bound.side < 0 && bound.limit <= floor) floor = -kInfinity;
    if (bound.is_hard() && bound.side > 0 && bound.limit >= ceiling) ceiling = kInfinity;
  }
  columns.two_valued[j] = two_valued;
  columns.whole[j] = is_plain && std::all_of(values.begin(), values.end(),
                                             [](double x) { return x == std::floor(x); });
}

// Takes the logarithm of a skewed column: from 0 if it is positive, and otherwise from the origin
// that makes it symmetric. `sign` is that of its skew.
void choose_logarithm(const std::vector<double>& values, double sign, bool censored, Index j,
                      Columns& columns) {
  // From an origin this many deviations away, a logarithm is as good as linear.
  constexpr double kFarOrigin = 20.0;
  const double furthest = kFarOrigin * columns.deviation[j], zero = to_working(columns, j, 0.0);
  std::vector<double> z;
  for (const double x : values) z.push_back(sign * bounded(to_working(columns, j, x)));
  std::sort(z.begin(), z.end());
  std::vector<double> logarithms(z.size());
  const auto from = [&](double origin) {
    std::transform(z.begin(), z.end(), logarithms.begin(),
                   [&](double x) { return std::log(x - origin); });
    return moments_of(logarithms);
  };
  const auto adopt = [&](double origin) {
    const Moments of_logarithms = from(origin);
    columns.log_sign[j] = sign;
    columns.log_origin[j] = origin;
    columns.log_center[j] = of_logarithms.mean;
    columns.log_unit[j] = of_logarithms.deviation;
    // A mean of the largest values, so that the model holds no single one.
    const std::size_t top = std::max<std::size_t>(kEnoughCells / 2, z.size() / 200);
    columns.log_limit[j] = std::log(mean({z.end() - top, z.end()}) - origin);
  };
  if (sign > 0 && z.front() > zero && -zero < furthest) return adopt(zero);
  if (censored) return;  // any other origin could lie above a censored cell

  // An origin nearer than this would only set the ties at the edge apart from the other cells.
  const auto inside = std::upper_bound(z.begin(), z.end(), z.front());
  const double nearest = (inside[(z.end() - inside) / 10] - z.front()) / 2;
  for (double gap = std::max(nearest, 1e-6); gap < furthest; gap *= 1.6) {
    if (from(z.front() - gap).third >= 0) return adopt(z.front() - gap);
  }
}

void find_units(std::vector<double> values, bool censored, Index j, Columns& columns) {
  const double middle = median(values);
  // Values are clipped at what would be 10 deviations of a Gaussian.
  const double clip = 5 * distance_quantile(values, middle, 0.95);
  columns.center[j] = middle;
  if (clip == 0) {
    if (middle != 0) columns.unit[j] = std::abs(middle);
    return;
  }
  // First in units of the clip, so that no square overflows.
  std::vector<double> z, squares;
  for (const double x : values) {
    z.push_back(std::clamp((x - middle) / clip, -1.0, 1.0));
    if (x != middle) squares.push_back(square(z.back()));
  }
  const Moments moments = moments_of(z);
  // This is the deviation of a Gaussian column. It is more for one that is nearly always the same,
  // which would otherwise outweigh the others when it does differ.
  const double unit = std::pow(moments.fourth / 3, 0.25);
  for (double& x : z) x = (x - moments.mean) / unit;
  columns.center[j] = middle + clip * moments.mean;
  columns.unit[j] = clip * unit;
  columns.deviation[j] = columns.log_unit[j] = moments.deviation / unit;
  columns.spread[j] = std::sqrt(mean(squares)) / unit;
  if (z.size() >= kEnoughCells && columns.two_valued[j] == 0)
    choose_logarithm(values, censored || moments.third > 0 ? 1.0 : -1.0, censored, j, columns);
}

bool is_logarithmic(const Columns& columns, View view, Index j) {
  return view == View::logarithmic && columns.log_sign[j] != 0;
}

Bound bound_in_view(const Columns& columns, View view, Index j, Bound bound) {
  const double limit = bounded(to_working(columns, j, bound.limit));
  bound.limit = to_view(columns, view, j, limit);
  bound.softness =
      std::abs(to_view(columns, view, j, limit + bound.softness / columns.unit[j]) - bound.limit);
  if (is_logarithmic(columns, view, j)) bound.side *= static_cast<int>(columns.log_sign[j]);
  return bound;
}

}  // namespace

double distance_quantile(const std::vector<double>& values, double middle, double share) {
  std::vector<double> distances;
  for (const double x : values) {
    if (x != middle) distances.push_back(std::abs(x - middle));
  }
  return quantile(distances, share);
}

Columns describe_columns(const Cells& all, const Matrix& training,
                         const std::vector<bool>& is_indicator) {
  Columns c;
  const Index width = all.columns();
  for (auto* zeros : {&c.center, &c.two_valued, &c.whole, &c.log_sign, &c.log_origin, &c.log_center,
                      &c.log_limit, &c.floor, &c.ceiling})
    zeros->assign(width, 0.0);
  for (auto* ones : {&c.unit, &c.deviation, &c.spread, &c.log_unit}) ones->assign(width, 1.0);
  for (Index j = 0; j < width; ++j) {
    std::vector<double> values = observed_values(all.values, j),
                        kept = observed_values(training, j);
    std::vector<Bound> bounds;
    const auto add = [&](double x) { values.push_back(x), kept.push_back(x); };
    for (Index cell = j; cell < all.values.size(); cell += width) {
      if (all.is_censored(cell)) bounds.push_back(all.bounds[cell]);
      if (all.has_hard_bound(cell)) add(bounds.back().limit);
    }
    if (values.empty()) continue;
    // A few cells do not show a column's spread. The curve under which the rest were lost does.
    if (values.size() < kEnoughCells && !bounds.empty() && !bounds[0].is_hard()) {
      for (const double side : {-1.0, 1.0}) add(bounds[0].limit + side * bounds[0].softness);
    }
    if (is_indicator[j]) {
      c.two_valued[j] = c.ceiling[j] = 1.0;
    } else {
      c.floor[j] = -(c.ceiling[j] = kInfinity);
      find_limits(values, bounds, j, c);
    }
    const bool varies =
        std::adjacent_find(kept.begin(), kept.end(), std::not_equal_to()) != kept.end();
    find_units(varies ? kept : values, !bounds.empty(), j, c);
  }
  return c;
}

bool is_log_of_value(const Columns& columns, Index j) {
  return columns.log_sign[j] > 0 && columns.log_origin[j] == to_working(columns, j, 0.0);
}

double to_view(const Columns& columns, View view, Index j, double z) {
  if (view == View::plain) return z;
  if (columns.log_sign[j] == 0) return z / columns.log_unit[j];
  const double distance = columns.log_sign[j] * z - columns.log_origin[j];
  const double limit = columns.log_limit[j], logarithm = std::log(distance);
  const double bent = logarithm > limit ? limit + std::expm1(logarithm - limit) : logarithm;
  const double y = (bent - columns.log_center[j]) / columns.log_unit[j];
  if (y >= -kLogReach) return y;
  const double nearest = std::exp(columns.log_center[j] - kLogReach * columns.log_unit[j]);
  return -kLogReach - (nearest - distance) / columns.deviation[j];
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
      seen.values[cell++] = is_missing(z) ? z : to_view(columns, view, j, bounded(z));
      if (cells.bounds.empty()) continue;
      const Bound& bound = cells.bounds_of(i)[j];
      seen.bounds.push_back(bound.side == 0 ? bound : bound_in_view(columns, view, j, bound));
    }
  }
  return seen;
}

void moments_from_view(const Columns& columns, View view, Index j, double& mean, double& variance) {
  if (view == View::plain) return;
  const double unit = columns.log_unit[j], sign = columns.log_sign[j];
  mean *= unit;
  variance *= square(unit);
  if (sign == 0) return;
  // A log-normal mean rests on a tail that no data vouch for, so the variance's part is bounded.
  const double lift = std::min(variance / 2, 1.0);
  const double median = columns.log_center[j] + mean, limit = columns.log_limit[j];
  const double slope = std::exp(std::min(median + lift, limit));
  mean = sign * (slope * (1 + std::max(median - limit, 0.0)) + columns.log_origin[j]);
  variance *= square(slope) * (1 + lift);
}

}  // namespace bayesmf::detail::imputer
