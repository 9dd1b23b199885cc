// Gaussian factors first find the space that the rows span, under whatever noise, missing values
// and side data there are. What is left is a change of axes, which a sample of the scores decides.
#include "methods/gaussian/start/fractions.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/start/gaussian.hpp"
#include "methods/gaussian/start/minimum_volume.hpp"
#include "methods/gaussian/start/nonnegative.hpp"
#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "priors/simplex.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// The sample has this many rows over the rank squared, within the two limits.
constexpr Index kSampleWork = 600'000, kFewestRows = 1000, kMostRows = 30'000;
constexpr Index kRowsForMetric = 200;
constexpr double kFarBrighter = 2.0;  // than nine rows in ten
// A row's brightness is at least this share of what its total would give it.
constexpr double kLeastBrightness = 0.3;
// Noise that is not white falls from each direction to the next by about this factor in measured
// scenes.
constexpr double kExcessWithin = 1.5;
constexpr double kLeastSpread = 1e-3;  // of the brightness
// A row whose place on the plane has this many times the median variance is no starting vertex.
constexpr double kTooNoisy = 4.0;
constexpr double kAbsent = 1e14;  // the precision of the fraction of a component that died

// The linear fit's scores of some rows.
struct Sample {
  Matrix scores;
  Matrix root;                    // scores * root have round noise
  std::vector<double> variances;  // of that noise, for each row
  Matrix weights;                 // 1 x rows, summing to 1: lower for rows with little to go on
};

Sample sample_of(const Problem& problem, const State& linear, Random& random) {
  const Index order = linear.order(), all = problem.data.shape.rows;
  const Index count = std::clamp(kSampleWork / (order * order), kFewestRows, kMostRows);
  const Factor rows = problem.executor->run(
      Fetch{linear.row_source(), stratified(all, std::min(all, count), random)});

  Matrix precision;
  const Index size = rows.mean.rows(), used = std::min(size, kRowsForMetric);
  for (const Index i : stratified(size, used, random))
    add(precision, solve_positive(covariance_of(rows, i), identity(order)), 1.0 / used);
  Sample sample{rows.mean, cholesky(precision), {}, Matrix(1, size)};
  for (Index i = 0; i < size; ++i)
    sample.variances.push_back(dot(precision, covariance_of(rows, i)) / order);
  std::vector<double> reordered = sample.variances;
  const double usual = median(reordered);
  for (Index i = 0; i < size; ++i) sample.weights[i] = std::min(usual / sample.variances[i], 1.0);
  // A row that is far brighter than the rest would decide what is usual, so it is dimmed.
  const Matrix cells = product(rows.mean, linear.column_sums.means);
  std::vector<double> energies;
  for (Index i = 0; i < size; ++i)
    energies.push_back(std::inner_product(cells.row(i), cells.row(i + 1), rows.mean.row(i), 0.0));
  const double bright = quantile(reordered = energies, 0.9), typical = median(reordered);
  Matrix factors(1, size, 1.0);
  for (Index i = 0; i < size; ++i) {
    if (typical > 0 && energies[i] > square(kFarBrighter) * bright)
      factors[i] = std::sqrt(typical / energies[i]);
  }
  sample.scores = scaled_rows(sample.scores, factors);
  sample.weights = scaled(sample.weights, 1 / sum(sample.weights));
  return sample;
}

// The column vector `plane` for which scores * plane, the brightness, is nearest to constant. The
// known components' entries are in proportion to `known_units`, which puts them on it as given.
Matrix brightness_plane(const State& linear, const Sample& sample, const Matrix& known_units) {
  const Index order = linear.order(), rank = linear.rank;
  Matrix tied(order, rank + (order > rank));
  for (Index k = 0; k < order; ++k)
    tied(k, std::min(k, rank)) = k < rank ? 1.0 : known_units[k - rank];
  const Matrix scores = product(sample.scores, tied),
               weighted = scaled_rows(scores, sample.weights);
  const auto nearest_to = [&](const Matrix& wanted) {
    return solve_positive(inner_products(weighted, scores), inner_products(weighted, wanted));
  };
  const Matrix ones(scores.rows(), 1, 1.0), fitted = nearest_to(ones);

  // If the brightness varies much and the rows are few, that plane may cut through their cone. The
  // plane of equal totals cannot, so go as far toward it as is needed.
  const Matrix totals =
      inner_products(linear.columns.mean, Matrix(linear.columns.mean.rows(), 1, 1.0));
  Matrix safe = nearest_to(product(sample.scores, totals));
  for (Index k = rank; k < order; ++k)
    safe[rank] = std::max(safe[rank], totals[k] / known_units[k - rank] / (order - rank));
  const auto normalized = [&](const Matrix& plane) {
    const double mean = sum(product(weighted, plane));
    return std::abs(mean) > 1e-100 ? scaled(plane, 1 / mean) : plane;
  };
  Matrix plane = normalized(fitted);
  safe = normalized(safe);
  const auto needed = [](double own, double by_total) {
    return by_total > 0 && own < kLeastBrightness * by_total
               ? (kLeastBrightness * by_total - own) / (by_total - own)
               : 0.0;
  };
  const Matrix own = product(scores, plane), by_total = product(scores, safe);
  std::vector<double> shares;
  for (Index i = 0; i < own.size(); ++i)  // of rows that are more than noise
    shares.push_back(by_total[i] > 0.1 ? needed(own[i], by_total[i]) : 0.0);
  const double share =
      std::max(quantile(shares, 0.995), order > rank ? needed(plane[rank], safe[rank]) : 0.0);
  add(plane = scaled(plane, 1 - share), safe, share);
  if (order > rank && !(plane[rank] > 1e-100)) plane[rank] = 1.0;  // the data hold nothing positive
  return product(tied, plane);
}

// Sets the first `count` vertices to the purest rows, by successive projection (Araujo et al.
// 2001). Restarts choose among a random half.
void place_purest(const Mixtures& data, const Matrix& brightness, Index count, bool halve,
                  Random& random, Matrix& vertices) {
  const Index order = vertices.rows(), rows = brightness.size();
  std::vector<double> noise(rows);
  for (Index i = 0; i < rows; ++i)
    noise[i] = brightness[i] > 0.1 ? data.variances[i] / square(brightness[i]) : 1e100;
  std::vector<double> reordered = noise;
  const double limit = kTooNoisy * median(reordered);
  Matrix factors(1, rows), votes(1, rows);
  for (Index i = 0; i < rows; ++i) {
    factors[i] = 1 / std::max(brightness[i], 0.1);
    // The others can still serve if these are too few.
    votes[i] =
        noise[i] <= limit && noise[i] < 1e100 && !(halve && random.uniform() < 0.5) ? 1.0 : 1e-6;
  }
  const Matrix on_plane = scaled_rows(data.points, factors);
  Matrix rest = on_plane.clone(), across = identity(order);
  for (Index k = order - 1; k >= 0; --k) {
    Index best = 0;
    double longest = -1.0;
    for (Index i = 0; i < rows && k < count; ++i) {
      const double length =
          votes[i] * std::inner_product(rest.row(i), rest.row(i + 1), rest.row(i), 0.0);
      if (length > longest) best = i, longest = length;
    }
    if (k < count) std::copy_n(on_plane.row(best), order, vertices.row(k));
    const Matrix axis = product(vertices.slice(k, k + 1), across);
    add(across, inner_products(axis, axis), -1 / (dot(axis, axis) + 1e-100));
    rest = product(on_plane, across);
  }
}

// A real component varies a little from row to row, in smooth ways. That is noise in a few
// directions, and those within the simplex have at least as much of it as the strongest one
// outside. Returns their variance, over that of white noise of the residuals' size.
double noise_within(const Problem& problem, const State& linear, Random& random) {
  const std::vector<double> heights = probe(problem, linear, 4, random).heights;
  return heights.empty() ? 1.0 : 1 + kExcessWithin * std::max(heights[0] - 1, 0.0);
}

// The map from the linear fit's axes to the components', and the priors that go with those. Known
// components also set the unit of the scores.
std::pair<Matrix, Simplex> find_simplex(const Problem& problem, State& linear, bool robust,
                                        bool is_restart, Random& random, Monitor& monitor) {
  const Index order = linear.order(), rank = linear.rank;
  const Sample sample = sample_of(problem, linear, random);
  const Matrix units = linear.coordinates.score_units(rank);
  Matrix known_units(1, order - rank);
  for (Index k = rank; k < order; ++k) known_units[k - rank] = units[k] / units[rank];
  const Matrix plane = brightness_plane(linear, sample, known_units);
  const Matrix brightness = product(sample.scores, plane), unwhiten = inverse_of(sample.root);

  Mixtures data{product(sample.scores, sample.root),
                sample.variances,
                noise_within(problem, linear, random),
                0.0,
                robust,
                product_transposed(linear.columns.mean, unwhiten)};
  for (Index i = 0; i < brightness.size(); ++i)
    data.spread += sample.weights[i] * square(brightness[i] - 1);
  data.spread = std::max(std::sqrt(data.spread), kLeastSpread);
  // Round noise of variance 1 is what cells of this precision would give.
  data.stiffness = order / (dot(data.spectra, data.spectra) + 1e-100);

  Simplex simplex;
  simplex.brightness = {Matrix(1, order, 1.0), data.spread};
  simplex.score_mean = Matrix(1, order), simplex.score_precision = Matrix(1, order);
  Matrix map = identity(order);
  for (Index k = rank; k < order; ++k) map(k, k) = 1 / (simplex.brightness.sizes[k] = plane[k]);
  if (order > rank) linear.coordinates.score_unit = units[rank] / plane[rank];
  if (rank > 0) {
    Matrix start = product(map, sample.root);
    place_purest(data, brightness, rank, is_restart, random, start);
    const Vertices found =
        tightest_simplex(data, start, rank, problem.threads, monitor.callbacks().poll);
    simplex.volume_cost = problem.data.shape.rows * found.cost;
    std::copy_n(product(found.vertices, unwhiten).data(), rank * order, map.data());
  }
  for (Index k = rank; k < order; ++k) map(k, k) = 1.0;

  // A row with no cells gets the mean fractions, and a deviation as wide as all that they can be.
  const Matrix mean = product(product(sample.weights, sample.scores), inverse_of(map));
  for (Index k = 0; k < order; ++k) {
    simplex.score_mean[k] = std::max(mean[k], 0.0);
    simplex.score_precision[k] = square(simplex.brightness.sizes[k]) / (0.25 + square(data.spread));
  }
  return {map, simplex};
}

// A rank that was given is kept, with components of zeros.
void pad(const Problem& problem, State& state, Simplex& simplex) {
  const Index alive = state.rank, absent = problem.fixed_rank ? problem.most_rank - alive : 0;
  const auto padded = [&](Matrix& row, double value) {
    Matrix longer(1, row.size() + absent, value);
    for (Index k = 0; k < row.size(); ++k) longer[k < alive ? k : k + absent] = row[k];
    row = longer;
  };
  padded(simplex.brightness.sizes, 1.0);
  padded(simplex.score_mean, 0.0);
  padded(simplex.score_precision, kAbsent);
  keep_first_factors(state, alive + absent, problem.threads);
}

}  // namespace

State fractions_start(const Problem& problem, const NoiseRecipe& recipe, Inference inference,
                      std::uint32_t seed, Index attempt, Monitor& monitor) {
  const bool robust = recipe.family != NoiseFamily::gaussian;
  State state = converged_linear_fit(problem, recipe, seed, attempt, monitor);
  // A factor that is only noise would give the simplex a vertex that is, too.
  if (drop_dead_factors(state, false, problem.threads)) state = with_bound(problem, state);
  Simplex simplex;
  state.coordinates.score_unit = 1.0;  // the mean brightness
  if (state.order() > 0) {
    Random random(seed, 2000 + attempt);
    Matrix map;
    std::tie(map, simplex) = find_simplex(problem, state, robust, attempt > 0, random, monitor);
    remap(state, inverse_of(map), transposed(map), problem.threads);
  }
  pad(problem, state, simplex);
  Matrix means = state.columns.mean.clone();
  for (Index c = 0; c < means.size(); ++c) means[c] = std::max(means[c], 0.0);
  simplex.component_precision = (1.0 + means.size()) / (1.0 + dot(means, means));
  state.columns = {means, {}, Covariance::none};
  simplex.form.point = inference == Inference::map;
  state.row_prior = state.column_prior = simplex;
  state.forget_bound();
  // A narrow component would collapse onto the cells that point estimates can fit exactly.
  state.likelihood.learns = !(robust && simplex.form.point);
  return with_bound(problem, state);
}

}  // namespace bayesmf::detail
