#include "methods/gaussian/start/gaussian.hpp"

#include <algorithm>
#include <cmath>

#include "likelihoods/density.hpp"
#include "methods/gaussian/screening.hpp"
#include "methods/gaussian/spectrum.hpp"
#include "methods/gaussian/start/coarse.hpp"
#include "methods/gaussian/step.hpp"
#include "model/rotation.hpp"
#include "priors/ard.hpp"
#include "priors/ridge.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kSpareFactors = 2;
constexpr int kSweepsForSupplied = 3;
constexpr Index kFirstProbe = 24;        // directions
constexpr double kLastHuberDelta = 0.1;  // of the first

// The columns' medians: as their offsets if there are any, and otherwise as one factor.
State median_state(const Problem& problem) {
  const Profile& data = problem.data;
  const Coordinates& coordinates = problem.coordinates;
  const Index offsets = coordinates.n_offsets(), known = coordinates.n_known();
  const double level = std::sqrt(dot(data.medians, data.medians) / data.shape.columns);
  const Index rank =
      !has_own_level(data, coordinates) && known == 0 && level > 0 && problem.most_rank > 0;
  const Index order = rank + coordinates.n_fixed();
  Matrix row(1, order), columns(data.shape.columns, order);
  if (rank + offsets > 0) row[0] = rank > 0 ? std::sqrt(level) : 1.0;
  for (Index j = 0; j < columns.rows(); ++j) {
    if (rank + offsets > 0) columns(j, 0) = data.medians[j] / row[0];
    if (offsets > 1) columns(j, 1) = coordinates.sample_offset_unit * data.gains[j];
    for (Index k = 0; k < known; ++k)
      columns(j, order - known + k) =
          coordinates.known(j, k) * data.gains[j] / coordinates.known_sizes[k];
  }
  State state = state_from(problem, row, columns, 1.0);
  // Offsets begin as uncertain as a cell, so that their learned prior does not begin at zero width.
  if (offsets > 0) state.column_sums.spread(0, 0) = 1.0 * data.shape.columns;
  if (offsets > 1) state.row_sums.spread(1, 1) = 1.0 * data.shape.rows;
  // What goes with a covariate or a known component may have to make up the whole level.
  for (Index k = rank + offsets; k < order; ++k) {
    const Side side = k < order - known ? Side::columns : Side::rows;
    (side == Side::rows ? state.row_sums : state.column_sums).spread(k, k) =
        (1 + square(level)) * state.items(side);
  }
  screen_first(problem, state);
  return state;
}

// Adds the covariates to the sums of rows that are otherwise all `row`.
void add_covariates(const Problem& problem, const Matrix& row, FactorSums& sums) {
  const Matrix& gains = problem.coordinates.covariate_gains;
  if (gains.empty()) return;
  Matrix map(gains.size(), row.size());
  for (Index c = 0; c < gains.size(); ++c)
    map(c, row.size() - problem.coordinates.n_supplied() + c) = gains[c];
  const FactorSums own = mapped(problem.data.covariates, map);
  add(sums, own);
  add(sums.means, inner_products(row, own.first));
  add(sums.means, inner_products(own.first, row));
}

// A constant column has a level that no other need share. A prior about zero would shrink that away
// and leave the whole column as noise. Elsewhere a mean that is learned this early loses factors.
bool needs_mean_at_once(const Problem& problem) {
  const Profile& data = problem.data;
  for (Index j = 0; j < data.shape.columns; ++j) {
    if (data.constant[j] && data.medians[j] != 0) return problem.learns_mean;
  }
  return false;
}

// At full rank nothing would be left to tell the noise by. The last factor can still grow later.
Index most_at_first(const Problem& problem) {
  const Index full =
      std::min(problem.data.shape.rows, problem.data.shape.columns) - problem.coordinates.n_fixed();
  return problem.fixed_rank ? problem.most_rank
                            : std::min(problem.most_rank, std::max<Index>(full - 1, 1));
}

// Adds the factors that the residual's spectrum shows, and `spare` more. Returns the share of the
// residual that they should leave.
double add_first_factors(const Problem& problem, State& state, Index spare, Random& random) {
  // Missing values, robust weights and scales that are yet to be learned all lift the noise's own
  // spectrum. So then take only what is well clear of it, and leave the rest to grow later.
  const double margin = state.likelihood.uniform() && !problem.scaling.columns ? 1.0 : 2.0;
  // Most matrices have few factors, so look for a few before looking for many. A sample finds about
  // two thirds of them. A ridge would only shrink the weak ones away, before they could be found.
  const Index most = problem.most_rank + 2;
  const Index expected = state.row_prior->form.point ? 0 : problem.expected_rank;
  const Index width =
      problem.fixed_rank ? most + 2 : std::min(most, std::max(kFirstProbe, 3 * expected / 2));
  Spectrum spectrum = probe(problem, state, width, random);
  if (width < most && expected == 0 && spectrum.clear_by(margin) > kFirstProbe - 4)
    spectrum = probe(problem, state, most, random);
  const Index clear = spectrum.clear_by(margin);
  Index count = problem.fixed_rank
                    ? problem.most_rank
                    : std::min(most_at_first(problem), std::max(clear, expected) + spare);
  // As a factor, a column's own noise would stay for good. So it is left to the column's scale.
  // Beyond half of the columns the two can hardly be told apart, so further factors must be grown.
  if (problem.scaling.columns && !problem.fixed_rank)
    count = std::min({count, spectrum.shared(), divide_up(problem.data.shape.columns, 2)});
  grow(problem, state, spectrum, count);
  if (suits_descent(problem, state, std::max(state.rank, problem.expected_rank)))
    begin_descent(state);
  double left = 1.0;
  for (Index k = 0; k < std::min(count, clear); ++k) left -= spectrum.shares[k];
  return std::max(left, 1e-4);
}

void keep_to_most_rank(const Problem& problem, State& state) {
  keep_first_factors(state, std::min(state.rank, most_at_first(problem)), problem.threads);
}

}  // namespace

void set_priors(const Problem& problem, ItemForm form, std::optional<double> ridge, State& state) {
  form.point = ridge.has_value();
  const auto prior = [&](std::optional<Given> given) -> AnyPrior {
    if (given && form.nonnegative) return given->form = form, *given;
    if (ridge) return Ridge(form, *ridge);
    return Ard(form, problem.factor_prior);
  };
  state.row_prior = prior(problem.row_prior);
  form.learns_mean = false;
  state.column_prior = prior(problem.column_prior);
}

State with_bound(const Problem& problem, State state) {
  Likelihood& likelihood = state.likelihood;
  const auto step_with = [&](const Scaling& scaling) {
    likelihood.scales =
        with_sides(likelihood.scales, scaling, likelihood.columns, likelihood.bulk_variance());
    state = take_step(problem, state).next;
  };
  step_with({problem.scaling.columns, false});
  // A row's scale is learned from its residuals before the step, so its scores must be in place.
  if (problem.scaling.rows && !likelihood.scales.row_prior) {
    likelihood.weighting = Weighting::cellwise;
    step_with(problem.scaling);
  }
  return state;
}

State state_from(const Problem& problem, Matrix row, const Matrix& columns, double noise_variance) {
  const Profile& data = problem.data;
  State state;
  state.coordinates = problem.coordinates;
  set_priors(problem, {}, std::nullopt, state);
  state.likelihood = problem.likelihood;
  state.likelihood.learn(data.observed, data.observed * noise_variance);

  Store store;
  store.rows.start.mean = row;
  for (Index c = 0; c < state.coordinates.n_covariates(); ++c)
    row[row.size() - state.coordinates.n_supplied() + c] = -state.coordinates.covariate_means[c];
  store.rows.covariate_gains = state.coordinates.covariate_gains;
  store.rows.first_covariate = row.size() - state.coordinates.n_supplied();
  state.rank = row.size() - state.coordinates.n_fixed();
  state.n_rows = data.shape.rows;
  state.rows = problem.executor->run(store).rows;
  state.row_sums = FactorSums(row.size());
  state.row_sums.first = scaled(row, 1.0 * data.shape.rows);
  state.row_sums.means = inner_products(row, state.row_sums.first);
  add_covariates(problem, row, state.row_sums);
  state.columns.mean = columns;
  state.column_sums = sums_of(state.columns, problem.threads);
  state.forget_bound();
  return state;
}

// Principal component pursuit in factored form: reweighted sweeps of sqrt(m^2 + delta^2) with a
// shrinking delta, and a ridge on both factors.
RobustStart robust_start(const Problem& problem, std::uint32_t seed, Index attempt,
                         const char* stage, Monitor& monitor) {
  const Profile& data = problem.data;
  Random random(seed, 1000 + attempt);
  State state = median_state(problem);
  state.likelihood.weighting = Weighting::cellwise;
  state.likelihood.noise = huber_loss();
  state.likelihood.learns = false;
  ItemForm form;
  form.learns_mean = needs_mean_at_once(problem);
  const double share = data.observed / (1.0 * data.shape.rows * data.shape.columns);
  const double ridge = std::sqrt(std::max(data.shape.rows, data.shape.columns) * share);
  set_priors(problem, form, ridge * (attempt > 0 ? 0.6 + 0.7 * random.uniform() : 1.0), state);
  state.likelihood.annealing.variance =
      1.0;  // Huber's delta, squared, begins at the spread of a column
  // The factors are for what the covariates and the known components leave.
  for (int sweep = 0; sweep < kSweepsForSupplied && problem.coordinates.n_supplied() > 0; ++sweep)
    state = take_step(problem, state).next;
  add_first_factors(problem, state, kSpareFactors, random);
  monitor.report({stage, 0, state.rank, kNaN});

  // The more cells there are for each unknown, the faster the delta and the cooling can shrink.
  const int sweeps = static_cast<int>(
      std::clamp(50 * problem.parameters_per_cell(state.rank), 3.0, 10.0) + attempt % 3 * 2);
  state.likelihood.annealing.rate = std::pow(kLastHuberDelta, 1.0 / sweeps);
  CellSums cells;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    state.likelihood.annealing.cool();
    const Step step = take_step(problem, state);
    state = step.next;
    cells = step.cells;
    monitor.report({stage, 0, state.rank, kNaN});
  }
  keep_to_most_rank(problem, state);
  state.likelihood.annealing.rate = problem.cooling_rate(state.rank);
  // The screen takes the cells that would make this huge.
  const double overall = std::sqrt(cells.components(0, statistic::square) / data.observed);
  const double most =
      kWildLimit * *std::max_element(data.spreads.data(), data.spreads.data() + data.shape.columns);
  return {state, data.observed / cells.weight,
          state.likelihood.screening.on ? std::min(overall, most) : overall};
}

State with_noise(const Problem& problem, const RobustStart& start, const NoiseRecipe& recipe) {
  State state = start.state;
  state.likelihood.noise = first_mixture(recipe, problem.data.observed, start.typical,
                                         start.overall, problem.likelihood.prior);
  state.likelihood.learns = true;
  ItemForm form = state.row_prior->form;
  form.learns_mean = problem.learns_mean;
  set_priors(problem, form, std::nullopt, state);
  state.forget_bound();
  state.likelihood.annealing.variance = square(start.typical);
  screen(problem, state);
  state = with_bound(problem, state);
  if (recipe.family != NoiseFamily::gaussian || problem.scaling.rows || form.descends) return state;
  // Gaussian noise needed the start only for the cells' side arrays.
  state.likelihood.weighting = problem.data.gaussian_weighting();
  state.likelihood.annealing.variance = 0.0;
  return state;
}

State gaussian_start(const Problem& problem, std::uint32_t seed, Index attempt) {
  Random random(seed, 1000 + attempt);
  const Profile& data = problem.data;
  State state = median_state(problem);
  state.row_prior.own().form.learns_mean = needs_mean_at_once(problem);
  // Gram sums would lose the noise beside levels that are so far beyond their columns' spreads.
  constexpr double kLargestLevel = 1e4;
  if (dot(data.medians, data.medians) > square(kLargestLevel) * data.shape.columns &&
      !data.shape.implicit_zeros)
    state.likelihood.weighting = Weighting::cellwise;
  state = take_step(problem, state).next;
  const double left =
      add_first_factors(problem, state, data.complete() ? 0 : kSpareFactors, random);
  const double error = state.likelihood.noise.components[0].sums.square;
  state.likelihood.learn(data.observed, left * error);

  state.row_prior.own().form.learns_mean = problem.learns_mean;
  state = with_bound(problem, state);
  if (state.rank <= most_at_first(problem)) return state;
  keep_to_most_rank(problem, state);
  return state.likelihood.cellwise() ? with_bound(problem, state) : state;
}

State as_stated(const Problem& problem, State state, std::uint32_t seed, Monitor& monitor) {
  constexpr double kFarMore = 3.0, kAgrees = 1.5;  // times the stated deviations
  constexpr Index kMostIterations = 100;
  if (problem.data.deviation_units.empty() ||
      state.likelihood.noise.family != NoiseFamily::gaussian)
    return state;
  const double stated = square(problem.data.deviation_units[0] * problem.data.gains[0]);
  state = converged(problem, state, kMostIterations, seed, monitor);
  if (state.likelihood.bulk_variance() < square(kFarMore) * stated) return state;

  State held = state;
  held.likelihood.learn(problem.data.observed, problem.data.observed * stated);
  held.likelihood.learns = held.likelihood.screening.on = false;
  held.likelihood.weighting = Weighting::cellwise;  // which has an ELBO under any noise
  held = converged(problem, held, kMostIterations, seed, monitor);
  held.likelihood.learns = true;
  held.likelihood.screening.on = state.likelihood.screening.on;
  held = converged(problem, held, kMostIterations, seed, monitor);
  return held.likelihood.bulk_variance() < square(kAgrees) * stated ? held : state;
}

State linear_start(const Problem& problem, const NoiseRecipe& recipe, std::uint32_t seed,
                   Index attempt, Monitor& monitor) {
  if (const auto state = coarse_start(problem, recipe, seed, attempt, monitor)) return *state;
  const auto start_of = [&](const Problem& own) {
    if (!needs_robust_start(own, recipe)) return gaussian_start(own, seed, attempt);
    const RobustStart start = robust_start(own, seed, attempt, "start", monitor);
    return as_stated(own, with_noise(own, start, recipe), seed, monitor);
  };
  // At a given rank, blocks that few cells link can lock, with one the mirror image of the other.
  // They cannot if each may have factors of its own at first. A sparse matrix has no large blocks.
  const Shape& shape = problem.data.shape;
  if (!problem.fixed_rank || problem.is_well_linked ||
      2 * problem.most_rank >= std::min(shape.rows, shape.columns) ||
      5 * problem.data.observed < 1.0 * shape.rows * shape.columns)
    return start_of(problem);
  constexpr Index kIterations = 40;
  Problem roomy = problem;
  roomy.most_rank *= 2;
  State state = converged(roomy, start_of(roomy), kIterations, seed, monitor);
  keep_to_most_rank(problem, state);
  return with_bound(problem, state);
}

}  // namespace bayesmf::detail
