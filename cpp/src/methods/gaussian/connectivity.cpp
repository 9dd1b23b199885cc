#include "methods/gaussian/connectivity.hpp"

#include <algorithm>
#include <cmath>

namespace bayesmf::detail {
namespace {

constexpr double kSmallestGroup = 0.05;  // share of the cells
constexpr double kMostCells = 2e6;       // that are looked at

// Rows, and after them columns, each with a list of those that it has an observed cell in.
using Graph = std::vector<std::vector<Index>>;

Graph pattern_of(const Problem& problem, Index rows) {
  const Shape& shape = problem.data.shape;
  Random random(0, 4);
  const Matrix cells =
      problem.executor->run(Gather{stratified(shape.rows, rows, random), all_of(shape.columns)})
          .cells;
  Graph graph(rows + shape.columns);
  for (Index c = 0; c < cells.rows(); ++c) {
    const auto i = static_cast<Index>(cells(c, cell::row)),
               j = rows + static_cast<Index>(cells(c, cell::column));
    graph[i].push_back(j);
    graph[j].push_back(i);
  }
  return graph;
}

// From the columns of one row, takes in every row or column that has `rank` cells in those taken so
// far, and is thus determined by them. Returns how many cells the rows have that are newly taken.
double grow_group(const Graph& graph, Index rows, Index seed, Index rank,
                  std::vector<bool>& taken) {
  std::vector<Index> links(graph.size()), members = graph[seed];
  for (const Index column : members) links[column] = rank;
  double cells = 0.0;
  for (std::size_t next = 0; next < members.size(); ++next) {
    const Index member = members[next];
    if (member < rows && !taken[member]) taken[member] = true, cells += graph[member].size();
    for (const Index other : graph[member]) {
      if (++links[other] == rank) members.push_back(other);
    }
  }
  taken[seed] = true;
  return cells;
}

bool has_several_groups(const Graph& graph, Index rows, Index rank) {
  std::vector<bool> taken(rows);
  double all_cells = 0.0;
  for (Index i = 0; i < rows; ++i) all_cells += graph[i].size();
  int groups = 0;
  for (int attempt = 0; attempt * kSmallestGroup < 1 && groups < 2; ++attempt) {
    // A typical row is the seed, since the fullest may be one of the few that link two groups.
    std::vector<Index> open;
    for (Index i = 0; i < rows; ++i) {
      if (!taken[i] && static_cast<Index>(graph[i].size()) > rank) open.push_back(i);
    }
    if (open.empty()) break;
    const auto seed = open.begin() + open.size() / 2;
    std::nth_element(open.begin(), seed, open.end(),
                     [&](Index a, Index b) { return graph[a].size() < graph[b].size(); });
    const double cells = grow_group(graph, rows, *seed, rank, taken);
    // Where cells are too few for anything to grow, the variances are wide anyway.
    groups += cells > std::max(kSmallestGroup * all_cells, 2.0 * rank * graph[*seed].size());
  }
  return groups > 1;
}

}  // namespace

bool is_disconnected(const Problem& problem, Index rank) {
  const Profile& data = problem.data;
  if (data.summary.n_missing == 0 || rank == 0) return false;
  // A few rows are enough to show that most matrices are connected.
  const double in_row = data.observed / data.shape.rows;
  for (const double wanted : {8.0 * rank * data.shape.columns, kMostCells}) {
    const Index rows = std::min(
        data.shape.rows, static_cast<Index>(std::ceil(std::min(wanted, kMostCells) / in_row)));
    if (!has_several_groups(pattern_of(problem, rows), rows, rank)) return false;
  }
  return true;
}

}  // namespace bayesmf::detail
