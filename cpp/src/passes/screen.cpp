#include "passes/screen.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "likelihoods/density.hpp"
#include "passes/row_screen.hpp"
#include "passes/run_fits.hpp"
#include "support/cache.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

// The covariance is updated cell by cell, which loses digits as it shrinks. So no cell is taken to
// be more precise than this, in working units or beside a typical cell, and no prior to be worth
// less than its square, as a share of what the cells tell.
constexpr double kFinest = 1e-4;

// What all rows share, and the cells do not change.
struct Shared {
  Shared(const RowBlock& block, const ScreenCells& request)
      : columns(request.columns.mean.rows()),
        order(request.columns.mean.columns()),
        weight(1 / square(std::max(request.limits.deviation, kFinest))),
        loadings(columns, order),
        covariance(order, order),
        precision(request.prior.precision.clone()) {
    loadings.clear();
    for (Index j = 0; j < columns; ++j) {
      std::copy_n(request.columns.mean.row(j), order, loadings.row(j));
      for (const Index k : request.prior.fixed) loadings.row(j)[k] = 0.0;
    }
    gram =
        scaled(inner_products(request.columns.mean, request.columns.mean, block.threads), weight);
    for (const Index k : request.prior.fixed) std::fill_n(gram.row(k), order, 0.0);
    Matrix total = gram.clone();
    for (Index k = 0; k < order; ++k) {
      for (Index i = 0; i < precision.rows(); ++i)
        precision(i, k) = std::max(precision(i, k), square(kFinest) * gram(k, k));
      for (const Index fixed : request.prior.fixed) total(k, fixed) = 0.0;
      total(k, k) += precision(0, k);
    }
    Matrix inverse = solve_positive(total, identity(order));
    covariance.clear();
    for (Index k = 0; k < order; ++k) std::copy_n(inverse.row(k), order, covariance.row(k));
    if (!request.limits.judges_cells) return;
    for (const Index k : request.prior.fixed) inverse(k, k) = 0.0;
    const Matrix gains = product(request.columns.mean, inverse, block.threads);
    for (Index j = 0; j < columns; ++j)
      leverages.push_back(weight *
                          std::inner_product(gains.row(j), gains.row(j + 1), loadings.row(j), 0.0));
    turned = by_coordinate(request.columns.mean);
    const Matrix& slack = request.limits.slack;
    for (Index j = 0; j < columns; ++j)
      limits.push_back(kWildLimit *
                       std::sqrt(1 / weight + (slack.empty() ? 0.0 : square(slack[j]))));
  }

  const Index columns, order;
  const double weight;  // of a typical cell
  AlignedMatrix<double> loadings;
  AlignedMatrix<double> covariance;  // of a row that has every cell
  Matrix precision, gram;            // the Gram matrix has rows of zeros for fixed coordinates
  std::vector<double> leverages;     // in such a row
  // For the quick look at a row.
  std::vector<double> limits;
  AlignedMatrix<double> turned;
};

// One thread's part.
class Screener {
 public:
  Screener(const RowBlock& block, const ScreenCells& request, const Shared& shared, Matrix* means)
      : block_(block),
        shared_(shared),
        request_(request),
        means_(*means),
        skips_zeros_(skips_zeros(block.cells.values)),
        screen_(shared.loadings, shared.order, request_.limits.most_row_factor,
                [this](Index column, const double* scores) { return doubt(column, scores); }),
        origin_(1, shared.order, kNaN),
        unlisted_(1, shared.order),
        fits_(shared.turned) {
    sums = {Matrix(1, shared.columns), Matrix(1, shared.columns)};
  }

  void work(const Index* first, Index count) {
    const Range rows{*first, *first + count};  // they are consecutive
    const bool looks = !shared_.limits.empty() && !skips_zeros_ && !block_.cells.has_sides() &&
                       shared_.precision.rows() == 1;
    if (looks && !is_sparse(block_.cells.values)) fits_.compute(means_, rows);
    for (Index i = rows.begin; i < rows.end; ++i) {
      if (looks &&
          std::visit([&](const auto& X) { return keep_if_calm(X, i); }, block_.cells.values))
        continue;
      set_origin(i);
      const Index n_unlisted = load(i);
      screen_.run(request_.limits.judges_cells, n_unlisted,
                  skips_zeros_ ? unlisted_.row(0) : nullptr);
      keep(i);
    }
  }
  void flush() {}

  ScreenSums sums;
  std::vector<std::array<double, left_out::size>> left_out;
  std::vector<std::pair<Index, std::vector<double>>> widened;  // rows, with their priors

 private:
  double gain(Index j) const { return request_.cells.gains[j]; }

  // Most rows need no solve: under their present scores, no cell is a suspect. See RowScreen::Cell.
  template <class T>
  bool keep_if_calm(const DenseView<T>& X, Index i) {
    const Index columns = X.columns;
    const double *fit = fits_.of_row(i), *gains = request_.cells.gains.data(),
                 *limits = shared_.limits.data(), *leverages = shared_.leverages.data();
    const double crowding = 1.0 * columns / std::max<Index>(count_observed(X, i), 1);
    Index suspects = 0;
    for (Index j = 0; j < columns; ++j)
      suspects +=
          std::abs(X(i, j) * gains[j] - fit[j]) >= limits[j] * (1 - crowding * leverages[j]);
    if (suspects > 0) return false;
    double* energy = sums.kept_energy.data();
    for (Index j = 0; j < columns; ++j)
      energy[j] += X(i, j) == X(i, j) ? square(X(i, j) * gains[j]) : 0.0;
    return true;
  }
  template <class T>
  bool keep_if_calm(const SparseView<T>& X, Index i) {
    const double crowding = 1.0 * X.columns / std::max<Index>(count_observed(X, i), 1);
    bool calm = true;
    for_each_observed(X, i, [&](Index j, double x) {
      const double* v = request_.columns.mean.row(j);
      calm = calm &&
             std::abs(x * gain(j) - std::inner_product(v, v + shared_.order, means_.row(i), 0.0)) <
                 shared_.limits[j] * (1 - crowding * shared_.leverages[j]);
    });
    if (calm)
      for_each_observed(X, i,
                        [&](Index j, double x) { sums.kept_energy[j] += square(x * gain(j)); });
    return calm;
  }

  double doubt(Index column, const double* scores) const {
    const Factor& columns = request_.columns;
    const double* covariance = row_or_shared(columns.covariance, column);
    double total = 0.0;
    for (Index k = 0; k < shared_.order && columns.form != Covariance::none; ++k) {
      const double score = origin_[k] + scores[k];
      if (columns.form == Covariance::diagonal) {
        total += covariance[k] * square(score);
        continue;
      }
      double cross = 0.0;
      for (Index l = 0; l < k; ++l) cross += covariance[packed(k, l)] * (origin_[l] + scores[l]);
      total += score * (2 * cross + covariance[packed(k, k)] * score);
    }
    return std::max(total, 0.0);
  }

  // The prior's mean with the row's fixed coordinates, and what that predicts.
  void set_origin(Index i) {
    const double* mean = row_or_shared(request_.prior.mean, block_.first_row + i);
    bool same = !predicted_.empty();
    for (Index k = 0; k < shared_.order; ++k) {
      const double wanted = request_.prior.is_fixed(k) ? means_(i, k) : mean[k];
      same &= std::exchange(origin_[k], wanted) == wanted;
    }
    if (same) return;
    predicted_ = product_transposed(request_.columns.mean, origin_);
    of_zeros_ = product_transposed(shared_.gram, origin_);
  }

  // Lists the row's cells, and gives the screen their covariance. Returns how many zeros it skips.
  Index load(Index i) {
    const Observations& X = block_.cells;
    const Index observed = count_observed(X.values, i);
    const bool nearly_whole =
        !X.has_sides() && shared_.precision.rows() == 1 && 2 * observed > shared_.columns;
    screen_.begin(row_or_shared(shared_.precision, block_.first_row + i),
                  nearly_whole ? &shared_.covariance : nullptr);
    const bool skips = skips_zeros_ && nearly_whole;
    const Matrix& slack = request_.limits.slack;
    const double crowding = shared_.columns / (shared_.weight * std::max<Index>(observed, 1));
    const bool has_sides = X.has_sides();
    const MatrixView listed = skips ? without_implicit_zeros(X.values) : X.values;
    values_.resize(count_observed(listed, i));
    screen_.cells.resize(values_.size());
    std::size_t count = 0;
    for_each_observed(listed, i, [&](Index j, double x) {
      double weight = shared_.weight;
      if (has_sides) {
        if (const Matrix& units = request_.cells.deviation_units; !units.empty())
          weight /=
              square(std::max(X.side(side_array::deviation, i, j) / units[j], std::sqrt(kFinest)));
        if (X.side(side_array::censored, i, j) != 0) return;
      }
      screen_.cells[count] = {
          j, std::clamp(x * gain(j) - predicted_[j], -1e60, 1e60), weight,
          slack.empty() ? 0.0 : square(slack[j]),
          shared_.leverages.empty() ? 0.0 : shared_.leverages[j] * weight * crowding};
      values_[count++] = x;
    });
    values_.resize(count);
    screen_.cells.resize(count);

    unlisted_.clear();
    for (Index k = 0; k < shared_.order && skips; ++k) unlisted_.row(0)[k] = -of_zeros_[k];
    const auto count_zero_out = [&](Index j) {
      for (Index k = 0; k < shared_.order && skips && predicted_[j] != 0; ++k)
        unlisted_.row(0)[k] += shared_.weight * predicted_[j] * shared_.loadings.row(j)[k];
    };
    for (std::size_t c = 0; c < count && (skips || !nearly_whole); ++c) {
      if (!nearly_whole) screen_.count_in(screen_.cells[c].column, screen_.cells[c].weight);
      count_zero_out(screen_.cells[c].column);
    }
    if (nearly_whole && observed < shared_.columns) {
      Index next = 0;
      const auto remove_until = [&](Index end) {
        for (; next < end; ++next) screen_.count_in(next, -shared_.weight), count_zero_out(next);
      };
      for_each_observed(X.values, i, [&](Index j, double) { remove_until(j), ++next; });
      remove_until(shared_.columns);
    }
    return skips ? observed - static_cast<Index>(values_.size()) : 0;
  }

  void keep(Index i) {
    const std::size_t before = left_out.size();
    for (std::size_t c = 0; c < values_.size(); ++c) {
      const RowScreen::Cell& own = screen_.cells[c];
      const Index j = own.column;
      if (!own.left_out || (skips_zeros_ && values_[c] == 0)) {
        double squared = square(values_[c] * gain(j));
        if (const Matrix& units = request_.cells.deviation_units; !units.empty())
          squared *= square(units[j] / block_.cells.side(side_array::deviation, i, j));
        sums.kept_energy[j] += squared;
        continue;
      }
      const double* v = shared_.loadings.row(j);
      const double fit = std::inner_product(v, v + shared_.order, screen_.scores(), predicted_[j]);
      ++sums.n_left_out[j];
      left_out.push_back({1.0 * (block_.first_row + i), 1.0 * j, values_[c], fit / gain(j),
                          screen_.limit() * std::sqrt(1 / own.weight + own.slack) / gain(j)});
    }
    for (Index k = 0; k < shared_.order && left_out.size() > before && request_.cells.uniform();
         ++k)
      means_(i, k) = origin_[k] + screen_.scores()[k];

    const double* usual = row_or_shared(shared_.precision, block_.first_row + i);
    const std::vector<double>& own = screen_.prior_precision();
    if (!std::equal(own.begin(), own.end(), usual)) widened.emplace_back(i, own);
  }

  const RowBlock& block_;
  const Shared& shared_;
  const ScreenCells& request_;
  Matrix& means_;
  const bool skips_zeros_;
  RowScreen screen_;
  Matrix origin_, predicted_, of_zeros_;
  AlignedMatrix<double> unlisted_;
  RunFits fits_;
  std::vector<double> values_;  // of the listed cells, in the data's units
};

}  // namespace

BAYESMF_KERNEL(Screened, screen_rows,
               (const RowBlock& block, const ScreenCells& request, Matrix& means),
               (block, request, means)) {
  const auto kept =
      cached<Shared>(block.column_cache, [&] { return std::make_shared<Shared>(block, request); });
  const Shared& shared = *kept;
  const double work = 8 * (stored_in_row(block.cells.values) + shared.order) * (shared.order + 16);
  Screened found;
  std::vector<std::array<double, left_out::size>> cells;
  for (const auto& worker :
       work_on_rows<Screener>(block, all_of(block.rows()), work, request, shared, &means)) {
    add(found, worker->sums);
    cells.insert(cells.end(), worker->left_out.begin(), worker->left_out.end());
    for (const auto& [row, precision] : worker->widened) {
      Matrix& all = found.prior_precision;
      if (all.empty())
        all = product(Matrix(means.rows(), 1, 1.0), request.prior.precision.slice(0, 1));
      for (Index k = 0; k < shared.order; ++k) all(row, k) = std::min(all(row, k), precision[k]);
    }
  }
  std::sort(cells.begin(), cells.end());
  RowList list(left_out::size);
  for (const auto& own : cells) list.push(own.data());
  found.left_out = list.take();
  return found;
}

BAYESMF_KERNEL(Answer<ScreenSums>, answer, (const RowBlock& block, const ScreenCells& request),
               (block, request)) {
  const auto rows = std::make_shared<RowState>(first_rows(block, request));
  if (request.rows.stored) rows->grid_labels = row_state(request.rows.stored).grid_labels;
  const Screened found = screen_rows(block, request, rows->factor.mean);
  rows->left_out = found.left_out;
  return {found, rows};
}

BAYESMF_KERNEL(double, left_out_bound,
               (const Matrix& n_left_out, double deviation, const Matrix& weights),
               (n_left_out, deviation, weights)) {
  double total = -sum(n_left_out) * (std::log(deviation) + (kLogTwoPi + square(kWildLimit)) / 2);
  for (Index j = 0; j < weights.size(); ++j) {
    if (n_left_out[j] > 0) total += n_left_out[j] * std::log(weights[j]);
  }
  return total;
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
