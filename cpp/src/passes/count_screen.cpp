#include "passes/count_screen.hpp"

#include <cmath>

#include "factors/gamma_posterior.hpp"
#include "kernels/count_cells.hpp"
#include "likelihoods/density.hpp"
#include "likelihoods/negative_binomial.hpp"
#include "passes/row_workers.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

constexpr double kLeastMean = 1e-12;  // keeps a cell that no component has out of a division

// Whether a count's normal score can be beyond `least`. That of a count above its mean is at most
// about its Poisson deviance residual, which takes a fortieth of the time.
bool may_exceed(double count, double mean, double least) {
  constexpr double kAllowance = 0.5;
  return count <= mean ||
         2 * (count * std::log(count / mean) - count + mean) > square(least - kAllowance);
}

// One thread's rows: screens them if there is a limit, and otherwise measures them.
class ScreenWorker {
 public:
  ScreenWorker(const RowBlock& block, const ScreenedColumns& columns, const RowState& from,
               double limit, Matrix* table, std::vector<Matrix>* lists)
      : block_(block),
        from_(from),
        limit_(limit),
        table_(*table),
        lists_(lists),
        screen_(columns) {}

  void work(const Index* rows, Index count) {
    for (const Index* i = rows; i < rows + count; ++i) {
      screen_.load(block_.cells.values, *i, from_.factor.mean.row(*i));
      if (!lists_) {
        screen_.measure(table_.row(*i));
        continue;
      }
      const Index row = block_.first_row + *i;
      (*lists_)[*i] = screen_.run(row, left_out_in(from_.left_out, row), limit_);
      std::copy(screen_.scores().begin(), screen_.scores().end(), table_.row(*i));
    }
  }

  void flush() {}

 private:
  const RowBlock& block_;
  const RowState& from_;
  const double limit_;
  Matrix& table_;
  std::vector<Matrix>* lists_;
  CountScreen screen_;
};

void visit_rows(const RowBlock& block, const CountComparison& request, double limit, Matrix& table,
                std::vector<Matrix>* lists) {
  const double work = 16 * stored_in_row(block.cells.values) * (request.columns.columns() + 8);
  for (const RowGroup& group : groups_of(block)) {
    const ScreenedColumns columns(request, request.variances, group);
    work_on_rows<ScreenWorker>(block, group.rows, work, columns, row_state(request.rows.stored),
                               limit, &table, lists);
  }
}

}  // namespace

Matrix left_out_in(const Matrix& list, Index row) {
  Index first = 0, end = list.rows();
  while (first < end) {
    const Index middle = (first + end) / 2;
    list(middle, cell::row) < row ? first = middle + 1 : end = middle;
  }
  while (end < list.rows() && list(end, cell::row) == row) ++end;
  return first < end ? list.slice(first, end) : Matrix();
}

ScreenedColumns::ScreenedColumns(const CountColumnsFit& fit, const Matrix& of_loadings,
                                 const RowGroup& group)
    : model(fit.model),
      variances(of_loadings),
      factors(group.factors(fit)),
      loadings(fit.columns.rows(), std::max<Index>(fit.columns.columns(), 1)),
      totals(fit.columns.columns()),
      by_share(all_of(fit.columns.rows())) {
  loadings.clear();
  for (Index j = 0; j < loadings.rows(); ++j) {
    for (Index k = 0; k < fit.columns.columns(); ++k)
      totals[k] += loadings.row(j)[k] = factors[j] * fit.columns(j, k);
  }
  std::stable_sort(by_share.begin(), by_share.end(),
                   [&](Index a, Index b) { return model.shares[a] > model.shares[b]; });
}

CountScreen::CountScreen(const ScreenedColumns& columns)
    : columns_(columns),
      rank_(static_cast<Index>(columns.totals.size())),
      screen_(columns.loadings, std::max<Index>(rank_, 1), kInfinity),
      is_listed_(columns.loadings.rows()) {}

void CountScreen::load(const MatrixView& X, Index row, const double* scores) {
  scores_.assign(scores, scores + rank_);
  cells_.clear();
  double total = 0.0;
  Index stored = 0;
  const double unstored = for_each_stored(X, row, [&](Index j, double x) {
    if (x != 0) cells_.push_back({j, x}), total += x;
    ++stored;
  });
  observed_ = columns_.loadings.rows();
  if (total != total || (unstored != 0 && stored < observed_)) {
    cells_.clear();
    for_each_observed(X, row, [&](Index j, double x) { cells_.push_back({j, x}); });
    observed_ = static_cast<Index>(cells_.size());
  } else {
    for (const Cell& cell : cells_) is_listed_[cell.column] = true;
    for (const Index j : columns_.by_share) {
      if (columns_.model.shares[j] * total < 1) break;
      if (!is_listed_[j]) cells_.push_back({j, 0.0});
    }
    for (const Cell& cell : cells_) is_listed_[cell.column] = false;
  }
  predict();
}

void CountScreen::predict() {
  using Doubles = simd::Pack<double>;
  constexpr Index kLanes = simd::kLanes<double>;
  std::vector<double> padded = scores_;
  padded.resize(columns_.loadings.stride());
  const auto count = static_cast<Index>(cells_.size());
  const auto products = [&](Index c) {
    const double* v = columns_.loadings.row(cells_[std::min(c, count - 1)].column);
    Doubles total{};
    for (Index k = 0; k < columns_.loadings.stride(); k += kLanes)
      total += simd::load(&padded[k]) * simd::load(v + k);
    return total;
  };
  double means[kLanes];
  for (Index first = 0; first < count; first += kLanes) {
    simd::store(means, lane_sums<double>(products, first) + kLeastMean);
    for (Index c = first; c < std::min(first + kLanes, count); ++c)
      cells_[c].mean = means[c - first];
  }
}

// The updates of a fit's start, without the cells that are left out.
void CountScreen::refit() {
  constexpr Index kMostSteps = 100;
  constexpr double kSettled = 0.03;  // the largest step, in deviations of a score
  std::vector<double> unlisted(rank_);
  if (static_cast<Index>(cells_.size()) < observed_) {
    unlisted = columns_.totals;
    for (const Cell& cell : cells_) {
      for (Index k = 0; k < rank_; ++k) unlisted[k] -= columns_.loadings.row(cell.column)[k];
    }
  }
  double largest = kInfinity;
  for (Index step = 0; step < kMostSteps && largest > kSettled; ++step) {
    std::vector<double> counts(rank_), exposure = unlisted;
    for (const Cell& cell : cells_) {
      if (cell.left_out) continue;
      const double *v = columns_.loadings.row(cell.column),
                   weight = 1 / (1 + columns_.model.weight_dispersions[cell.column] * cell.mean),
                   ratio = weight * cell.count / cell.mean;
      for (Index k = 0; k < rank_; ++k) counts[k] += ratio * v[k], exposure[k] += weight * v[k];
    }
    largest = 0.0;
    for (Index k = 0; k < rank_; ++k) {
      // Without cells of its own, a score stays as it is.
      const double shape = kStartShape + scores_[k] * counts[k];
      const double ratio =
          exposure[k] > 1e-9 * columns_.totals[k] ? shape / (scores_[k] * exposure[k]) : 1.0;
      largest = std::max(largest, std::abs(std::log(ratio)) * std::sqrt(shape));
      scores_[k] *= ratio;
    }
    predict();
  }
}

// The variance that the loadings' posterior gives a cell's mean.
double CountScreen::doubt(const Cell& cell) const {
  const double* variances = columns_.variances.row(cell.column);
  double total = 0.0;
  for (Index k = 0; k < rank_; ++k) total += square(scores_[k]) * variances[k];
  return square(columns_.factors[cell.column]) * total;
}

// Near the mean, Pearson's residual stands in for it.
double CountScreen::normal_score(const Cell& cell) const {
  const double d = columns_.model.dispersions[cell.column], m = cell.mean, x = cell.count;
  const double pearson = (x - m) / std::sqrt(m + d * m * m);
  if (x > m ? pearson < 3 : pearson > -1 || m < 5) return pearson;
  return NegativeBinomial::predictive(m, doubt(cell), d).normal_score(x);
}

// Returns whether any cell has been left out or taken back.
bool CountScreen::judge(double limit) {
  // A count that is much of its row drags the means so far that no equation about them holds.
  double total = 0.0, largest = 0.0;
  Cell* peak = nullptr;
  Index n_far = 0;
  for (Cell& cell : cells_) {
    if (cell.left_out) continue;
    total += cell.count;
    n_far += normal_score(cell) < -limit;
    if (cell.count - cell.mean > largest) largest = cell.count - cell.mean, peak = &cell;
  }
  if (peak && largest > total / 10 && 4 * n_far > static_cast<Index>(cells_.size()))
    return peak->left_out = true;

  std::vector<double> prior(rank_), sizes, pulls(columns_.loadings.stride());
  for (Index k = 0; k < rank_; ++k) prior[k] = kStartShape / square(scores_[k]);
  screen_.begin(prior.data());
  for (const Cell& cell : cells_) {
    const double variance = cell.mean * (1 + columns_.model.dispersions[cell.column] * cell.mean);
    sizes.push_back(normal_score(cell));
    const double value = sizes.back() * kWildLimit / limit * std::sqrt(variance);
    screen_.cells.push_back({cell.column, value, 1 / variance, 0.0, 0.25, cell.left_out});
    if (cell.left_out) continue;
    screen_.count_in(cell.column, 1 / variance);
    // The equations are about the best scores, so all pulls on those must cancel.
    for (Index k = 0; k < rank_; ++k)
      pulls[k] -= value / variance * columns_.loadings.row(cell.column)[k];
  }
  screen_.run(true, observed_ - static_cast<Index>(cells_.size()), pulls.data());

  // The equations do not hold far from these scores, so the worst cells go first.
  double worst = 0.0;
  for (std::size_t c = 0; c < cells_.size(); ++c) {
    if (screen_.cells[c].left_out && !cells_[c].left_out)
      worst = std::max(worst, std::abs(sizes[c]));
  }
  bool changed = false;
  for (std::size_t c = 0; c < cells_.size(); ++c) {
    const bool wild =
        screen_.cells[c].left_out && (cells_[c].left_out || std::abs(sizes[c]) >= worst / 2);
    changed |= std::exchange(cells_[c].left_out, wild) != wild;
  }
  return changed;
}

Matrix CountScreen::run(Index row, const Matrix& before, double limit) {
  constexpr Index kMostRounds = 6;
  double total = 0.0;
  for (Cell& cell : cells_) {
    total += cell.mean;
    for (Index c = 0; c < before.rows(); ++c)
      cell.left_out |= before(c, cell::column) == cell.column;
  }
  // A cell hides by its leverage, which is roughly its share of the row. Most rows have no suspect.
  const auto is_suspect = [&](const Cell& cell) {
    const double least = limit * std::max(1 - 2 * cell.mean / total, 0.5);
    return cell.left_out ||
           (may_exceed(cell.count, cell.mean, least) && std::abs(normal_score(cell)) > least);
  };
  if (rank_ == 0 || std::none_of(cells_.begin(), cells_.end(), is_suspect)) return {};
  for (Index round = 0; round < kMostRounds && judge(limit); ++round) refit();

  RowList list(left_out::size);
  for (const Cell& cell : cells_) {
    if (cell.left_out) list.push({1.0 * row, 1.0 * cell.column, cell.count, cell.mean, kNaN});
  }
  return list.take();
}

// T^2 is from the scores' normal quantiles under their priors, by Wilson and Hilferty's cube root.
// Q is Pearson's chi-square, to which a zero of a small mean adds that mean.
void CountScreen::measure(double* distances) const {
  const CountModel& model = columns_.model;
  double depth = 0.0, listed = 0.0, squares = 0.0, leverage = 0.0;
  for (Index k = 0; k < rank_; ++k) depth += scores_[k] * columns_.totals[k];
  for (Index k = 0; k < rank_; ++k) {
    const double shape = model.prior_shape[k], ratio = scores_[k] / (model.prior_mean[k] * depth);
    distances[distance::of_scores] += 9 * shape * square(std::cbrt(ratio) - 1 + 1 / (9 * shape));
  }
  for (const Cell& cell : cells_) {
    const double variance = cell.mean * (1 + model.dispersions[cell.column] * cell.mean);
    listed += cell.mean;
    squares += square(cell.count - cell.mean) / variance;
    leverage += doubt(cell) / variance;
  }
  if (static_cast<Index>(cells_.size()) < observed_) squares += std::max(depth - listed, 0.0);
  distances[distance::of_residuals] = squares;
  distances[distance::n_observed] = static_cast<double>(observed_);
  distances[distance::leverage] = leverage / std::max<Index>(observed_, 1) / 2;
}

BAYESMF_KERNEL(Answer<ScreenSums>, answer, (const RowBlock& block, const ScreenCounts& request),
               (block, request)) {
  const auto to = std::make_shared<RowState>();
  to->plain_means = to->factor.mean = Matrix(block.rows(), request.columns.columns());
  std::vector<Matrix> lists(block.rows());
  visit_rows(block, request, request.limit, to->factor.mean, &lists);
  ScreenSums sums{Matrix(1, request.columns.rows()), {}};
  RowList all(left_out::size);
  for (const Matrix& list : lists) {
    for (Index c = 0; c < list.rows(); ++c) {
      all.push(list.row(c));
      ++sums.n_left_out[static_cast<Index>(list(c, cell::column))];
    }
  }
  to->left_out = all.take();
  return {sums, to};
}

BAYESMF_KERNEL(Listed, answer, (const RowBlock& block, const MeasureCounts& request),
               (block, request)) {
  Matrix table(block.rows(), distance::size);
  visit_rows(block, request, 0.0, table, nullptr);
  return {table, {}};
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
