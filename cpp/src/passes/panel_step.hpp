// The work of a pass on one panel of rows, shared by a team of threads. Each thread owns a range of
// the columns for the products, and a range of the panel's rows for the solves.
#pragma once

#include <array>
#include <optional>

#include "factors/solver.hpp"
#include "likelihoods/censored.hpp"
#include "passes/column_features.hpp"
#include "passes/executor.hpp"
#include "passes/grid.hpp"
#include "passes/left_out.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS

template <class T, class Panel>
class PanelStep {
 public:
  using Features = ColumnFeatures<T, typename Panel::Layout>;

  // What all teams of one pass share.
  struct Context {
    const RowBlock& block;
    const Plan& plan;
    const typename Panel::Layout& layout;
    const Features& features;
    Factor& rows;
    Matrix& row_fits;
    Grid* grid;
    const StandIns& stand_ins;
  };

  // Over the rows since they were last cleared.
  struct ColumnSums {
    AlignedMatrix<T> rhs, gram, square, shift;
  } sums;

  // Allocates all that `threads` threads need for panels of up to `room` rows.
  PanelStep(const Context& c, const std::vector<Range>& panels, Index room, int threads)
      : c_(c),
        panel_(c.block.cells.values, c.layout, panels, c.plan.weighted),
        gains_(2, room),
        mean_(room, c.plan.mean),
        variance_(room, c.plan.variance),
        step_(room, c.plan.descends ? c.plan.order : 0),
        first_(room, c.plan.first),
        second_(room, c.plan.second),
        ones_(room, 1),
        directions_(room, c.plan.descends ? c.plan.order : 0),
        factors_(room, 1.0),
        lines_(room) {
    const Index columns =
        c.plan.collects_columns || c.plan.collects_column_noise ? c.layout.columns : 0;
    sums = {{columns, c.plan.first},
            {columns, c.plan.second},
            {columns, c.plan.collects_column_noise || c.plan.curvature},
            {columns, c.plan.collects_column_noise}};
    for (AlignedMatrix<T>* table : {&mean_, &variance_, &step_, &first_, &second_, &ones_})
      table->clear();
    for (Index i = 0; i < room; ++i) ones_.row(i)[0] = gains_.row(1)[i] = 1;
    for (Index s = 0; s < side_array::size && c.plan.weighted; ++s) {
      if (const auto& side = c.block.cells.sides[s])
        sides_[s].emplace(*side, c.layout, panels, false);
    }
    for (int i = 0; i < threads; ++i) members_.emplace_back(c, room, panel_.most_cells());
  }

  void run(Range rows, const Team& team) {
    Member& self = members_[team.rank];
    const Range tiles = team.share(c_.layout.tiles), own = team.share(rows.size(), kItemsInPack);
    for (Index i = own.begin; i < own.end; ++i) describe_old_row(rows, i);
    team.barrier();

    load(panel_, c_.block.cells.values, rows, tiles, 0, c_.plan.weighted ? kNaN : 0.0);
    for (auto [cell, end] = c_.stand_ins.of(rows); cell != end; ++cell) {
      const Index i = cell->row - rows.begin;
      panel_.set(rows, tiles, i, cell->column, static_cast<T>(cell->value) * gains_.row(0)[i]);
    }
    for (Index s = 0; s < side_array::size; ++s) {
      if (sides_[s])
        load(*sides_[s], *c_.block.cells.sides[s], rows, tiles, s == side_array::deviation, 0.0);
    }
    for (AlignedMatrix<T>* table :
         {&self.rhs, &self.gram, &self.square, &self.shift, &self.curvature})
      table->clear({0, rows.size()});
    for (Index tile = tiles.begin; tile < tiles.end; ++tile) {
      if (c_.plan.weighted) weigh(rows, tile, self);
      if (!c_.plan.sums_rows) continue;
      if (c_.plan.first > 0)
        panel_.add_row_sums(rows, tile, panel_.values(tile), c_.features.first, self.rhs);
      if (c_.plan.second > 0)
        panel_.add_row_sums(rows, tile, panel_.weights(tile), c_.features.second, self.gram);
    }
    team.barrier();

    for (Index i = own.begin; i < own.end; i += kRowsAtOnce)
      update_rows(rows, {i, std::min(own.end, i + kRowsAtOnce)}, team);
    if (c_.plan.descends) search_lines(rows, tiles, own, team);
    team.barrier();

    for (Index tile = tiles.begin; tile < tiles.end && c_.plan.collects_columns; ++tile) {
      if (c_.plan.descends) follow_step(rows, tile, self);
      if (c_.plan.first > 0)
        panel_.add_column_sums(rows, tile, panel_.values(tile), first_, sums.rhs);
      if (c_.plan.second > 0)
        panel_.add_column_sums(rows, tile, panel_.weights(tile), second_, sums.gram);
    }
    if (c_.plan.descends) team.barrier();
  }

  // Adds all that was found but the column sums.
  void add_to(SweepSums& total) {
    for (Member& member : members_) {
      if (member.solver) member.found.row_sums = member.solver->sums();
      add(total, member.found);
    }
  }

 private:
  static constexpr Index kRowsAtOnce = 32 * kItemsInPack;

  // One thread's own.
  struct Member {
    Member(const Context& c, Index room, Index tile_cells)
        : moments(c.plan.weighted ? 3 : 0, tile_cells),
          votes(c.grid ? c.plan.fit.cells.terms.rows() : 0, tile_cells),
          rhs(room, c.plan.first),
          gram(room, c.plan.second),
          square(room, c.plan.rescales),
          shift(room, c.plan.rescales),
          curvature(room, c.plan.descends),
          total_rhs(kRowsAtOnce, c.plan.first),
          total_gram(kRowsAtOnce, c.plan.second),
          censored(c.block.cells.sides[side_array::censored] ? tile_cells : 0) {
      found.noise.components = Matrix(c.plan.fit.cells.terms.rows(), statistic::size);
      if (c.plan.solves && !c.plan.descends) solver.emplace(c.plan.sweep->prior, c.plan.order);
    }
    AlignedMatrix<T> moments, votes;  // of one tile: its means, variances and labels
    AlignedMatrix<T> rhs, gram, square, shift, curvature;  // its columns' part of each row's sums
    AlignedMatrix<double> total_rhs, total_gram;           // of the rows that it is solving
    CensoredCells censored;
    std::optional<Solver> solver;
    SweepSums found;
  };

  // `gains` is the row of the tables of gains.
  void load(Panel& panel, const MatrixView& view, Range rows, Range tiles, Index gains,
            double padding) {
    std::visit(
        [&](const auto& X) {
          panel.load(X, rows, tiles, c_.features.gains.row(gains), gains_.row(gains),
                     static_cast<T>(padding));
        },
        view);
  }

  void weigh_tile(const Tile<T>& cells, Index tile, Member& self) {
    const CellModel& model = c_.plan.fit.cells;
    if (!c_.block.cells.has_sides()) return model.weigh(cells, self.found.noise);
    const auto side = [&](Index s) { return sides_[s] ? sides_[s]->values(tile) : nullptr; };
    weigh_with_sides<T>(
        model, cells,
        {side(side_array::deviation), side(side_array::censored), side(side_array::blur)},
        c_.plan.probe, self.censored, self.found.noise);
  }

  double weight_of(Range rows, Index i) const { return 1 / scale_of(c_.rows, rows.begin + i); }

  void describe_old_row(Range rows, Index i) {
    const double weight = weight_of(rows, i);
    gains_.row(0)[i] = static_cast<T>(weight);
    if (!c_.plan.cellwise) return;
    convert(c_.rows.mean.row(rows.begin + i), c_.plan.order, weight, mean_.row(i));
    if (c_.rows.form == c_.plan.fit.columns.form)
      row_variance_features(c_.rows, rows.begin + i, weight, variance_.row(i));
    if (!c_.plan.fit.cells.column_floors.empty())
      variance_.row(i)[c_.plan.variance - 1] = static_cast<T>(square(weight));
  }

  void weigh(Range rows, Index tile, Member& self) {
    const Plan& plan = c_.plan;
    const Tile<T> cells{panel_.cells(rows),
                        panel_.values(tile),
                        panel_.weights(tile),
                        self.moments.row(0),
                        self.moments.row(1),
                        plan.probe || plan.diagonal,
                        c_.grid ? self.votes.row(0) : nullptr,
                        self.moments.row(2)};
    if (!plan.cellwise) return weigh_tile(cells, tile, self);
    panel_.predict(rows, tile, mean_, c_.features.mean, plan.mean, cells.mean);
    panel_.predict(rows, tile, variance_, c_.features.variance, plan.variance, cells.variance);
    if constexpr (Panel::kSplitsColumns) {
      if (c_.grid)
        c_.grid->count_votes(rows, panel_.columns(tile), c_.layout.width, c_.plan.fit.cells.terms,
                             self.votes.row(0));
    }
    weigh_tile(cells, tile, self);
    if constexpr (Panel::kSplitsColumns) {
      if (c_.grid) c_.grid->keep_labels(rows, panel_.columns(tile), c_.layout.width, cells.labels);
    }
    if (c_.plan.collects_column_noise) {
      panel_.add_column_sums(rows, tile, cells.variance, ones_, sums.square);
      panel_.add_column_sums(rows, tile, cells.mean, ones_, sums.shift);
    }
    if (plan.rescales) {
      panel_.add_row_sums(rows, tile, cells.variance, c_.features.ones, self.square);
      panel_.add_row_sums(rows, tile, cells.mean, c_.features.ones, self.shift);
    }
    if (plan.curvature)
      panel_.add_column_sums(rows, tile, curvatures(rows, tile, mean_, c_.features.direction, self),
                             ones_, sums.square);
  }

  // Each cell's weight times the square of what these predictors give it.
  const T* curvatures(Range rows, Index tile, const AlignedMatrix<T>& of_rows,
                      const AlignedMatrix<T>& of_columns, Member& self) {
    T* cells = self.moments.row(0);
    const T* weights = panel_.weights(tile);
    panel_.predict(rows, tile, of_rows, of_columns, c_.plan.order, cells);
    for (Index c = 0, size = panel_.cells(rows); c < size; ++c) cells[c] *= weights[c] * cells[c];
    return cells;
  }

  double total_of(AlignedMatrix<T> Member::* part, Index i, const Team& team) const {
    double total = 0.0;
    for (int m = 0; m < team.size; ++m) total += (members_[m].*part).row(i)[0];
    return total;
  }

  // Gives row i its best noise scale. Its cells stay as they were loaded, with the old weight.
  void rescale_row(Range rows, Index i, const Team& team) {
    const ScalePrior& prior = *c_.plan.sweep->row_scale_prior;
    const auto [first, end] = c_.stand_ins.of({rows.begin + i, rows.begin + i + 1});
    const double cells =
        1.0 * (count_observed(c_.block.cells.values, rows.begin + i) - (end - first));
    factors_[i] =
        best_factor(prior, weight_of(rows, i),
                    {cells, total_of(&Member::square, i, team), total_of(&Member::shift, i, team)});
    c_.rows.noise_scales[rows.begin + i] /= factors_[i];
    add(members_[team.rank].found.row_scales, scale_sums(prior, weight_of(rows, i), cells));
  }

  // Solves `part` of the panel's rows, or in a descent chooses their directions.
  void update_rows(Range rows, Range part, const Team& team) {
    const Plan& plan = c_.plan;
    Member& self = members_[team.rank];
    std::array<double, kRowsAtOnce> weights;
    for (Index i = part.begin; i < part.end; ++i) {
      if (plan.rescales) rescale_row(rows, i, team);
      double *rhs = self.total_rhs.row(i - part.begin), *gram = self.total_gram.row(i - part.begin);
      convert(members_[0].rhs.row(i), plan.first, factors_[i], rhs);
      convert(members_[0].gram.row(i), plan.second, 1.0, gram);
      for (int m = 1; m < team.size; ++m) {
        accumulate(members_[m].rhs.row(i), plan.first, factors_[i], rhs);
        accumulate(members_[m].gram.row(i), plan.second, 1.0, gram);
      }
      const double weight = weights[i - part.begin] = weight_of(rows, i);
      if (plan.probe) convert(rhs, plan.first, 1.0, first_.row(i));
      if (!plan.descends) continue;
      lines_[i] = choose_direction(c_.plan.sweep->prior, {rhs, gram, weight}, c_.rows,
                                   rows.begin + i, directions_.row(i));
      convert(directions_.row(i), plan.order, gains_.row(0)[i], step_.row(i));
    }
    for (Index i = part.begin; i < part.end && !plan.sums_rows && plan.first > 0; ++i)
      describe_new_row(rows, i);
    if (!self.solver) return;
    Systems systems{plan.weighted ? self.total_gram.row(0) : c_.plan.sweep->shared_gram.data(),
                    plan.weighted ? self.total_gram.stride() : 0, self.total_rhs.row(0),
                    self.total_rhs.stride(), c_.plan.fit.cells.precision()};
    if (!c_.rows.noise_scales.empty()) systems.item_weights = weights.data();
    if (c_.plan.reports_row_fits) systems.fits = c_.row_fits.row(rows.begin + part.begin);
    self.solver->solve(systems, {rows.begin + part.begin, rows.begin + part.end},
                       c_.block.first_row, c_.rows);
    for (Index i = part.begin; i < part.end; ++i) describe_new_row(rows, i);
  }

  // Moves each row to the best point along its direction.
  void search_lines(Range rows, Range tiles, Range own, const Team& team) {
    Member& self = members_[team.rank];
    team.barrier();
    for (Index tile = tiles.begin; tile < tiles.end; ++tile)
      panel_.add_row_sums(rows, tile, curvatures(rows, tile, step_, c_.features.mean, self),
                          c_.features.ones, self.curvature);
    team.barrier();
    for (Index i = own.begin; i < own.end; ++i) {
      const double length =
          lines_[i].step(square(factors_[i]) * total_of(&Member::curvature, i, team));
      accumulate(directions_.row(i), c_.plan.order, length, c_.rows.mean.row(rows.begin + i));
      convert(directions_.row(i), c_.plan.order, length * gains_.row(0)[i], step_.row(i));
      describe_new_row(rows, i);
    }
  }

  // Brings the cells' scores up to date with the rows' step.
  void follow_step(Range rows, Index tile, Member& self) {
    T *change = self.moments.row(0), *scores = panel_.values(tile);
    const T* weights = panel_.weights(tile);
    panel_.predict(rows, tile, step_, c_.features.mean, c_.plan.order, change);
    for (Index c = 0, size = panel_.cells(rows); c < size; ++c) scores[c] -= weights[c] * change[c];
  }

  void describe_new_row(Range rows, Index i) {
    if (!c_.plan.collects_columns) return;
    const double weight = weight_of(rows, i);
    convert(c_.rows.mean.row(rows.begin + i), c_.plan.order, weight * factors_[i], first_.row(i));
    second_features(c_.plan, c_.rows, rows.begin + i, weight, second_.row(i));
  }

  template <class From, class To>
  static void convert(const From* from, Index size, double factor, To* to) {
    for (Index p = 0; p < size; ++p) to[p] = static_cast<To>(factor * from[p]);
  }
  template <class From>
  static void accumulate(const From* from, Index size, double factor, double* to) {
    for (Index p = 0; p < size; ++p) to[p] += factor * from[p];
  }

  const Context c_;
  Panel panel_;
  std::array<std::optional<Panel>, side_array::size> sides_;
  // For each of the panel's rows:
  AlignedMatrix<T> gains_, mean_, variance_;  // its weight and its predictors, before its update
  AlignedMatrix<T> step_;                     // the predictors of a descent's step
  AlignedMatrix<T> first_, second_, ones_;    // E[u], E[u u'] and 1, after its update
  AlignedMatrix<double> directions_;
  std::vector<double> factors_;  // by which its weight has changed
  std::vector<LineSearch> lines_;
  std::vector<Member> members_;
};

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
