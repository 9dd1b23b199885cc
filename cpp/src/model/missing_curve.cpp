#include "model/missing_curve.hpp"

#include <algorithm>
#include <cmath>

#include "bayesmf/special.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSampledCells = 5e4, kFewestRows = 64;
constexpr int kRounds = 60;
constexpr double kPriorCells = 3.0;   // that the typical variance is worth to a column's own
constexpr double kSharpest = 0.01;    // a curve's width, over a column's deviation
constexpr double kLeastShare = 1e-4;  // of cells that are missing at random

double below(double z) { return std::erfc(-z / std::sqrt(2.0)) / 2; }

struct Column {
  std::vector<double> values;  // sorted
  double missing = 0.0;
  double unit = 1.0;  // of its width, and of its typical variance
  double mean = 0.0, variance = 1.0, threshold = 0.0;
};

// A parameter that is found by trying a step to either side, which grows while that succeeds.
struct Climber {
  double value = 0.0, step = 0.5;

  template <class Objective>
  void climb(const Objective& objective, double lowest = -kInfinity, double highest = kInfinity) {
    const double now = objective(value);
    for (int turn = 0; turn < 2; ++turn, step = -step) {
      const double next = std::clamp(value + step, lowest, highest);
      if (!(objective(next) > now + 1e-3)) continue;
      value = next, step *= 1.3;
      return;
    }
    step = std::copysign(std::max(std::abs(step) / 2, 0.02), step);
  }
};

// A selection model, fitted by turns: the columns' moments by EM, and the curve by its likelihood.
class Selection {
 public:
  Selection(std::vector<Column> columns, double rows, double empty_columns, bool shared)
      : columns_(std::move(columns)), rows_(rows), empty_(empty_columns), shared_(shared) {
    std::vector<double> all;
    double missing = empty_ * rows_;
    for (Column& c : columns_) {
      all.insert(all.end(), c.values.begin(), c.values.end());
      missing += c.missing;
      if (shared) c.unit = 1.0;
      c.mean = mean(c.values), c.variance = square(c.unit), c.threshold = c.values[0];
    }
    const double first = quantile(all, 0.3 * missing / (missing + all.size()));
    for (Column& c : columns_) c.threshold = shared ? first : c.threshold;
    std::vector<Climber> shifts(shared ? 1 : columns_.size());
    for (int round = 0; round < kRounds; ++round) {
      update_moments();
      for (std::size_t g = 0; g < shifts.size(); ++g) move_thresholds(g, shifts[g]);
      log_width_.climb([&](double w) { return log_chance(w, log_share_.value); },
                       std::log(kSharpest), 3.0);
      // A column's threshold and its chance of values missing at random are confounded.
      if (!shared) continue;
      log_share_.climb([&](double s) { return log_chance(log_width_.value, s); },
                       std::log(kLeastShare), -0.1);
    }
  }

  // n cells locate a threshold to within 1 / n, so each threshold is penalised by log n, as in BIC.
  double evidence() const {
    double total = log_chance(log_width_.value, log_share_.value);
    for (const Column& c : columns_) {
      for (const double x : c.values)
        total -= (std::log(c.variance) + square(x - c.mean) / c.variance) / 2;
    }
    return total - std::log(rows_) * (shared_ ? 1.0 : 1.0 * columns_.size());
  }

  const Column& column(std::size_t place) const { return columns_[place]; }
  double width(const Column& c) const { return std::exp(log_width_.value) * c.unit; }
  double random_share() const { return std::exp(log_share_.value); }
  double typical_variance() const { return typical_; }

  // The level of a column that has lost every cell: the levels' distribution, below where that is
  // as likely as not.
  TruncatedNormalMoments hidden_level() const {
    const Column& c = columns_[0];
    const double top = c.threshold - std::sqrt(typical_ + square(width(c))) *
                                         gaussian_quantile(std::pow(0.5, 1 / rows_));
    const auto depth = truncated_normal_moments(top - level_, 1 / between_);
    return {top - depth.mean, depth.variance};
  }

 private:
  // Of which of a column's cells are missing, given the values of the others.
  static double log_chance(const Column& c, double threshold, double width, double share) {
    const double lost = below((threshold - c.mean) / std::sqrt(c.variance + square(width)));
    double total = c.missing * std::log(share + (1 - share) * lost) +
                   static_cast<double>(c.values.size()) * std::log1p(-share);
    for (auto x = c.values.begin(); x != c.values.end() && *x < threshold + 4 * width; ++x)
      total += std::log(below((*x - threshold) / width) + 1e-4);
    return total;
  }

  double log_chance(double log_width, double log_share) const {
    double total = 0.0;
    for (const Column& c : columns_)
      total += log_chance(c, c.threshold, std::exp(log_width) * c.unit, std::exp(log_share));
    return total;
  }

  void move_thresholds(std::size_t group, Climber& shift) {
    const auto first = columns_.begin() + static_cast<std::ptrdiff_t>(group),
               last = shared_ ? columns_.end() : first + 1;
    shift.value = 0.0;
    shift.climb([&](double by) {
      double total = 0.0;
      for (auto c = first; c != last; ++c)
        total += log_chance(*c, c->threshold + by * c->unit, width(*c), random_share());
      return total;
    });
    for (auto c = first; c != last; ++c) c->threshold += shift.value * c->unit;
  }

  void update_moments() {
    std::vector<double> variances;
    double levels = 0.0, squares = 0.0;
    for (Column& c : columns_) {
      const double spread = std::sqrt(c.variance + square(width(c))),
                   z = (c.threshold - c.mean) / spread, pull = c.variance / spread;
      const double lost = (1 - random_share()) * below(z),
                   low = c.missing * lost / (lost + random_share());
      const auto tail = truncated_normal_moments(z, 1.0);
      const double hazard = tail.mean - z;
      double count = low, sum = -low * pull * hazard,
             square_sum = low * (c.variance - square(pull) * hazard * z);
      for (const double x : c.values) ++count, sum += x - c.mean, square_sum += square(x - c.mean);
      c.mean += sum / count;
      c.variance = (square_sum - sum * sum / count + kPriorCells * typical_ * square(c.unit)) /
                   (count + kPriorCells);
      variances.push_back(c.variance / square(c.unit));
      levels += c.mean, squares += square(c.mean);
    }
    typical_ = std::max(median(variances), 1e-6);
    const auto hidden = hidden_level();
    const double count = columns_.size() + empty_;
    level_ = (levels + empty_ * hidden.mean) / count;
    between_ =
        (squares + empty_ * (square(hidden.mean) + hidden.variance)) / count - square(level_);
    between_ = std::max(between_, typical_ / rows_);
  }

  std::vector<Column> columns_;
  double rows_, empty_;
  bool shared_;
  Climber log_width_{std::log(0.5)}, log_share_{std::log(0.01)};
  double typical_ = 1.0, level_ = 0.0, between_ = 1.0;
};

}  // namespace

Dropout learn_dropout(Executor& executor, const Profile& data) {
  const Shape& shape = data.shape;
  Random random(0, 4);
  const double wanted = std::max(kFewestRows, kSampledCells / shape.columns);
  const Index sampled = std::min(shape.rows, static_cast<Index>(wanted));
  const Matrix cells =
      executor.run(Gather{stratified(shape.rows, sampled, random), all_of(shape.columns)}).cells;
  const double unit = data.common_unit, origin = cells.empty() ? 0.0 : cells(0, cell::value),
               rows = 1.0 * sampled;
  std::vector<Column> all(shape.columns), seen;
  for (Index c = 0; c < cells.rows(); ++c) {
    all[static_cast<Index>(cells(c, cell::column))].values.push_back(
        (cells(c, cell::value) - origin) / unit);
  }
  for (Index j = 0; j < shape.columns; ++j) {
    Column& c = all[j];
    std::sort(c.values.begin(), c.values.end());
    c.missing = rows - c.values.size();
    c.unit = data.units[j] / unit;
    if (!c.values.empty()) seen.push_back(c);
  }
  if (seen.empty() || data.summary.n_missing == 0) return {};

  const double empty = 1.0 * (shape.columns - seen.size());
  const Selection together(seen, rows, empty, true), apart(seen, rows, 0.0, false);
  // One curve that leaves most of the missing values to chance is not what the caller has
  // described.
  const double missing_share = 1 - cells.rows() / (rows * shape.columns);
  const bool shared =
      together.evidence() >= apart.evidence() && together.random_share() < missing_share / 2;
  const Selection& best = shared ? together : apart;
  Dropout dropout{{Matrix(1, shape.columns, kNaN), Matrix(1, shape.columns), best.random_share()}};
  for (Index j = 0, place = 0; j < shape.columns; ++j) {
    if (all[j].values.empty() && (!shared || data.n_observed[j] == 0)) continue;
    const Column& c = best.column(shared ? 0 : place++);
    dropout.curve.thresholds[j] = origin + unit * c.threshold;
    dropout.curve.widths[j] = unit * best.width(c);
  }
  const auto hidden = together.hidden_level();
  dropout.hidden_level = origin + unit * hidden.mean;
  dropout.hidden_deviation = unit * std::sqrt(hidden.variance + together.typical_variance());
  return dropout;
}

}  // namespace bayesmf::detail
