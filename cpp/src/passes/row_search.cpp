#include "passes/row_search.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/mixture.hpp"
#include "passes/sweep.hpp"
#include "support/linalg.hpp"
#include "support/random.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kHighestOrder = 20;  // beyond it, random restarts seldom land near a better peak
constexpr Index kRowsAtOnce = 64, kTries = 32;
constexpr double kLeastGain = 5.0;  // nats

// The components' variances and weights, roughly, as their terms tell them.
struct Widths {
  explicit Widths(const Matrix& terms) {
    const auto variance = [&](Index k) {
      return 1 / (2 * terms(k, term::quadratic) + square(terms(k, term::absolute)));
    };
    const auto squared_mean = [&](Index k) {
      return terms(k, term::absolute) > 0 ? 0.0 : square(terms(k, term::linear) * variance(k));
    };
    const auto weight = [&](Index k) {
      const double spread = terms(k, term::absolute) > 0 ? 2.0 : std::exp(kLogTwoPi / 2);
      return std::exp(terms(k, term::constant) + squared_mean(k) / (2 * variance(k))) * spread *
             std::sqrt(variance(k));
    };
    for (Index k = 0; k < terms.rows(); ++k) {
      sharpest = std::min(sharpest, variance(k));
      if (weight(k) > 0.01) widest = std::max(widest, variance(k) + squared_mean(k));
      if (weight(k) > 0.2) narrow = std::min(narrow, variance(k));
    }
    for (Index k = 0; k < terms.rows(); ++k)
      narrow_share += variance(k) < 4 * narrow ? weight(k) : 0.0;
  }
  double sharpest = kInfinity, widest = 0.0;
  double narrow = kInfinity, narrow_share = 0.0;  // of the narrowest that holds many cells
};

// A row's residuals, in the first row of `cells`, padded with NaN. Returns how many there are.
Index residuals_of(const RowBlock& block, const Sweep& sweep, Index row, const Factor& rows,
                   Index i, Matrix& cells) {
  const double* mean = rows.mean.row(i);
  Index count = 0;
  for_each_observed(block.cells.values, row, [&](Index j, double x) {
    double residual = x * (sweep.cells.gains.empty() ? 1.0 : sweep.cells.gains[j]);
    for (Index k = 0; k < sweep.columns.mean.columns(); ++k)
      residual -= mean[k] * sweep.columns.mean(j, k);
    cells[count++] = std::clamp(residual / scale_of(rows, i), -1e60, 1e60);
  });
  std::fill(cells.data() + count, cells.data() + round_up(count, kWidestPack), kNaN);
  return count;
}

// Laplace's approximation of the log evidence for a row of the block, about item i of `rows`.
double log_evidence(const RowBlock& block, const Sweep& sweep, Index row, const Factor& rows,
                    Index i, Matrix& cells) {
  const Index size = round_up(residuals_of(block, sweep, row, rows, i, cells), kWidestPack);
  std::fill(cells.row(2), cells.row(4), 0.0);
  CellSums sums{Matrix(sweep.cells.terms.rows(), statistic::size)};
  weigh_cells(sweep.cells.terms, sweep.cells.floor,
              Tile<double>{size, cells.row(0), cells.row(1), cells.row(2), cells.row(3), true,
                           nullptr, nullptr},
              sums);
  const ItemPrior& prior = sweep.prior;
  const Matrix root = cholesky(covariance_of(rows, i));
  for (Index k = 0; k < root.rows(); ++k) {
    if (prior.is_fixed(k)) continue;
    sums.log_evidence += std::log(root(k, k)) - row_or_shared(prior.precision, row)[k] *
                                                    square(rows.mean(i, k) - prior.mean[k]) / 2;
  }
  return sums.log_evidence;
}

// The rows whose count of nearly exact cells falls furthest short, beyond chance.
std::vector<Index> stuck_rows(const RowBlock& block, const Sweep& sweep, const Factor& rows,
                              Index most, Matrix& cells) {
  const Widths widths(sweep.cells.terms);
  const double share = std::min(widths.narrow_share, 0.99), reach = 4 * std::sqrt(widths.narrow);
  std::vector<std::pair<double, Index>> shortfalls;
  for (Index i = 0; i < rows.mean.rows(); ++i) {
    const Index count = residuals_of(block, sweep, i, rows, i, cells);
    const double near = std::count_if(cells.data(), cells.data() + count,
                                      [&](double e) { return std::abs(e) < reach; });
    const double standard_errors = (near - share * count) / std::sqrt(count * share * (1 - share));
    if (count > 2 * rows.mean.columns() && standard_errors < -1.2)
      shortfalls.emplace_back(standard_errors, i);
  }
  std::sort(shortfalls.begin(), shortfalls.end());
  std::vector<Index> chosen;
  for (const auto& shortfall : shortfalls) {
    if (static_cast<Index>(chosen.size()) < most) chosen.push_back(shortfall.second);
  }
  return chosen;
}

// Steps whose sizes range about the error of a least-squares fit under the widest noise.
Matrix jumps(const Sweep& sweep, Index count, std::uint32_t seed) {
  const Index order = sweep.columns.mean.columns();
  Matrix precision = scaled(unpack_symmetric(second_moments(sweep.columns, 1).data(), order),
                            1 / Widths(sweep.cells.terms).widest);
  for (Index k = 0; k < order; ++k) {
    double usual = 0.0;  // some rows' priors may have been widened
    for (Index i = 0; i < sweep.prior.precision.rows(); ++i)
      usual = std::max(usual, sweep.prior.precision(i, k));
    precision(k, k) += usual;
  }
  Random random(seed, 3);
  Matrix draws(order, count);
  for (Index c = 0; c < count; ++c) {
    const double size = std::pow(4.0, 1.0 * c / count);
    for (Index k = 0; k < order; ++k)
      draws(k, c) = size * std::sqrt(12.0) * (random.uniform() - 0.5);
  }
  return transposed(solve_positive(precision, product(cholesky(precision), draws)));
}

}  // namespace

Handle anneal(const RowBlock& block, Sweep sweep, double variance) {
  const Sweep sharp = sweep;
  const double sharpest = Widths(sweep.cells.terms).sharpest;
  // The choice between peaks is made early, so the later steps can be longer.
  Annealing blur{variance, std::sqrt(0.6)};
  for (int step = 0; step == 0 || blur.variance > std::max(0.3 * sharpest, sharp.cells.floor);
       ++step) {
    sweep.cells.terms = widened(sharp.cells.terms, blur.variance);
    sweep.cells.floor = sharp.cells.floor + blur.variance;
    sweep.rows = {answer(block, sweep).rows};
    if (step == 8) blur.rate = std::sqrt(0.15);
    blur.cool();
  }
  return sweep.rows.stored;
}

bool has_local_peaks(const Matrix& terms, Index order) {
  const Widths widths(terms);
  return order > 0 && order <= kHighestOrder && widths.widest > 100 * widths.narrow;
}

bool restart_stuck_rows(const RowBlock& block, Sweep sweep, Factor& rows, Index most,
                        std::uint32_t seed) {
  if (block.cells.has_sides()) return false;  // the search takes all cells to be alike
  sweep.rows = {};
  sweep.cells.grid.reset();
  sweep.row_scale_prior.reset();
  sweep.collect_columns = false;
  Matrix cells(4, round_up(shape_of(block.cells.values).columns, kWidestPack));
  const std::vector<Index> chosen = stuck_rows(block, sweep, rows, most, cells);
  if (chosen.empty()) return false;
  const Index order = rows.mean.columns();
  const Matrix steps = jumps(sweep, kTries, seed);

  bool moved = false;
  for (std::size_t first = 0; first < chosen.size(); first += kRowsAtOnce) {
    std::vector<Index> copies;
    for (std::size_t c = first; c < std::min<std::size_t>(chosen.size(), first + kRowsAtOnce); ++c)
      copies.insert(copies.end(), kTries, chosen[c]);

    std::any cache;
    const RowBlock trial{select_rows(block.cells, copies), 0, block.threads, block.poll, &cache};
    Sweep last = sweep;
    if (sweep.prior.precision.rows() > 1)
      last.prior.precision = rows_of(sweep.prior.precision, copies);
    Sweep start = last;
    start.rows.start = means_of(items_of(rows, copies));
    for (Index c = 0; c < start.rows.start.mean.rows(); ++c) {
      for (Index k = 0; k < order; ++k) {
        start.rows.start.mean(c, k) += (sweep.prior.is_fixed(k) ? 0.0 : steps(c % kTries, k));
      }
    }
    last.rows = {anneal(trial, start, 0.02 * Widths(sweep.cells.terms).widest)};
    const Handle handle = answer(trial, last).rows;
    const Factor& found = row_state(handle).factor;

    double best = 0.0;
    for (Index c = 0; c < found.mean.rows(); ++c) {
      const Index i = copies[c];
      if (c % kTries == 0) best = log_evidence(block, sweep, i, rows, i, cells) + kLeastGain;
      const double value = log_evidence(block, sweep, i, found, c, cells);
      if (!(value > best)) continue;
      best = value + 1;  // so that rounding does not choose among copies of one peak
      copy_item(found, c, rows, i);
      moved = true;
    }
  }
  return moved;
}

}  // namespace bayesmf::detail
