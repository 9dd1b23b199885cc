// Where many cells are nearly exact, a row or a column can settle on a wrong peak, and is restarted
// from nearby points. A column needs all rows at hand for that, so the matrix must be small. In a
// large one each has many cells, and wrong peaks are rare.
#include "fit/moves/move.hpp"

#include <algorithm>
#include <numeric>

#include "model/priors/prior.hpp"
#include "model/step.hpp"
#include "passes/row_search.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kMostCells = 1.5e5;
constexpr Index kMostLines = 48, kMostRounds = 6;

// The matrix in working units, and its transpose.
std::pair<OwnedMatrix, OwnedMatrix> both_ways(const Problem& problem, const Matrix& gains) {
  const Shape& shape = problem.data.shape;
  Pass pass;
  pass.task = Task::gather;
  pass.chosen_rows.resize(shape.rows);
  pass.chosen_columns.resize(shape.columns);
  for (auto* all : {&pass.chosen_rows, &pass.chosen_columns})
    std::iota(all->begin(), all->end(), 0);
  Matrix cells = problem.executor->run(pass).statistics.cells;
  std::vector<Index> by_column(cells.rows());
  std::iota(by_column.begin(), by_column.end(), 0);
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

std::optional<State> restart_stuck_lines(const Occasion& now, MoveHistory& history) {
  const Problem& problem = now.problem;
  const State& state = now.state;
  const auto seed = static_cast<std::uint32_t>(now.seed + kMostRounds - history.proposals);
  if (history.exhausted || history.proposals >= kMostRounds || problem.is_sample() ||
      problem.data.has_sides() || problem.data.observed > kMostCells ||
      state.columns.form != Covariance::full ||
      !has_local_peaks(state.noise.terms(), state.order()))
    return std::nullopt;
  Pass pass = sweep_from(problem, state);
  Pass fetch = pass;
  fetch.task = Task::fetch;
  Factor rows = problem.executor->run(fetch).statistics.fetched;
  State result = state;
  result.columns = mapped(state.columns, {}, 1);
  const auto [straight, turned] = both_ways(problem, pass.gains);

  pass.gains = {};
  bool moved =
      restart_stuck_rows({straight.view, 0, problem.threads, {}}, pass, rows, kMostLines, seed);
  // The rows' scales would give each column of the transpose its own noise.
  if (rows.noise_scales.empty()) {
    pass.likelihood.column_floors = {};
    pass.columns = rows;
    pass.row_family = family_of(problem, state, Side::columns);
    moved |= restart_stuck_rows({turned.view, 0, problem.threads, {}}, pass, result.columns,
                                kMostLines, seed);
  }
  history.exhausted = !moved;
  if (!moved) return std::nullopt;

  Pass store;
  store.task = Task::store;
  store.row_start = rows;
  result.rows = problem.executor->run(store).rows;
  result.row_map = {};
  result.bounded = false;
  return result;
}

}  // namespace bayesmf::detail
