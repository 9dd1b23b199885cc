#include "impute/screening.hpp"

#include <numeric>

#include "impute/columns.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail::imputer {
namespace {

// The error of each cell of a row when it is predicted from the others, under a Gaussian. With the
// precision P of the observed cells and their residuals r, it is (P r)_j / P_jj, and its variance
// is 1 / P_jj. Leaving a cell out is one step of Gaussian elimination on P.
class LeaveOneOut {
 public:
  LeaveOneOut(const LocalMixture& global, const Matrix& precision, const double* row)
      : precision_(precision), order_(precision.rows()), pulls_(order_), diagonal_(order_) {
    for (Index j = 0; j < order_; ++j) {
      diagonal_[j] = precision(j, j);
      residuals_.push_back(is_missing(row[j]) ? 0.0 : row[j] - global.means[j]);
      add_multiple(precision.row(j), residuals_[j], order_, pulls_.data());
    }
    for (Index j = 0; j < order_; ++j) {
      if (is_missing(row[j])) leave_out(j);
    }
  }

  bool has(Index j) const { return diagonal_[j] > 0; }
  double residual(Index j) const { return residuals_[j]; }
  double error(Index j) const { return pulls_[j] / diagonal_[j]; }
  double squared_deviations(Index j) const { return pulls_[j] * error(j); }
  Index count() const { return order_ - static_cast<Index>(steps_.size()) / order_; }
  double distance() const {  // Mahalanobis', squared
    return std::inner_product(pulls_.begin(), pulls_.end(), residuals_.begin(), 0.0);
  }

  void leave_out(Index j) {
    steps_.insert(steps_.end(), precision_.row(j), precision_.row(j + 1));
    double* step = &steps_[steps_.size() - order_];
    for (const double* earlier = steps_.data(); earlier < step; earlier += order_)
      add_multiple(earlier, -earlier[j], order_, step);
    const double scale = 1 / std::sqrt(step[j]), pull = pulls_[j] * scale;
    for (Index k = 0; k < order_; ++k) diagonal_[k] -= square(step[k] *= scale);
    add_multiple(step, -pull, order_, pulls_.data());
    diagonal_[j] = residuals_[j] = 0.0;
  }

 private:
  const Matrix& precision_;
  Index order_;
  std::vector<double> residuals_, pulls_, diagonal_, steps_;
};

// Wild cells in one row can hide each other. So the worst are left out one at a time, and all are
// wild up to the last that stands out from what remains (Rosner's generalized ESD test).
std::vector<Index> wild_cells(LeaveOneOut row, const std::vector<double>& spreads) {
  constexpr double kLimit = square(4.0);  // deviations, as in the factorizations' screen
  // The error must also be large for its column: its size in those deviations, times its size in
  // the column's spreads, must reach this. Smaller errors are mostly curves and true extremes,
  // which the mixtures need to see. As it is, the screen adds 1% to the error on the benchmarks'
  // clean tables.
  constexpr double kLeastSize = 25.0;
  std::vector<Index> wild;
  std::size_t confirmed = 0;
  while (static_cast<Index>(wild.size()) < row.count()) {
    // Two cells that only each other can check fit equally badly. Then blame the stranger one.
    const auto blame = [&](Index j) { return row.squared_deviations(j) + square(row.residual(j)); };
    Index worst = -1;
    for (Index j = 0; j < static_cast<Index>(spreads.size()); ++j) {
      const bool is_large =
          row.has(j) &&
          std::sqrt(row.squared_deviations(j)) * std::abs(row.error(j)) > kLeastSize * spreads[j];
      if (is_large && (worst < 0 || blame(j) > blame(worst))) worst = j;
    }
    if (worst < 0) break;
    // Extreme cells that agree with each other have errors that are small beside the row's
    // distance.
    const double misfit = row.squared_deviations(worst);
    if (misfit < std::max(kLimit, row.distance() / std::min(row.count() + 1.0, kLimit))) break;
    row.leave_out(worst);
    wild.push_back(worst);
    // The limit grows in a row that is noisy all over, as it does under Student's t with 4 degrees
    // of freedom.
    if (misfit > kLimit * (4 + row.distance()) / (4.0 + row.count())) confirmed = wild.size();
  }
  wild.resize(confirmed);
  return wild;
}

Matrix precision_of(const LocalMixture& global) {
  const Index order = global.means.columns();
  return solve_positive(unpack_symmetric(global.covariances.data(), order), identity(order));
}

}  // namespace

Screen::Screen(const Imputer& model) : model_(model) {
  for (const ColumnGroup& group : model.groups) {
    plain_precisions_.push_back(precision_of(group.plain.global));
    log_precisions_.push_back(precision_of(group.logarithmic.global));
  }
}

// A cell is wild only if it is so in both views, since a relation may be linear in just one.
Cells Screen::screened(const Cells& cells) const {
  const Columns& columns = model_.columns;
  Cells kept = cells.clone();
  for (std::size_t g = 0; g < model_.groups.size(); ++g) {
    const ColumnGroup& group = model_.groups[g];
    std::vector<double> spreads, log_spreads;
    for (const Index j : group.columns) {
      // The deviation in working units is under 1 in a column with heavy tails, which gets more
      // room.
      spreads.push_back(columns.two_valued[j] != 0
                            ? kInfinity
                            : columns.spread[j] / square(columns.deviation[j]));
      // The logarithm shrinks a wild value too, so less is asked in its view.
      log_spreads.push_back(spreads.back() / columns.deviation[j] / 2);
    }
    const Matrix plain = in_view(columns, View::plain, {cells.values, {}}, group.columns).values;
    for (Index i = 0; i < cells.rows(); ++i) {
      const std::vector<Index> wild =
          wild_cells({group.plain.global, plain_precisions_[g], plain.row(i)}, spreads);
      if (wild.empty()) continue;
      const Cells logs =
          in_view(columns, View::logarithmic, {cells.values.slice(i, i + 1), {}}, group.columns);
      for (const Index k : wild_cells(
               {group.logarithmic.global, log_precisions_[g], logs.values.data()}, log_spreads)) {
        if (std::count(wild.begin(), wild.end(), k)) kept.values(i, group.columns[k]) = kNaN;
      }
    }
  }
  return kept;
}

Matrix Screen::explained_shares(const Matrix& values, const Matrix& clipped) const {
  Matrix shares(values.rows(), values.columns(), kNaN);
  for (std::size_t g = 0; g < model_.groups.size(); ++g) {
    const ColumnGroup& group = model_.groups[g];
    const Matrix plain = in_view(model_.columns, View::plain, {clipped, {}}, group.columns).values;
    for (Index i = 0; i < values.rows(); ++i) {
      const LeaveOneOut row(group.plain.global, plain_precisions_[g], plain.row(i));
      for (Index k = 0; k < plain.columns(); ++k) {
        const Index j = group.columns[k];
        if (row.has(k) && values(i, j) != clipped(i, j))
          shares(i, j) = 1 - row.error(k) / row.residual(k);
      }
    }
  }
  return shares;
}

// Cells are alike within a factor of 2 of their median distance from the column's center. By chance
// the mean share of five is about 0.05.
std::vector<Index> minorities(const Matrix& values, const Matrix& shares, const Columns& columns) {
  std::vector<Index> all;
  for (Index j = 0; j < values.columns(); ++j) {
    for (const double side : {-1.0, 1.0}) {
      const auto distance = [&](Index cell) { return side * (values[cell] - columns.center[j]); };
      std::vector<Index> suspects, alike;
      std::vector<double> distances, explained;
      for (Index cell = j; cell < values.size(); cell += values.columns()) {
        if (is_missing(shares[cell]) || distance(cell) < 0) continue;
        suspects.push_back(cell);
        distances.push_back(distance(cell));
      }
      const double usual = median(distances);
      for (const Index cell : suspects) {
        if (distance(cell) < usual / 2 || distance(cell) > 2 * usual) continue;
        alike.push_back(cell);
        explained.push_back(shares[cell]);
      }
      if (alike.size() >= 5 && mean(explained) > 0.15)
        all.insert(all.end(), alike.begin(), alike.end());
    }
  }
  return all;
}

Matrix clipped(const Matrix& values) {
  Matrix result = values.clone();
  for (Index j = 0; j < values.columns(); ++j) {
    std::vector<double> observed = observed_values(values, j);
    // This is 5 deviations of a Gaussian, and holds while under a tenth of the cells are wild.
    const double middle = median(observed), reach = 3 * distance_quantile(observed, middle, 0.9);
    for (Index i = 0; i < values.rows(); ++i)
      result(i, j) = std::clamp(values(i, j), middle - reach, middle + reach);
  }
  return result;
}

}  // namespace bayesmf::detail::imputer
