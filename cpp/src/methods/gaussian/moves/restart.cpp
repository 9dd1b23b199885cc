// Where many cells are nearly exact, a row or a column can settle on a wrong peak, and is restarted
// from nearby points. A column needs all rows at hand for that, so the matrix must be small. In a
// large one each has many cells, and wrong peaks are rare.
#include "methods/gaussian/moves/moves.hpp"

#include <algorithm>

#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/step.hpp"
#include "passes/row_search.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kMostCells = 1.5e5;
constexpr Index kMostLines = 48, kMostRounds = 6;

// The matrix in working units, and its transpose.
std::pair<OwnedMatrix, OwnedMatrix> both_ways(const Problem& problem, const Matrix& gains) {
  const Shape& shape = problem.data.shape;
  Matrix cells = problem.executor->run(Gather{all_of(shape.rows), all_of(shape.columns)}).cells;
  std::vector<Index> by_column = all_of(cells.rows());
  std::stable_sort(by_column.begin(), by_column.end(), [&](Index a, Index b) {
    return cells(a, cell::column) < cells(b, cell::column);
  });
  RowList turned(cell::size);
  for (const Index c : by_column) {
    cells(c, cell::value) *= gains[static_cast<Index>(cells(c, cell::column))];
    turned.push({cells(c, cell::column), cells(c, cell::row), cells(c, cell::value)});
  }
  return {matrix_of(cells, {shape.rows, shape.columns}),
          matrix_of(turned.take(), {shape.columns, shape.rows})};
}

}  // namespace

std::optional<State> RestartStuckLines::propose(const Problem& problem, const State& state,
                                                const Occasion& now) {
  const auto seed = static_cast<std::uint32_t>(now.seed + kMostRounds - proposals);
  if (proposals >= kMostRounds || problem.is_sample() || problem.data.has_sides() ||
      problem.data.observed > kMostCells || state.columns.form != Covariance::full ||
      !has_local_peaks(state.likelihood.noise.terms(), state.order()))
    return std::nullopt;
  Sweep sweep = sweep_from(problem, state);
  Factor rows = problem.executor->run(Fetch{state.row_source()});
  State result = state;
  result.columns = mapped(state.columns, {}, 1);
  const auto [straight, turned] = both_ways(problem, sweep.cells.gains);

  sweep.cells.gains = {};
  bool moved =
      restart_stuck_rows({straight.view, 0, problem.threads, {}}, sweep, rows, kMostLines, seed);
  // The rows' scales would give each column of the transpose its own noise.
  if (rows.noise_scales.empty()) {
    sweep.cells.column_floors = {};
    sweep.columns = rows;
    sweep.prior = state.item_prior(Side::columns);
    sweep.prior.effort = problem.effort(Side::columns);
    moved |= restart_stuck_rows({turned.view, 0, problem.threads, {}}, sweep, result.columns,
                                kMostLines, seed);
  }
  exhausted = !moved;
  if (!moved) return std::nullopt;

  Store store;
  store.rows.start = rows;
  result.rows = problem.executor->run(store).rows;
  result.row_map = {};
  result.forget_bound();
  screen(problem, result);
  return result;
}

}  // namespace bayesmf::detail
