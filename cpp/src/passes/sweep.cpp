// The rows are taken a panel at a time, by a crew of threads. For a tall matrix each thread is a
// crew of its own, with its own column sums. For a wide one all threads are one crew: each owns a
// range of columns for the products, and a range of the panel's rows for the solves.
#include "passes/sweep.hpp"

#include "data/dense_panel.hpp"
#include "data/sparse_panel.hpp"
#include "factors/solver.hpp"
#include "passes/column_features.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kWorkBetweenPolls = 2e9;        // multiply-adds of one thread
constexpr Index kRowsBetweenFlushes = 16384;     // bounds the rounding of float sums
constexpr double kLargestPrivateSums = 1 << 20;  // bytes

template <class T, class Panel, class View>
class Sweep {
 public:
  Sweep(const Block& block, const View& X, const Pass& pass, Factor& rows, Grid* grid)
      : block_(block),
        X_(X),
        pass_(pass),
        rows_(rows),
        grid_(grid),
        layout_(X.columns),
        panels_(Panel::cut(X)),
        features_(column_features()),
        probe_(pass.task == Task::probe),
        weighted_(pass.weighting != Weighting::uniform),
        cellwise_(pass.weighting == Weighting::cellwise),
        vector_size_(probe_ ? pass.directions.columns() : features_->order),
        gram_size_(weighted_ && !probe_ ? packed_size(features_->order) : 0),
        column_noise_(cellwise_ && !probe_ && pass.collect_columns &&
                      !pass.feature_weights.empty()) {
    for (const Range panel : panels_) most_rows_ = std::max(most_rows_, panel.size());
    threads_ = threads_for(block.threads, work({0, X.rows}));
    const double sums_bytes = 1.0 * sizeof(T) * X.columns * (gram_size_ + vector_size_);
    const auto panels = static_cast<Index>(panels_.size());
    one_crew_ = Panel::kSplitsColumns && layout_.tiles >= 2 * threads_ &&
                (sums_bytes > kLargestPrivateSums || panels < 4 * threads_);
    if (!one_crew_) threads_ = static_cast<int>(std::min<Index>(threads_, panels));
    for (int i = 0; i < (one_crew_ ? 1 : threads_); ++i) crews_.emplace_back(*this);
    if (pass.report_row_fits) found_.row_fits = Matrix(X.rows, 2);
    for (int i = 0; i < threads_; ++i) workers_.emplace_back(*this);
  }

  Statistics run() {
    const auto panels = static_cast<Index>(panels_.size());
    for (Index begin = 0, end = 0, flushed = 0; begin < panels; begin = end) {
      const auto rows_until = [&](Index last) {
        return Range{panels_[begin].begin, panels_[last].end};
      };
      do {
        end = std::min(panels, end + (one_crew_ ? 1 : threads_));
      } while (end < panels && work(rows_until(end)) < kWorkBetweenPolls * threads_ &&
               rows_until(end).size() < kRowsBetweenFlushes);
      run_panels({begin, end});
      const Index done = panels_[end - 1].end;
      if (end == panels || (sizeof(T) == 4 && done - flushed >= kRowsBetweenFlushes)) {
        flush_columns();
        flushed = done;
      }
      if (block_.poll && end < panels) block_.poll();
    }
    for (Worker& worker : workers_) {
      if (worker.solver) worker.found.rows = worker.solver->sums();
      add(found_, worker.found);
    }
    return found_;
  }

 private:
  using Features = ColumnFeatures<T, typename Panel::Layout>;

  struct Crew {
    explicit Crew(const Sweep& s)
        : panel(s.X_, s.layout_, s.panels_, s.weighted_),
          mean(s.most_rows_, s.cellwise_ ? s.features_->order : 0),
          variance(s.most_rows_, s.cellwise_ ? s.features_->variance_depth : 0),
          first(s.most_rows_, s.vector_size_),
          second(s.most_rows_, s.gram_size_),
          ones(s.most_rows_, 1),
          rhs(s.collected_columns(), s.vector_size_),
          gram(s.collected_columns(), s.gram_size_),
          square(s.collected_columns(), s.column_noise_),
          shift(s.collected_columns(), s.column_noise_) {
      for (Table<T>* table : {&mean, &variance, &first, &second, &ones}) table->clear();
      for (Index i = 0; i < ones.rows(); ++i) ones.row(i)[0] = 1;
    }
    Panel panel;
    Table<T> mean, variance;            // the panel's rows before their update, as predictors
    Table<T> first, second, ones;       // and after it: E[u], E[u u'] and 1
    Table<T> rhs, gram, square, shift;  // the column sums
    bool has_sums = false;
  };

  struct Worker {
    explicit Worker(const Sweep& s)
        : moments(s.cellwise_ ? 3 : 0, s.crews_[0].panel.most_cells()),
          votes(s.grid_ ? s.pass_.terms.rows() : 0, s.crews_[0].panel.most_cells()),
          rhs(s.most_rows_, s.vector_size_),
          gram(s.most_rows_, s.pass_.update_rows ? s.gram_size_ : 0),
          total_rhs(kBatches * kBatchSize, s.vector_size_),
          total_gram(kBatches * kBatchSize, s.gram_size_) {
      found.noise.components = Matrix(s.pass_.terms.rows(), tally::size);
      if (!s.probe_ && s.pass_.update_rows) solver.emplace(s.pass_.row_family, s.features_->order);
    }
    static constexpr Index kBatches = 32;
    Table<T> moments, votes;  // of one tile: its means, variances and labels
    Table<T> rhs, gram;       // this thread's part of each row's system
    Table<double> total_rhs, total_gram;
    std::optional<Solver> solver;
    Statistics found;
  };

  std::shared_ptr<const Features> column_features() const {
    using Cached = std::shared_ptr<const Features>;
    if (const auto* cached = std::any_cast<Cached>(block_.column_cache)) return *cached;
    const Cached features = std::make_shared<Features>(pass_, layout_, block_.threads);
    if (block_.column_cache) *block_.column_cache = features;
    return features;
  }

  Index collected_columns() const { return pass_.collect_columns ? X_.columns : 0; }

  // Roughly, in multiply-adds.
  double work(Range rows) const {
    double cells = 1.0 * rows.size() * X_.columns;
    if constexpr (!Panel::kSplitsColumns)
      cells = 4.0 * (X_.offsets[rows.end] - X_.offsets[rows.begin]);
    const Index for_cell =
        16 + 2 * (vector_size_ + gram_size_) + (cellwise_ ? 64 + features_->variance_depth : 0);
    return cells * for_cell + 16.0 * rows.size() * square(vector_size_);
  }

  void run_panels(Range panels) {
    run_team(threads_, [&](const Team& team) {
      const Team crew_team = one_crew_ ? team : Team{};
      Crew& crew = crews_[one_crew_ ? 0 : team.rank];
      const Team turns = one_crew_ ? Team{} : team;
      if (!crew.has_sums) {
        for (Table<T>* sums : {&crew.rhs, &crew.gram, &crew.square, &crew.shift}) {
          sums->clear(crew_team.share(sums->rows()));
        }
      }
      crew_team.barrier();
      if (crew_team.rank == 0) crew.has_sums = true;
      for (Index p = panels.begin + turns.rank; p < panels.end; p += turns.size) {
        run_panel(panels_[p], crew_team, crew, &workers_[team.rank - crew_team.rank]);
      }
    });
  }

  // `mates` are the crew's workers, in the order of their ranks.
  void run_panel(Range rows, const Team& team, Crew& crew, Worker* mates) {
    Worker& worker = mates[team.rank];
    const Range tiles = team.share(layout_.tiles), own = team.share(rows.size(), kBatchSize);
    if (cellwise_) describe_old_rows(rows, own, crew);
    crew.panel.load(X_, rows, tiles, features_->gains.row(0),
                    static_cast<T>(weighted_ ? kNaN : 0.0));
    team.barrier();

    worker.rhs.clear({0, rows.size()});
    worker.gram.clear({0, rows.size()});
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      weigh(rows, tile, crew, worker);
      if (!pass_.update_rows) continue;
      crew.panel.add_row_sums(rows, tile, crew.panel.values(tile), features_->first, worker.rhs);
      if (gram_size_ == 0) continue;
      crew.panel.add_row_sums(rows, tile, crew.panel.weights(tile), features_->second, worker.gram);
    }
    team.barrier();

    for (Index i = own.begin; i < own.end; i += worker.total_rhs.rows()) {
      update_rows(rows, {i, std::min(own.end, i + worker.total_rhs.rows())}, team, crew, mates);
    }
    team.barrier();

    for (Index tile = tiles.begin; tile < tiles.end && pass_.collect_columns; ++tile) {
      crew.panel.add_column_sums(rows, tile, crew.panel.values(tile), crew.first, crew.rhs);
      if (gram_size_ == 0) continue;
      crew.panel.add_column_sums(rows, tile, crew.panel.weights(tile), crew.second, crew.gram);
    }
  }

  void describe_old_rows(Range rows, Range own, Crew& crew) const {
    for (Index i = own.begin; i < own.end; ++i) {
      convert(rows_.mean.row(rows.begin + i), features_->order, crew.mean.row(i));
      if (rows_.form == pass_.columns.form)
        row_variance_features(rows_, rows.begin + i, crew.variance.row(i));
    }
  }

  void weigh(Range rows, Index tile, Crew& crew, Worker& worker) const {
    Panel& panel = crew.panel;
    if (!weighted_) return;
    if (!cellwise_) return mask_cells(panel.cells(rows), panel.values(tile), panel.weights(tile));

    const Cells<T> cells{panel.cells(rows),
                         panel.values(tile),
                         panel.weights(tile),
                         worker.moments.row(0),
                         worker.moments.row(1),
                         probe_,
                         grid_ ? worker.votes.row(0) : nullptr,
                         worker.moments.row(2)};
    panel.predict(rows, tile, crew.mean, features_->mean, features_->order, cells.mean);
    panel.predict(rows, tile, crew.variance, features_->variance, features_->variance_depth,
                  cells.variance);
    if constexpr (Panel::kSplitsColumns) {
      if (grid_)
        grid_->count_votes(rows, panel.columns(tile), layout_.width, pass_.terms,
                           worker.votes.row(0));
    }
    weigh_cells(pass_.terms, pass_.floor, cells, worker.found.noise);
    if constexpr (Panel::kSplitsColumns) {
      if (grid_) grid_->keep_labels(rows, panel.columns(tile), layout_.width, cells.labels);
    }
    if (column_noise_) {
      panel.add_column_sums(rows, tile, cells.variance, crew.ones, crew.square);
      panel.add_column_sums(rows, tile, cells.mean, crew.ones, crew.shift);
    }
  }

  // Solves `part` of the panel's rows, and describes them for the column sums.
  void update_rows(Range rows, Range part, const Team& team, Crew& crew, Worker* mates) {
    Worker& worker = mates[team.rank];
    for (Index i = 0; i < part.size() && pass_.update_rows; ++i) {
      convert(mates[0].rhs.row(part.begin + i), vector_size_, worker.total_rhs.row(i));
      convert(mates[0].gram.row(part.begin + i), gram_size_, worker.total_gram.row(i));
      for (int mate = 1; mate < team.size; ++mate) {
        accumulate(mates[mate].rhs.row(part.begin + i), vector_size_, worker.total_rhs.row(i));
        accumulate(mates[mate].gram.row(part.begin + i), gram_size_, worker.total_gram.row(i));
      }
    }
    if (worker.solver) {
      Systems systems{weighted_ ? worker.total_gram.row(0) : pass_.shared_gram.data(),
                      weighted_ ? worker.total_gram.stride() : 0, worker.total_rhs.row(0),
                      worker.total_rhs.stride(), cellwise_ ? 1.0 : pass_.precision};
      if (pass_.report_row_fits) systems.fits = found_.row_fits.row(rows.begin + part.begin);
      worker.solver->solve(systems, {rows.begin + part.begin, rows.begin + part.end},
                           block_.first_row, rows_);
    }
    for (Index i = part.begin; i < part.end && pass_.collect_columns; ++i) {
      const double* vector =
          probe_ ? worker.total_rhs.row(i - part.begin) : rows_.mean.row(rows.begin + i);
      convert(vector, vector_size_, crew.first.row(i));
      if (gram_size_ > 0) second_moment_features(rows_, rows.begin + i, 1.0, crew.second.row(i));
    }
  }

  void flush_columns() {
    flush(&Crew::rhs, vector_size_, found_.column_rhs);
    flush(&Crew::gram, gram_size_, found_.column_gram);
    flush(&Crew::square, column_noise_, found_.column_square);
    flush(&Crew::shift, column_noise_, found_.column_shift);
    for (Crew& crew : crews_) crew.has_sums = false;
  }

  void flush(Table<T> Crew::* sums, Index size, Matrix& total) const {
    const bool fresh = total.rows() == 0;
    if (fresh) total = Matrix::uninitialized(collected_columns(), size);
    run_team(threads_for(threads_, 32.0 * total.size()), [&](const Team& team) {
      const Range own = team.share(total.rows());
      for (Index j = own.begin; j < own.end; ++j) {
        if (fresh) std::fill_n(total.row(j), size, 0.0);
        for (const Crew& crew : crews_) {
          if (crew.has_sums) accumulate((crew.*sums).row(j), size, total.row(j));
        }
      }
    });
  }

  template <class From, class To>
  static void convert(const From* from, Index size, To* to) {
    for (Index p = 0; p < size; ++p) to[p] = static_cast<To>(from[p]);
  }
  static void accumulate(const T* from, Index size, double* to) {
    for (Index p = 0; p < size; ++p) to[p] += from[p];
  }

  const Block& block_;
  const View& X_;
  const Pass& pass_;
  Factor& rows_;
  Grid* grid_;
  const typename Panel::Layout layout_;
  const std::vector<Range> panels_;
  const std::shared_ptr<const Features> features_;
  const bool probe_, weighted_, cellwise_;
  const Index vector_size_, gram_size_;
  const bool column_noise_;
  Index most_rows_ = 0;
  int threads_ = 1;
  bool one_crew_ = false;
  std::vector<Crew> crews_;
  std::vector<Worker> workers_;
  Statistics found_;
};

template <class T>
Statistics run(const Block& block, const DenseView<T>& X, const Pass& pass, Factor& rows,
               Grid* grid) {
  return Sweep<T, DensePanel<T>, DenseView<T>>(block, X, pass, rows, grid).run();
}

template <class T>
Statistics run(const Block& block, const SparseView<T>& X, const Pass& pass, Factor& rows,
               Grid* grid) {
  // Unstored zeros drop out of every sum only while all weights are equal. Otherwise, and for a
  // grid, one panel at a time is filled in.
  if (grid || (X.unstored == Unstored::zero && pass.weighting != Weighting::uniform)) {
    return Sweep<T, DensePanel<T>, SparseView<T>>(block, X, pass, rows, grid).run();
  }
  return Sweep<T, SparsePanel<T>, SparseView<T>>(block, X, pass, rows, grid).run();
}

}  // namespace

Statistics sweep(const Block& block, const Pass& pass, Factor& rows, Grid* grid) {
  return std::visit([&](const auto& X) { return run(block, X, pass, rows, grid); }, block.cells);
}

}  // namespace bayesmf::detail
