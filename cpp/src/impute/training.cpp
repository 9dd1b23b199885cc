#include "impute/training.hpp"

#include "impute/groups.hpp"
#include "impute/mixtures.hpp"

namespace bayesmf::detail::imputer {
namespace {

// Averaging over sizes and starts gains more than converging any one mixture. So each has this many
// iterations without the held-out cells, and as many again with them.
constexpr Index kIterations = 2;
constexpr Index kLongTable = 20000;  // rows, from which one mixture of many components is best

// The mixtures' numbers of components. A table of many groups has fewer, since most of what it
// knows is linear. In a long table, coarse mixtures only blur what a fine one has learned.
std::vector<Index> sizes_for(Index rows, Index groups) {
  if (groups <= 4 && rows > kLongTable) return {std::min<Index>(rows / 256, 256)};
  std::vector<Index> sizes =
      groups > 4 ? std::vector<Index>{16, 4} : std::vector<Index>{64, 32, 16, 8, 3};
  while (sizes.size() > 1 && rows > 512 * sizes.back()) sizes.pop_back();
  for (Index& size : sizes) size = std::clamp<Index>(rows / 6, 1, size);
  return sizes;
}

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

// Replaces each part's global model by step(model, cells).
template <class Step>
void update_globals(const std::vector<Part>& parts, Index times, const Workers& workers,
                    const Step& step) {
  for (Index time = 0; time < times; ++time) {
    workers.run(parts.size(), work_of(parts[0].cells), [&](Index p) {
      parts[p].ensemble->global = step(parts[p].ensemble->global, parts[p].cells);
    });
  }
}

void converge_globals(const std::vector<Part>& parts, Index iterations, const Workers& workers) {
  for (const Part& part : parts) part.ensemble->global = independent_columns(part.cells);
  update_globals(parts, iterations - 1, workers,
                 [](const LocalMixture& global, const Cells& cells) {
                   // The first iterations need no more rows than these.
                   const Index stride = cells.rows() / 4096 + 1;
                   std::vector<Index> rows = indices({0, cells.rows() / stride});
                   for (Index& i : rows) i *= stride;
                   return improved_global(global, rows_of(cells, rows));
                 });
  update_globals(parts, 1, workers, with_rare_columns_refitted);
  update_globals(parts, 1, workers, improved_global);
}

// Calls job(part, mixture) for all of them, the largest mixtures first.
template <class Job>
void for_each_mixture(const std::vector<Part>& parts, const Workers& workers, const Job& job) {
  const Index n = parts.size();
  const Index most = std::max(parts[0].ensemble->local.size(), parts[1].ensemble->local.size());
  workers.run(n * most, 2 * work_of(parts[0].cells), [&](Index index) {
    if (index / n < static_cast<Index>(parts[index % n].ensemble->local.size()))
      job(index % n, index / n);
  });
}

void iterate_locals(const std::vector<Part>& parts, double copies, const Workers& workers) {
  for (Index iteration = 0; iteration < kIterations; ++iteration) {
    for_each_mixture(parts, workers, [&](Index p, Index m) {
      Ensemble& ensemble = *parts[p].ensemble;
      ensemble.local[m] = improved_local(ensemble.local[m], parts[p].cells, ensemble.global,
                                         kLeastRowsInComponent * copies);
    });
  }
}

}  // namespace

void fit_globals(Imputer& model, const Cells& cells, std::uint32_t seed, const Workers& workers) {
  const Cells all =
      in_view(model.columns, View::logarithmic, {cells.values, {}}, indices({0, cells.columns()}));
  model.groups.clear();
  for (const std::vector<Index>& columns : related_columns(all.values, seed))
    model.groups.push_back({columns, {}, {}});
  converge_globals(parts_of(model, cells), global_iterations(cells), workers);
}

void fit_mixtures(Imputer& model, const Cells& cells, double copies, std::uint32_t seed,
                  const Workers& workers) {
  const std::vector<Index> sizes = sizes_for(cells.rows() / copies, model.groups.size());
  const std::vector<Part> parts = parts_of(model, cells);
  converge_globals(parts, global_iterations(cells), workers);
  std::vector<Forecast> complete(parts.size());
  const std::vector<double>& signs = model.columns.log_sign;
  const bool views_differ =
      std::any_of(signs.begin(), signs.end(), [](double sign) { return sign != 0; });
  workers.run(parts.size(), work_of(parts[0].cells), [&](Index p) {
    // Where the two views are the same, a second start is not worth doubling a long table's time.
    if (kViews[p % 2] == View::logarithmic && !views_differ && cells.rows() > kLongTable) return;
    complete[p] = completed(parts[p].ensemble->global, parts[p].cells);
    parts[p].ensemble->local.resize(sizes.size());
  });
  for_each_mixture(parts, workers, [&](Index p, Index m) {
    const Random random(seed, key_of(Purpose::clusters, p * sizes.size() + m));
    Ensemble& ensemble = *parts[p].ensemble;
    ensemble.local[m] =
        clustered(complete[p], sizes[m], ensemble.global, kLeastRowsInComponent * copies, random);
  });
  iterate_locals(parts, copies, workers);
}

void refine_mixtures(Imputer& model, const Cells& cells, double copies, const Workers& workers) {
  const std::vector<Part> parts = parts_of(model, cells);
  update_globals(parts, kIterations, workers, improved_global);
  iterate_locals(parts, copies, workers);
}

void drop_small_components(LocalMixture& mixture) {
  const double* rows = mixture.weights.data();
  const double most = *std::max_element(rows, rows + mixture.weights.size());
  std::vector<Index> kept;
  for (Index k = 0; k < mixture.weights.size(); ++k) {
    if (rows[k] >= std::min(kLeastRowsInComponent, most)) kept.push_back(k);
  }
  for (Matrix* part : {&mixture.weights, &mixture.means, &mixture.covariances})
    *part = rows_of(*part, kept);
}

}  // namespace bayesmf::detail::imputer
