#include "online/running_model.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "model/checks.hpp"
#include "model/rotation.hpp"
#include "online/changes.hpp"
#include "priors/ard.hpp"
#include "priors/given.hpp"
#include "result/stored.hpp"
#include "support/linalg.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
namespace {

// Either may have a single row that stands for all.
Matrix blend(double a, const Matrix& first, double b, const Matrix& second) {
  Matrix result = Matrix::uninitialized(std::max(first.rows(), second.rows()), first.columns());
  for (Index i = 0; i < result.rows(); ++i) {
    const double *x = row_or_shared(first, i), *y = row_or_shared(second, i);
    double* to = result.row(i);
    for (Index j = 0, size = result.columns(); j < size; ++j) to[j] = a * x[j] + b * y[j];
  }
  return result;
}

FactorSums blend(double a, const FactorSums& first, double b, const FactorSums& second) {
  FactorSums result;
  for (const auto part : {&FactorSums::first, &FactorSums::means, &FactorSums::spread})
    result.*part = blend(a, first.*part, b, second.*part);
  return result;
}

// Each element of a row, which may be empty, times its own factor.
Matrix times(const Matrix& row, const Matrix& factors) {
  Matrix result = row.clone();
  for (Index j = 0; j < result.size(); ++j) result[j] *= factors[j];
  return result;
}

// The factors that give every column the same noise. Its present scale is the prior.
Matrix best_factors(const RunningModel& m, const Matrix& errors) {
  const Matrix& cells = m.total.cells;
  // A mixture learns the common scale itself.
  const double variance = m.mixture ? sum(errors) / sum(cells) : m.noise_variance();
  Matrix factors(1, m.columns(), 1.0);
  std::vector<double> units(m.columns());
  for (Index j = 0; j < m.columns(); ++j) {
    if (cells[j] > m.order()) factors[j] = best_factor({}, 1.0, {cells[j], errors[j] / variance});
    units[j] = m.units[j] / factors[j];
  }
  if (!m.has_foreground()) return factors;
  // Pixels that are saturated, or that a codec repeats, have no noise, and would decide the scores.
  // So none has under half the median variance, or under this share of the slack.
  constexpr double kLeastOfSlack = 0.05;
  const double least = std::max(std::sqrt(0.5) * median(units),
                                kLeastOfSlack * m.slack[0] * m.units[0] / std::sqrt(variance));
  for (Index j = 0; j < m.columns(); ++j) factors[j] = std::min(factors[j], m.units[j] / least);
  return factors;
}

// The posterior of a mixture from `keep` times its sums, and any more.
void learn_mixture(Mixture& mixture, double keep, const Matrix& more,
                   const StreamOptions& options) {
  RowList sums(statistic::size);
  for (const Component& c : mixture.components)
    sums.push({c.sums.count, c.sums.mean, c.sums.square, c.sums.root});
  Matrix all = scaled(sums.take(), keep);
  if (!more.empty()) add(all, more);
  mixture = updated(mixture, all, {{options.a0, options.b0}});
}

// Centres real-valued scores and makes the factors orthogonal, as each step of a batch fit does.
void tidy_axes(RunningModel& m, const StreamOptions& options, bool prunes) {
  if (m.rank() == 0 || (m.nonnegative && !prunes)) return;
  State state = state_of(m, options);
  if (!m.nonnegative) {
    center_fully(state, options.threads);
    m.components = state.columns;
    m.for_each_evidence([&](Evidence& e) { e = mapped(e, state.row_map); });
  }
  if (!prunes) return;
  const std::vector<double> worth = state.row_prior->relevance(state, false);
  const Index least = std::min_element(worth.begin(), worth.end()) - worth.begin();
  // Only rows that fit badly bring a table's factor back, so it must also have all but vanished. On
  // real sensors the rank would otherwise fall from 16 to 11.
  const bool vanished =
      m.nonnegative || m.has_foreground() || state.row_sums.certainty(least) < 0.2;
  if (worth[least] >= 0 || !vanished) return;
  std::vector<Index> kept = all_of(m.rank());
  kept.erase(kept.begin() + least);
  keep_factors(m, kept);
}

bool has_shape(const Matrix& m, Index rows, Index columns) {
  return m.rows() == rows && m.columns() == columns;
}

bool fits(const Evidence& e, Index columns, Index order) {
  return has_shape(e.gram, e.gram.rows() == 1 ? 1 : columns, packed_size(order)) &&
         has_shape(e.rhs, columns, order) && has_shape(e.energy, 1, columns) &&
         has_shape(e.cells, 1, columns) && has_shape(e.scores.first, 1, order) &&
         has_shape(e.scores.means, order, order) && has_shape(e.scores.spread, order, order);
}

}  // namespace

Evidence combined(double a, const Evidence& first, double b, const Evidence& second) {
  return {blend(a, first.gram, b, second.gram),     blend(a, first.rhs, b, second.rhs),
          blend(a, first.energy, b, second.energy), blend(a, first.cells, b, second.cells),
          blend(a, first.scores, b, second.scores), a * first.rows + b * second.rows};
}

Evidence mapped(const Evidence& evidence, const Matrix& map) {
  Evidence result = evidence;
  result.gram =
      mapped(Factor{Matrix(0, map.rows()), evidence.gram, Covariance::full}, map, 1).covariance;
  result.rhs = product(evidence.rhs, map);
  result.scores = mapped(evidence.scores, map);
  return result;
}

Evidence rescaled(Evidence evidence, const Matrix& factors) {
  evidence.rhs = scaled_rows(evidence.rhs, factors);
  evidence.energy = times(times(evidence.energy, factors), factors);
  return evidence;
}

Matrix column_errors(const Evidence& evidence, const Matrix& loadings) {
  Matrix errors = evidence.energy.clone();
  for (Index j = 0; j < loadings.rows(); ++j) {
    const double *v = loadings.row(j), *gram = row_or_shared(evidence.gram, j);
    for (Index k = 0; k < loadings.columns(); ++k) {
      const double cross = std::inner_product(v, v + k, gram + packed(k, 0), 0.0);
      errors[j] += v[k] * (2 * cross + gram[packed(k, k)] * v[k] - 2 * evidence.rhs(j, k));
    }
  }
  return errors;
}

double RunningModel::noise_variance() const {
  return mixture ? bulk_variance(*mixture)
                 : squared_error / std::max(sum(total.cells), 1.0) + variance_floor;
}

State state_of(const RunningModel& m, const StreamOptions& options) {
  State state;
  state.coordinates.score_unit = m.score_unit;
  state.coordinates.center = m.nonnegative ? Center::none : Center::features;
  const auto prior = [&](const std::optional<Given>& given) {
    return given ? AnyPrior(*given) : Ard({m.nonnegative}, {options.a1, options.b1});
  };
  state.row_prior = prior(given_prior(options.score_prior, Matrix(1, 1, m.score_unit)));
  state.column_prior =
      prior(given_prior(options.component_prior, scaled(m.units, 1 / m.score_unit)));

  Likelihood& likelihood = state.likelihood;
  likelihood.columns = {m.units, inverses(m.units), {}, m.variance_floor, {}, {}, m.slack};
  likelihood.grid = m.grid;
  likelihood.prior = {{options.a0, options.b0}};
  likelihood.scales.floors = m.floors;
  likelihood.scales.row_prior = m.row_scale_prior;
  likelihood.screening.on = m.screens;
  const double cells = std::max(sum(m.total.cells), 1.0);
  likelihood.learn(cells, cells * m.noise_variance());
  if (m.mixture) likelihood.noise = *m.mixture;

  state.rank = m.rank();
  state.n_rows = std::max<Index>(1, std::llround(m.total.rows));
  const double to_whole_rows = m.nonnegative ? 1.0 : state.n_rows / m.total.rows;
  state.row_sums = blend(to_whole_rows, m.total.scores, 0, m.total.scores);
  state.columns = m.components;
  state.column_sums = sums_of(m.components, 1);
  return state;
}

void adopt(RunningModel& m, const Posterior& fitted, double cells, const StreamOptions& options) {
  const CellLikelihood& likelihood = *fitted.likelihood;
  const Matrix &score_units = fitted.score_prior->units, &means = fitted.components.mean;
  m.units = likelihood.feature_units;
  m.score_unit = fitted.n_components > 0 ? score_units[0] : std::sqrt(m.units[0]);
  m.variance_floor = likelihood.variance_floor;
  m.floors = likelihood.feature_floors;
  m.slack = likelihood.tie_slack;
  m.row_scale_prior = likelihood.sample_scale_prior;
  m.column_scales = std::any_of(m.units.data(), m.units.data() + m.units.size(),
                                [&](double unit) { return unit != m.units[0]; });
  m.origins = m.recent = m.location = m.precision = {};
  m.of_held = m.of_latest = std::nullopt;

  // A rank that was given is made up with real-valued factors of zeros, which cannot learn.
  std::vector<Index> alive;
  for (Index k = 0; k < means.columns(); ++k) {
    if (m.nonnegative || k == fitted.n_components || fitted.components.variance(0, k) > 0 ||
        fitted.scores.variance(0, k) > 0)
      alive.push_back(k);
  }
  const Matrix kept = selection(means.columns(), alive);
  m.components = in_units(fitted.components, fitted, -1, identity(means.columns()), 1);
  if (!m.nonnegative) m.components = with_full_covariance(mapped(m.components, kept, 1));
  m.total = {};
  m.total.scores = sums_of(mapped(fitted.scores, scaled_rows(kept, inverses(score_units)), 1), 1);
  m.total.rows = static_cast<double>(fitted.scores.mean.rows());
  m.total.cells = Matrix(1, m.columns(), cells / m.columns());

  const std::vector<NoiseComponent> noise = working_noise(fitted);
  m.squared_error = cells * bulk_variance(noise);
  m.mixture.reset();
  for (Index j = 0; j < m.columns() && !m.nonnegative; ++j) {
    double& offset = m.components.mean(j, m.rank());
    const double near = std::clamp(offset, -m.farthest_offset(), m.farthest_offset());
    if (near != offset) move_origin(m, j, offset - near);
    offset = near;
  }
  if (fitted.noise.family == NoiseFamily::gaussian) return;
  // The sums that so many cells of this noise would have.
  m.mixture = mixture_of(noise);
  m.mixture->family = fitted.noise.family;
  for (Component& c : m.mixture->components) {
    c.learns_asymmetry = c.kind == NoiseKind::asymmetric_laplace;
    c.sums = {c.sums.count, c.sums.count * c.mean,
              c.sums.count * (square(c.mean) + square(c.deviation)),
              c.sums.count * c.deviation * std::hypot(c.asymmetry, 1 - c.asymmetry)};
  }
  learn_mixture(*m.mixture, cells, {}, options);
}

void rescale(RunningModel& m, const Matrix& factors) {
  m.units = times(m.units, inverses(factors));
  m.floors = times(times(m.floors, factors), factors);
  m.slack = times(m.slack, factors);
  m.recent = m.recent.clone();
  for (Index c = m.columns(); c < m.recent.size(); ++c) m.recent[c] *= factors[c % m.columns()];
  if (m.components.covariance.rows() == m.columns()) {
    m.components = scaled_items(m.components, factors);
  } else {
    m.components.mean = scaled_rows(m.components.mean, factors);
  }
  m.location = scaled_rows(m.location, factors);
  m.precision = scaled_rows(m.precision, inverses(times(factors, factors)));
  m.for_each_evidence([&](Evidence& e) { e = rescaled(e, factors); });
}

void move_origin(RunningModel& m, Index column, double distance) {
  if (m.origins.empty()) m.origins = Matrix(1, m.columns());
  m.origins = m.origins.clone();
  m.origins[column] += distance * m.units[column];
}

void keep_factors(RunningModel& m, std::vector<Index> kept) {
  if (!m.nonnegative) kept.push_back(m.rank());
  const Matrix map = selection(m.order(), kept);
  m.components = mapped(m.components, map, 1);
  if (m.nonnegative) m.location = product(m.location, map), m.precision = product(m.precision, map);
  m.for_each_evidence([&](Evidence& e) { e = mapped(e, map); });
}

void forget(RunningModel& m, double keep, const StreamOptions& options) {
  if (m.nonnegative) {
    const ItemPrior prior = state_of(m, options).item_prior(Side::columns);
    m.location = m.location.clone();
    m.precision = m.precision.clone();
    for (Index j = 0; j < m.columns(); ++j) {
      for (Index k = 0; k < m.order(); ++k) {
        const double kept = keep * m.precision(j, k),
                     restored = (1 - keep) * row_or_shared(prior.precision, j)[k];
        m.precision(j, k) = kept + restored;
        m.location(j, k) = (kept * m.location(j, k) + restored * row_or_shared(prior.mean, j)[k]) /
                           (kept + restored);
      }
    }
  }
  const double before = std::max(sum(m.total.cells), 1.0);
  m.for_each_evidence([&](Evidence& e) { e = combined(keep, e, 0, e); });
  m.squared_error *= std::max(sum(m.total.cells), 1.0) / before;
  if (m.mixture) learn_mixture(*m.mixture, keep, {}, options);
}

void add_rows(RunningModel& m, const Scored& scored, const StreamOptions& options) {
  const double before = std::max(sum(m.total.cells), 1.0);
  m.total = combined(1, m.total, 1, scored.evidence);
  if (m.column_scales) m.squared_error *= std::max(sum(m.total.cells), 1.0) / before;
  if (m.mixture) learn_mixture(*m.mixture, 1.0, scored.noise_sums, options);
}

void update_columns(RunningModel& m, const StreamOptions& options, double rounding, bool prunes,
                    const Evidence* batch) {
  const State now = state_of(m, options);
  ItemPrior prior = now.item_prior(Side::columns);
  prior.effort = {10, 1e-3, 0.01};
  if (batch) prior.mean = m.location, prior.precision = m.precision;
  const Evidence& evidence = batch ? *batch : m.total;
  const double weight =
      m.mixture ? 1 / m.noise_variance() : 2 * now.likelihood.noise.components[0].quadratic;
  SolvedColumns solved =
      solve_columns(prior, m.components.mean,
                    {evidence.gram, evidence.rhs, weight, evidence.energy}, options.threads);
  m.components = solved.columns;
  m.location = solved.locations;
  m.precision = Matrix(m.location.rows(), m.order());
  for (Index j = 0; j < m.precision.rows(); ++j) {
    for (Index k = 0; k < m.order(); ++k) {
      m.precision(j, k) = row_or_shared(prior.precision, j)[k] +
                          weight * row_or_shared(evidence.gram, j)[packed(k, k)];
    }
  }

  Matrix& errors = solved.errors;
  if (!m.column_scales) {
    const double error = std::max(sum(errors), 10 * rounding * sum(evidence.energy));
    m.squared_error = error + (batch ? m.squared_error : 0.0);
  } else if (!batch) {
    for (Index j = 0; j < m.columns(); ++j) {
      errors[j] = std::max(errors[j], 10 * rounding * evidence.energy[j]) +
                  evidence.cells[j] * (m.floors.empty() ? m.variance_floor : m.floors[j]);
    }
    rescale(m, best_factors(m, errors));
  }
  tidy_axes(m, options, prunes);
}

void check(const RunningModel& m) {
  const Index columns = m.columns(), order = m.order(), located = m.nonnegative ? columns : 0;
  check(m.components, columns, order, "components");
  check_grid(m.grid, columns);
  const auto is_row = [&](const Matrix& row) { return row.empty() || has_shape(row, 1, columns); };
  const std::size_t kinds = m.mixture ? m.mixture->components.size() : 1;
  require(
      m.components.form == (m.nonnegative ? Covariance::diagonal : Covariance::full) &&
          m.rank() >= 0 && fits(m.total, columns, order) &&
          (!m.of_held || fits(*m.of_held, columns, order)) &&
          (!m.of_latest || fits(*m.of_latest, columns, order)) && is_row(m.origins) &&
          has_shape(m.units, 1, columns) && is_row(m.floors) && is_row(m.slack) &&
          !(m.has_foreground() && m.slack.empty()) && m.location.size() == located * order &&
          m.location.rows() == located && has_shape(m.precision, located, m.location.columns()) &&
          (m.recent.empty() || has_shape(m.recent, recent::size, columns)) && kinds >= 1 &&
          kinds <= kMostNoiseComponents && (!m.mixture || m.mixture->log_weights.size() == kinds),
      "The stream's arrays do not fit together.");
}

}  // namespace bayesmf::detail
