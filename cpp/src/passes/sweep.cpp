// Shares the panels of a block among threads. For a tall matrix each thread is a team of its own,
// with its own column sums. For a wide one all threads are one team, so that those sums exist once.
#include "passes/sweep.hpp"

#include <deque>

#include "kernels/dense_panel.hpp"
#include "kernels/sparse_panel.hpp"
#include "passes/panel_step.hpp"
#include "support/cache.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

constexpr double kWorkBetweenPolls = 2e9;        // multiply-adds of one thread
constexpr Index kRowsBetweenFlushes = 16384;     // bounds the rounding of float sums
constexpr double kLargestPrivateSums = 1 << 20;  // bytes

template <class T, class Panel>
class PanelRun {
 public:
  PanelRun(const RowBlock& block, const Plan& plan, RowState& rows, Grid* grid)
      : block_(block),
        plan_(plan),
        layout_(shape_of(block.cells.values).columns),
        panels_(Panel::cut(block.cells.values)),
        features_(column_features()),
        stand_ins_(block, plan.fit, rows) {
    found_.stand_in_energy = stand_ins_.energy();
    found_.pulled_squares = stand_ins_.pulled_squares();
    Index room = 0;
    for (const Range panel : panels_) room = std::max(room, panel.size());
    threads_ = threads_for(block.threads, work({0, panels_.back().end}));
    const double sums_bytes = 1.0 * sizeof(T) * layout_.columns * (plan_.first + plan_.second);
    const auto panels = static_cast<Index>(panels_.size());
    one_team_ = Panel::kSplitsColumns && layout_.tiles >= 2 * threads_ &&
                (sums_bytes > kLargestPrivateSums || panels < 4 * threads_);
    if (!one_team_) threads_ = static_cast<int>(std::min<Index>(threads_, panels));
    if (plan.reports_row_fits) found_.row_fits = Matrix(panels_.back().end, item_fit::size);
    const typename Step::Context context{block,       plan_,           layout_, *features_,
                                         rows.factor, found_.row_fits, grid,    stand_ins_};
    for (int i = 0; i < (one_team_ ? 1 : threads_); ++i)
      steps_.emplace_back(context, panels_, room, one_team_ ? threads_ : 1);
  }

  SweepSums run() {
    const auto panels = static_cast<Index>(panels_.size());
    for (Index begin = 0, end = 0, flushed = 0; begin < panels; begin = end) {
      const auto rows_until = [&](Index last) {
        return Range{panels_[begin].begin, panels_[last].end};
      };
      do {
        end = std::min(panels, end + (one_team_ ? 1 : threads_));
      } while (end < panels && work(rows_until(end)) < kWorkBetweenPolls * threads_ &&
               rows_until(end).size() < kRowsBetweenFlushes);
      run_panels({begin, end}, panels_[begin].begin == flushed);
      const Index done = panels_[end - 1].end;
      if (end == panels || (sizeof(T) == 4 && done - flushed >= kRowsBetweenFlushes)) {
        flush_columns();
        flushed = done;
      }
      if (block_.poll) block_.poll();
    }
    for (Step& step : steps_) step.add_to(found_);
    return found_;
  }

 private:
  using Step = PanelStep<T, Panel>;
  using Features = typename Step::Features;
  using Sums = typename Step::ColumnSums;

  std::shared_ptr<const Features> column_features() const {
    return cached<Features>(block_.column_cache, [&] {
      return std::make_shared<Features>(plan_, layout_, block_.threads);
    });
  }

  // Roughly, in multiply-adds.
  double work(Range rows) const {
    return Panel::work(block_.cells.values, rows) * plan_.cost() +
           16.0 * rows.size() * square(plan_.first);
  }

  void run_panels(Range panels, bool afresh) {
    run_team(threads_, [&](const Team& all) {
      const Team team = one_team_ ? all : Team{}, turns = one_team_ ? Team{} : all;
      // OpenMP may give fewer threads than were asked for.
      for (std::size_t s = turns.rank; afresh && s < steps_.size(); s += turns.size) {
        Sums& sums = steps_[s].sums;
        for (AlignedMatrix<T>* table : {&sums.rhs, &sums.gram, &sums.square, &sums.shift})
          table->clear(team.share(table->rows()));
      }
      for (Index p = panels.begin + turns.rank; p < panels.end; p += turns.size)
        steps_[turns.rank].run(panels_[p], team);
    });
  }

  void flush_columns() {
    flush(&Sums::rhs, plan_.first, found_.column_rhs);
    flush(&Sums::gram, plan_.second, found_.column_gram);
    flush(&Sums::square, plan_.collects_column_noise || plan_.curvature, found_.column_square);
    flush(&Sums::shift, plan_.collects_column_noise, found_.column_shift);
  }

  void flush(AlignedMatrix<T> Sums::* part, Index size, Matrix& total) const {
    const bool fresh = total.rows() == 0;
    if (fresh) total = Matrix::uninitialized((steps_[0].sums.*part).rows(), size);
    run_team(threads_for(threads_, 32.0 * total.size()), [&](const Team& team) {
      const Range own = team.share(total.rows());
      for (Index j = own.begin; j < own.end; ++j) {
        double* to = total.row(j);
        if (fresh) std::fill_n(to, size, 0.0);
        for (const Step& step : steps_) {
          const T* from = (step.sums.*part).row(j);
          for (Index p = 0; p < size; ++p) to[p] += from[p];
        }
      }
    });
  }

  const RowBlock& block_;
  const Plan& plan_;
  const typename Panel::Layout layout_;
  const std::vector<Range> panels_;
  const std::shared_ptr<const Features> features_;
  const StandIns stand_ins_;
  int threads_ = 1;
  bool one_team_ = false;
  std::deque<Step> steps_;
  SweepSums found_;
};

template <class T>
SweepSums run_panels(const RowBlock& block, const Plan& plan, RowState& rows, Grid* grid) {
  // Unstored zeros drop out of every sum only while all weights are equal. Otherwise, and for a
  // grid, one panel at a time is filled in.
  const MatrixView& X = block.cells.values;
  const bool sparse = shape_of(X).implicit_zeros ? skips_zeros(X) && !plan.weighted : is_sparse(X);
  if (!sparse || grid) return PanelRun<T, DensePanel<T>>(block, plan, rows, grid).run();
  return PanelRun<T, SparsePanel<T>>(block, plan, rows, grid).run();
}

// Updates `rows` in place, if the plan solves them.
SweepSums run(const RowBlock& block, const Plan& plan, RowState& rows) {
  const Comparison& fit = plan.fit;
  std::optional<Grid> grid;
  if (fit.cells.grid) {
    grid.emplace(*fit.cells.grid, shape_of(block.cells.values),
                 fit.rows.stored ? row_state(fit.rows.stored).grid_labels : Matrix());
    rows.grid_labels = grid->new_labels();
  }
  const auto kernel = fit.cells.single_precision ? run_panels<float> : run_panels<double>;
  return kernel(block, plan, rows, grid ? &*grid : nullptr);
}

}  // namespace

BAYESMF_KERNEL(Answer<SweepSums>, answer, (const RowBlock& block, const Sweep& request),
               (block, request)) {
  const auto rows = std::make_shared<RowState>(first_rows(block, request));
  Factor& factor = rows->factor;
  if (request.row_scale_prior && factor.noise_scales.empty())
    factor.noise_scales = Matrix(factor.mean.rows(), 1, 1.0);
  if (request.update_rows) {
    const bool shared = request.cells.uniform() && request.prior.shares_covariance() &&
                        request.prior.precision.rows() == 1;
    factor = with_covariance(factor, request.prior.form, shared);
  }
  RowBlock source = block;
  if (request.surrogate) {
    const Matrix& means = row_state(request.surrogate).factor.mean;
    source.cells = MatrixView(DenseView<double>{means.data(), means.rows(), means.columns()});
  }
  const Plan plan(request);
  SweepSums found = run(source, plan, *rows);
  if (plan.descends) found.row_sums = diagonal_sums(request.prior, factor, block.threads);
  return {found, rows};
}

BAYESMF_KERNEL(SweepSums, answer, (const RowBlock& block, const Probe& request), (block, request)) {
  RowState rows = first_rows(block, request);
  return run(block, Plan(request), rows);
}

BAYESMF_KERNEL(SweepSums, answer, (const RowBlock& block, const Curvature& request),
               (block, request)) {
  RowState rows = first_rows(block, request);
  return run(block, Plan(request), rows);
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
