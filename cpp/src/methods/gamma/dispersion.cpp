// Each column's dispersion is shrunk toward a trend in the columns' means, as in DESeq2 (Love,
// Huber and Anders 2014), and the trend toward the typical value. A likelihood is a curve on a
// grid.
#include "methods/gamma/dispersion.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// A dispersion that adds less than this share to a count's variance makes no difference.
constexpr double kNegligibleExcess = 0.05;

// The columns of the largest counts get a weight for each cell, while the zeros that this visits
// are no more than the other cells, or so few that they take a millisecond.
Dispersions with_cellwise(const CountProblem& problem, double typical, const Matrix& columns) {
  constexpr double kFreeZeros = 3e5;
  const Profile& data = problem.data;
  const auto excess = [&](Index j) { return columns[j] * problem.model.levels[j]; };
  std::vector<Index> order;
  for (Index j = 0; j < columns.size(); ++j) {
    if (excess(j) > kNegligibleExcess || data.observed - data.nonzero <= kFreeZeros)
      order.push_back(j);
  }
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return excess(a) > excess(b); });
  Matrix cellwise(1, columns.size());
  double zeros = std::max(data.nonzero, kFreeZeros);
  for (const Index j : order) {
    if ((zeros -= data.n_observed[j] - data.n_nonzero[j]) < 0) break;
    cellwise[j] = 1;
  }
  return {typical, columns, cellwise};
}

// A curve between the grid's points, by the polynomial through the five around `middle`.
double interpolated(const double* curve, Index middle, double place) {
  middle = std::clamp<Index>(middle, 3, kDispersionGrid - 3);
  double value = 0.0;
  for (Index g = middle - 2; g <= middle + 2; ++g) {
    double term = curve[g];
    for (Index other = middle - 2; other <= middle + 2; ++other) {
      if (other != g) term *= (place - other) / (g - other);
    }
    value += term;
  }
  return value;
}

// The mode of the posterior. The prior of log d is Student's t with 4 degrees of freedom about
// `centre`, and with DESeq2's least scale of a half. To it, all dispersions that are negligible at
// counts of size `level` are alike. Without a centre it is flat.
double likeliest(const double* curve, std::optional<double> centre, double level) {
  constexpr double kClearGain = 2;  // nats, or two standard errors: needed to leave Poisson noise
  const double negligible = kNegligibleExcess / std::max(level, kNegligibleExcess);
  const auto prior = [&](double place) {
    if (!centre) return 0.0;
    return -2.5 * std::log1p(square(
                      std::log((grid_dispersion(place) + negligible) / (*centre + negligible))));
  };
  Index best = 0;
  double value = -kInfinity;
  for (Index g = 1; g < kDispersionGrid; ++g) {
    if (const double found = curve[g] + prior(g); found > value) best = g, value = found;
  }
  double place = best;
  for (double step = 0.5; step > 0.01; step /= 2) {
    for (const double tried : {place - step, place + step}) {
      const double found = interpolated(curve, best, tried) + prior(tried);
      if (found > value && tried >= 1 && tried < kDispersionGrid - 1) place = tried, value = found;
    }
  }
  return centre > 0.0 || value > curve[0] + prior(0) + kClearGain ? grid_dispersion(place) : 0.0;
}

// The sum of these columns' curves, in which a few that disagree with the rest count for little.
// It is one reweighting step of a Cauchy M-estimate.
Matrix pooled(const Matrix& curves, const std::vector<Index>& columns) {
  constexpr double kFar = 4;  // nats below its peak, where a column's weight is a half
  const auto distance = [&](Index j, Index g, double peak) { return (peak - curves(j, g)) / kFar; };
  std::vector<double> peaks, losses(kDispersionGrid);
  for (const Index j : columns) {
    peaks.push_back(*std::max_element(curves.row(j), curves.row(j + 1)));
    for (Index g = 0; g < kDispersionGrid; ++g)
      losses[g] += std::log1p(distance(j, g, peaks.back()));
  }
  const Index best = std::min_element(losses.begin(), losses.end()) - losses.begin();
  Matrix weights(1, curves.rows());
  for (std::size_t c = 0; c < columns.size(); ++c)
    weights[columns[c]] = 1 / (1 + distance(columns[c], best, peaks[c]));
  return product(weights, curves);
}

double mean_count(const CountProblem& problem, Index column) {
  return problem.model.shares[column] * problem.model.mean_depth;
}

// The trend joins the dispersions of up to ten bins of columns, in order of their means.
Dispersions shrunk(const CountProblem& problem, const Matrix& curves) {
  constexpr Index kMostBins = 10, kFewestInBin = 50;
  const Index columns = curves.rows(),
              bins = std::clamp<Index>(columns / kFewestInBin, 1, kMostBins);
  const Matrix& levels = problem.model.levels;
  std::vector<Index> order = all_of(columns);
  const double typical = likeliest(pooled(curves, order).data(), std::nullopt, 0.0);
  std::stable_sort(order.begin(), order.end(), [&](Index a, Index b) {
    return mean_count(problem, a) < mean_count(problem, b);
  });
  std::vector<double> trend;
  for (Index b = 0; b < bins; ++b) {
    const std::vector<Index> bin(order.begin() + b * columns / bins,
                                 order.begin() + (b + 1) * columns / bins);
    trend.push_back(likeliest(pooled(curves, bin).data(), typical, levels[bin[bin.size() / 2]]));
  }
  Matrix own(1, columns);
  for_each_index(columns, problem.threads, 1e4, [&](Index c) {
    const double place = std::clamp((c + 0.5) * bins / columns - 0.5, 0.0, bins - 1.0);
    const double below = trend[std::floor(place)], above = trend[std::ceil(place)];
    const Index j = order[c];
    own[j] = likeliest(curves.row(j), below + (above - below) * std::fmod(place, 1), levels[j]);
  });
  return with_cellwise(problem, typical, own);
}

// Whether the known components are all there is, and give some column under 1% of its counts. Under
// a dispersion, those counts would raise the scores without limit.
bool has_unexplained_column(const CountProblem& problem) {
  for (Index j = 0; j < problem.known.rows() && problem.most_learned == 0 && problem.n_known() > 0;
       ++j) {
    const double most = *std::max_element(problem.known.row(j), problem.known.row(j + 1));
    if (problem.data.n_nonzero[j] > 0 && most < problem.model.shares[j] / 100) return true;
  }
  return false;
}

}  // namespace

Dispersions common_dispersion(const CountProblem& problem, double dispersion) {
  return with_cellwise(problem, dispersion, Matrix(1, problem.data.shape.columns, dispersion));
}

Dispersions with_noisy_column(const CountProblem& problem, const Dispersions& found, Index column,
                              double dispersion) {
  if (problem.options.dispersion) return found;
  Matrix columns = found.columns.clone();
  columns[column] = dispersion;
  return with_cellwise(problem, found.typical, columns);
}

Dispersions dispersions_of(const CountProblem& problem, const CountState& state,
                           const Inspection& found, double cells) {
  constexpr double kFewestRows = 200;  // they give a column's dispersion to a tenth, at best
  if (problem.options.dispersion) return common_dispersion(problem, *problem.options.dispersion);
  const Profile& data = problem.data;
  const double share = std::max(cells / data.observed, kFewestRows / data.shape.rows);
  const ProfileDispersions request{
      {fit_of(problem, state), {found.rows}, found.columns.covariance, share}, problem.deepest};
  return shrunk(problem, problem.executor->run(request).curves);
}

Dispersions without_misfit(const CountProblem& problem, const Dispersions& found, double typical) {
  if (problem.options.dispersion) return found;
  // The markers of a type that has no component look like columns whose deviation exceeds their
  // mean. And a search ends before it is within 0.3% of every cell, which huge counts would show.
  const double most = std::max(1.0, 2 * typical), least = square(0.003);
  Matrix columns = found.columns.clone();
  for (Index j = 0; j < columns.size(); ++j) {
    const bool huge = least * problem.model.levels[j] > kNegligibleExcess;
    // A column that has a spare component to itself looks quiet, which would keep it so.
    columns[j] = std::min(std::max({columns[j], found.typical, huge ? least : 0.0}), most);
  }
  return with_cellwise(problem, std::min(found.typical, most), columns);
}

// Rows that hold most of the counts would draw every random component toward themselves. A
// dispersion that levels off the weight of the deepest rows prevents that.
Dispersions first_weights(const CountProblem& problem) {
  if (problem.options.dispersion)
    return weights_for(problem, common_dispersion(problem, *problem.options.dispersion), {});
  const Shape& shape = problem.data.shape;
  const bool dominated = problem.total > 1.5 * problem.model.mean_depth * shape.rows &&
                         !has_unexplained_column(problem);
  return common_dispersion(problem,
                           dominated ? std::min(shape.columns / problem.deepest, 1.0) : 0.0);
}

// Poisson factors keep each row's and column's total, follow large counts closely, and are twice as
// quick. So they are used unless the dispersion adds more than half to the median column's
// variance.
// A typical one above 2 is misfit, and would leave the counts less weight than the priors.
Dispersions weights_for(const CountProblem& problem, const Dispersions& found,
                        const Dispersions& before) {
  if (has_unexplained_column(problem)) return common_dispersion(problem, 0.0);
  std::vector<double> excess;
  for (Index j = 0; j < found.columns.size(); ++j)
    excess.push_back(found.columns[j] * mean_count(problem, j));
  if (problem.options.dispersion) return found;
  if (found.typical > 2) return common_dispersion(problem, 0.0);
  const Dispersions noise = without_misfit(problem, found, 0.0);
  if (median(excess) >= 0.5) return noise;
  // Among Poisson columns, one that has been given a weight for its noise keeps it.
  Matrix columns(1, found.columns.size());
  for (Index j = 0; j < columns.size() && before.typical == 0; ++j) {
    if (before.columns[j] > 0) columns[j] = noise.columns[j];
  }
  return with_cellwise(problem, 0.0, columns);
}

}  // namespace bayesmf::detail
