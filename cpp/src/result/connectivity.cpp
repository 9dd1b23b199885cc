#include "result/connectivity.hpp"

#include <algorithm>
#include <cmath>

#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kSmallestGroup = 0.05;  // share of the cells
constexpr double kMostCells = 2e6;       // that are looked at

// Rows, and after them columns, each with a list of those that it has an observed cell in.
using Graph = std::vector<std::vector<Index>>;

Graph pattern_of(const Matrix& cells, Index rows, Index columns) {
  Graph graph(rows + columns);
  for (Index c = 0; c < cells.rows(); ++c) {
    const auto i = static_cast<Index>(cells(c, cell::row)),
               j = rows + static_cast<Index>(cells(c, cell::column));
    graph[i].push_back(j);
    graph[j].push_back(i);
  }
  return graph;
}

// From the columns of one row, takes in every row or column that has `rank` cells in those taken so
// far, and is thus determined by them. Returns how many cells the rows have that are newly taken,
// and leaves the group in `members`.
double grow_group(const Graph& graph, Index rows, Index seed, Index rank, std::vector<bool>& taken,
                  std::vector<Index>& members) {
  std::vector<Index> links(graph.size());
  members = graph[seed];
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

// The columns' groups, or nothing if there are not several.
Matrix column_groups(const Graph& graph, Index rows, Index rank) {
  std::vector<bool> taken(rows);
  double all_cells = 0.0;
  for (Index i = 0; i < rows; ++i) all_cells += graph[i].size();
  int groups = 0;
  Matrix found(static_cast<Index>(graph.size()) - rows, 1, -1.0);
  for (int attempt = 0; attempt * kSmallestGroup < 1; ++attempt) {
    // A typical row is the seed, since the fullest may be one of the few that link two groups.
    std::vector<Index> open;
    for (Index i = 0; i < rows; ++i) {
      if (!taken[i] && static_cast<Index>(graph[i].size()) > rank) open.push_back(i);
    }
    if (open.empty()) break;
    const auto seed = open.begin() + open.size() / 2;
    std::nth_element(open.begin(), seed, open.end(),
                     [&](Index a, Index b) { return graph[a].size() < graph[b].size(); });
    std::vector<Index> members;
    const double cells = grow_group(graph, rows, *seed, rank, taken, members);
    // If so few cells are observed that no group forms, the variances are wide anyway.
    if (cells <= std::max(kSmallestGroup * all_cells, 2.0 * rank * graph[*seed].size())) continue;
    ++groups;
    for (const Index member : members) {
      if (member >= rows) found[member - rows] = found[member - rows] < 0 ? groups : 0;
    }
  }
  for (Index j = 0; j < found.size(); ++j) found[j] = std::max(found[j], 0.0);
  return groups > 1 ? found : Matrix();
}

Marginals marginals_of(const Matrix& cells, Index columns) {
  std::vector<std::vector<double>> values(columns);
  for (Index c = 0; c < cells.rows(); ++c)
    values[static_cast<Index>(cells(c, cell::column))].push_back(cells(c, cell::value));
  Marginals marginals{Matrix(1, columns), Matrix(1, columns)};
  for (Index j = 0; j < columns; ++j) {
    const double center = marginals.means[j] = mean(values[j]);
    for (double& x : values[j]) x = square(x - center);
    marginals.variances[j] = mean(values[j]);
  }
  return marginals;
}

}  // namespace

void find_groups(Executor& executor, const Profile& data, Posterior& model) {
  const Shape& shape = data.shape;
  const Index rank = model.n_components - model.n_known;
  if (data.summary.n_missing == 0 || rank == 0) return;
  Matrix cells, groups;
  // A few rows are enough to show that most matrices are connected.
  for (const double wanted : {8.0 * rank * shape.columns, kMostCells}) {
    const double enough = std::ceil(std::min(wanted, kMostCells) * shape.rows / data.observed);
    const Index rows = std::min(shape.rows, static_cast<Index>(enough));
    Random random(0, 4);
    cells = executor.run(Gather{stratified(shape.rows, rows, random), all_of(shape.columns)}).cells;
    groups = column_groups(pattern_of(cells, rows, shape.columns), rows, rank);
    if (groups.empty()) return;
  }
  model.data.disconnected = true;
  model.components.groups = groups;
  model.marginals = marginals_of(cells, shape.columns);
}

}  // namespace bayesmf::detail
