#include "passes/settle.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/mixture.hpp"
#include "passes/row_search.hpp"
#include "passes/screen.hpp"
#include "passes/sweep.hpp"
#include "support/cache.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr int kHuberSweeps = 6;
constexpr int kMostSteps = 50;
constexpr double kLeastTempering = 0.03;  // of a typical deviation
constexpr double kSettled = 1e-3;         // a row's last move, squared, over the noise's variance
constexpr Index kCellsAtOnce = 1 << 23;   // bounds the copies of unsettled rows

class Settler {
 public:
  Settler(const Settle& request, std::any* cache)
      : request_(request),
        huber_cache_(part_of(cache, "huber")),
        cache_(part_of(cache, "cellwise")) {}

  Handle run(const RowBlock& whole) {
    const Shape shape = shape_of(whole.cells.values);
    const auto all = std::make_shared<RowState>();
    all->factor = with_covariance({Matrix(shape.rows, order()), {}}, request_.prior.form, false);
    if (request_.row_scale_prior) all->factor.noise_scales = Matrix(shape.rows, 1);
    const Matrix precision = request_.prior.precision;
    const Index at_once =
        one_image() ? shape.rows : std::max<Index>(96, kCellsAtOnce / shape.columns);
    for (Index first = 0; first < shape.rows; first += at_once) {
      const Range rows{first, std::min(shape.rows, first + at_once)};
      RowBlock block = whole;
      block.cells = slice(whole.cells, rows);
      if (precision.rows() > 1) request_.prior.precision = precision.slice(rows.begin, rows.end);
      Factor result = slice(all->factor, rows);
      settle(block, begin_robustly(block), result);
      block.column_cache = nullptr;
      if (result.form == Covariance::full && has_local_peaks(request_.cells.terms, order()))
        restart_stuck_rows(block, request_, result, rows.size(), 0);
    }
    return all;
  }

 private:
  Index order() const { return request_.columns.mean.columns(); }
  bool one_image() const { return request_.cells.grid && request_.cells.grid->whole_matrix; }

  // Begun from the prior, a narrow noise component would take the first cells that happen to fit.
  // So begin with a Huber loss, and then narrow the noise step by step.
  Handle begin_robustly(RowBlock block) {
    Sweep huber = request_;
    huber.cells.grid.reset();
    huber.row_scale_prior.reset();
    huber.cells.column_floors = {};
    huber.columns = means_of(request_.columns);
    huber.prior.form = Covariance::none;
    huber.cells.temper();
    block.column_cache = huber_cache_;
    // Working units are about the spread of a column, so that is the first delta.
    const double last = std::clamp(0.5 * std::sqrt(request_.noise_variance), 0.1, 1.0);
    for (int sweep = 0; sweep < kHuberSweeps; ++sweep) {
      const double delta = std::pow(last, sweep / (kHuberSweeps - 1.0));
      huber.cells.terms = huber_loss().terms();
      huber.cells.terms(0, term::absolute) = 1 / delta;
      huber.cells.floor = square(delta);
      huber.rows = {answer(block, huber).rows};
    }

    Sweep sharp = request_;
    sharp.rows = huber.rows;
    block.column_cache = cache_;
    double& least = sharp.cells.least_deviation = sharp.cells.deviation_units.empty() ? 0.0 : 1.0;
    sharp.rows = {anneal(block, sharp, square(2 * last))};
    // The precise cells get their full weight step by step too.
    while ((least *= 0.6) > kLeastTempering) sharp.rows = {answer(block, sharp).rows};
    return sharp.rows.stored;
  }

  // Each row stops on its own, so that its neighbours do not matter.
  void settle(RowBlock block, Handle rows, Factor result) {
    block.column_cache = cache_;
    Sweep sweep = request_;
    std::vector<Index> places = all_of(result.mean.rows());  // in the result; -1 once settled
    for (int step = 1;; ++step) {
      sweep.rows = {rows};
      rows = answer(block, sweep).rows;
      const RowState& now = row_state(rows);
      std::vector<Index> moving;
      for (Index i = 0; i < now.factor.mean.rows(); ++i) {
        if (places[i] < 0) continue;
        if (step < kMostSteps && moved(row_state(sweep.rows.stored).factor, now.factor, i)) {
          moving.push_back(i);
          continue;
        }
        copy_item(now.factor, i, result, places[i]);
        places[i] = -1;
      }
      if (moving.empty()) return;
      if (one_image() || 4 * moving.size() > 3 * places.size()) continue;

      block.cells = select_rows(block.cells, moving);
      if (Matrix& precision = sweep.prior.precision; precision.rows() > 1)
        precision = rows_of(precision, moving);
      const auto kept = std::make_shared<RowState>();
      kept->factor = items_of(now.factor, moving);
      kept->grid_labels = rows_of(now.grid_labels, moving);
      rows = kept;
      places.erase(std::remove(places.begin(), places.end(), -1), places.end());
    }
  }

  bool moved(const Factor& from, const Factor& to, Index row) const {
    if (square(scale_of(to, row) / scale_of(from, row) - 1) > kSettled / 10) return true;
    const double *before = from.mean.row(row), *after = to.mean.row(row);
    double distance = 0.0;
    for (Index i = 0; i < order(); ++i) {
      for (Index j = 0; j < order(); ++j)
        distance +=
            (after[i] - before[i]) * request_.shared_gram[packed(i, j)] * (after[j] - before[j]);
    }
    return distance > kSettled * request_.noise_variance * square(scale_of(to, row));
  }

  Settle request_;  // with the prior of the rows at hand
  std::any *huber_cache_, *cache_;
};

}  // namespace

void leave_out(const Matrix& wild, RowBlock& block, CellModel& model) {
  const OwnedMatrix kept = with_missing(block.cells.values, wild);
  block.cells.values = kept.view;
  block.cells.storage.push_back(kept.storage);
  if (model.uniform()) model.weighting = Weighting::masked;
}

Answer<SweepSums> answer(const RowBlock& whole, const Settle& asked) {
  RowBlock block = whole;
  block.first_row = 0;
  Settle request = asked;
  const auto rows = std::make_shared<RowState>();
  rows->factor = incoming_rows(block, request.rows, false);
  std::any own_cache;
  std::any* cache = whole.column_cache ? whole.column_cache : &own_cache;
  block.column_cache = part_of(cache, "screen");
  Screened found;
  if (request.limits.judges_cells || request.heavy_tails)
    found = screen_rows(block, {request, request.prior, request.limits}, rows->factor.mean);
  if (request.heavy_tails && !found.prior_precision.empty())
    request.prior.precision = found.prior_precision;

  if (request.cells.uniform() && skips_zeros(block.cells.values)) {
    rows->left_out = found.left_out;
    request.rows = {rows};
  } else if (found.left_out.rows() > 0) {
    leave_out(found.left_out, block, request.cells);
  }
  // Under constant weights, one step is exact.
  block.column_cache = part_of(cache, request.cells.uniform() ? "uniform" : "masked");
  const Handle settled = request.cells.cellwise()
                             ? Settler(request, cache).run(block)
                             : answer(block, static_cast<Sweep&>(request)).rows;
  const auto result = std::make_shared<RowState>(row_state(settled));
  result->left_out = found.left_out;
  return {{}, result};
}

}  // namespace bayesmf::detail
