#include "impute/training.hpp"

#include <algorithm>

#include "impute/groups.hpp"
#include "impute/input.hpp"
#include "impute/mixtures.hpp"
#include "impute/predictors.hpp"
#include "impute/screening.hpp"

namespace bayesmf::detail::imputer {
namespace {

// The mixtures' numbers of components. Averaging over sizes and starts gains more than converging
// any one of them. A table of many groups has fewer, since most of what it knows is linear.
const std::vector<Index> kSizes = {64, 32, 16, 8, 3}, kSizesOfWideTable = {16, 4};
constexpr std::size_t kFewGroups = 4;
constexpr Index kLeastRowsInComponent = 6;
constexpr Index kIterations = 2;
constexpr Index kRefinements = 2;

constexpr View kViews[] = {View::plain, View::logarithmic};

// The rows of one group in one view, and their models.
struct Part {
  Cells cells;
  Ensemble* ensemble;
};

std::vector<Part> parts_of(Imputer& model, const Cells& cells) {
  std::vector<Part> parts;
  for (ColumnGroup& group : model.groups) {
    for (const View view : kViews)
      parts.push_back(
          {in_view(model.columns, view, cells, group.columns), &ensemble_of(group, view)});
  }
  return parts;
}

// The multiply-adds of an iteration for a vector of components.
double work_of(const Cells& cells) { return 16.0 * cells.values.size() * (cells.columns() + 16); }

void iterate_globals(const std::vector<Part>& parts, Index iterations, const Workers& workers) {
  for (Index iteration = 0; iteration < iterations; ++iteration) {
    workers.run(parts.size(), work_of(parts[0].cells), [&](Index p) {
      LocalMixture& global = parts[p].ensemble->global;
      global = improved_global(global, parts[p].cells);
    });
  }
}

void converge_globals(const std::vector<Part>& parts, Index iterations, const Workers& workers) {
  iterate_globals(parts, iterations - 1, workers);
  workers.run(parts.size(), work_of(parts[0].cells), [&](Index p) {
    LocalMixture& global = parts[p].ensemble->global;
    global = with_rare_columns_refitted(global, parts[p].cells);
  });
  iterate_globals(parts, 1, workers);
}

// Calls job(part, mixture) for all of them, the largest mixtures first.
template <class Job>
void for_each_mixture(const std::vector<Part>& parts, const Workers& workers, const Job& job) {
  const Index n = parts.size();
  workers.run(n * parts[0].ensemble->local.size(), 2 * work_of(parts[0].cells),
              [&](Index index) { job(index % n, index / n); });
}

void iterate_locals(const std::vector<Part>& parts, Index iterations, const Workers& workers) {
  for (Index iteration = 0; iteration < iterations; ++iteration) {
    for_each_mixture(parts, workers, [&](Index p, Index m) {
      Ensemble& ensemble = *parts[p].ensemble;
      ensemble.local[m] = improved_local(ensemble.local[m], parts[p].cells, ensemble.global);
    });
  }
}

}  // namespace

void form_groups(Imputer& model, const Cells& cells, std::uint32_t seed) {
  Matrix all =
      in_view(model.columns, View::logarithmic, {cells.values, {}}, indices({0, cells.columns()}))
          .values;
  hide_suspects(all);
  model.groups.clear();
  for (const std::vector<Index>& columns : related_columns(all, seed)) {
    const Ensemble start{independent_columns(columns.size()), {}};
    model.groups.push_back({columns, start, start});
  }
}

void fit_screens(Imputer& model, const Cells& cells, const Workers& workers) {
  std::vector<Part> parts;
  for (ColumnGroup& group : model.groups) {
    parts.push_back(
        {in_view(model.columns, View::logarithmic, cells, group.columns), &group.logarithmic});
    hide_suspects(parts.back().cells.values);
  }
  converge_globals(parts, global_iterations(cells), workers);
}

void fit_mixtures(Imputer& model, const Cells& cells, std::uint32_t seed, const Workers& workers) {
  const std::vector<Index>& sizes = model.groups.size() > kFewGroups ? kSizesOfWideTable : kSizes;
  const std::vector<Part> parts = parts_of(model, cells);
  for (const Part& part : parts)
    *part.ensemble = {independent_columns(part.cells.columns()),
                      std::vector<LocalMixture>(sizes.size())};
  converge_globals(parts, global_iterations(cells), workers);

  std::vector<Forecast> complete(parts.size());
  workers.run(parts.size(), work_of(parts[0].cells),
              [&](Index p) { complete[p] = completed(parts[p].ensemble->global, parts[p].cells); });
  const Index most = std::max<Index>(1, cells.rows() / kLeastRowsInComponent);
  for_each_mixture(parts, workers, [&](Index p, Index m) {
    const Random random(seed, key_of(Purpose::clusters, p * sizes.size() + m));
    Ensemble& ensemble = *parts[p].ensemble;
    ensemble.local[m] = clustered(complete[p], std::min(sizes[m], most), ensemble.global, random);
  });
  iterate_locals(parts, kIterations, workers);
}

void refine_mixtures(Imputer& model, const Cells& cells, const Workers& workers) {
  const std::vector<Part> parts = parts_of(model, cells);
  iterate_globals(parts, kRefinements, workers);
  iterate_locals(parts, kRefinements, workers);
}

}  // namespace bayesmf::detail::imputer
