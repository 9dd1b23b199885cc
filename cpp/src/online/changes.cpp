#include "online/changes.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// As if every cell of column j had been `shift` higher, with `variance` more noise.
void shift_past(const RunningModel& m, Index j, double shift, double variance, Evidence& e) {
  const double *gram = row_or_shared(e.gram, j), share = e.cells[j] / std::max(e.rows, 1e-300);
  const double cells = m.nonnegative ? e.cells[j] : gram[packed(m.rank(), m.rank())];
  e.energy[j] += cells * (square(shift) + variance);
  for (Index k = 0; k < m.order(); ++k) {
    const double scores = m.nonnegative ? share * e.scores.first[k] : gram[packed(m.rank(), k)];
    e.energy[j] += 2 * shift * scores * m.components.mean(j, k);
    e.rhs(j, k) += shift * scores;
  }
}

// The columns whose noise is over three times as wide as their own fit to these rows leaves. A
// column that has merely fallen quiet, as a rain gauge or a pollutant in summer does, is not among
// them: the fit must also leave under a third of its spread, or a ninth of its present error.
std::vector<Index> stale_columns(const RunningModel& m, const Evidence& latest,
                                 const StreamOptions& options) {
  const double variance = m.noise_variance();
  ItemPrior prior = state_of(m, options).item_prior(Side::columns);
  constexpr double kSharper = 1e6;  // than the noise, which makes it a least squares fit
  prior.effort = {50, 0.1 * kSharper};
  const double weight = kSharper / variance;
  const Matrix least =
      solve_columns(prior, m.components.mean, {latest.gram, latest.rhs, weight, latest.energy},
                    options.threads)
          .errors;
  const Matrix present = column_errors(latest, m.components.mean);
  const double usual_cells = sum(latest.cells) / m.columns();
  std::vector<Index> stale;
  for (Index j = 0; j < m.columns(); ++j) {
    const double cells = latest.cells[j];
    if (3 * cells < usual_cells) continue;
    const double error = least[j] * cells / (cells - m.order());
    double squares = latest.energy[j];  // about the column's mean, if it has an offset
    if (const Index last = m.rank(); !m.nonnegative)
      squares -= square(latest.rhs(j, last)) / row_or_shared(latest.gram, j)[packed(last, last)];
    const bool varies = squares > 1e-12 * latest.energy[j];
    if (varies && 9 * error < std::min(cells * variance, std::max(squares, present[j] / 9)))
      stale.push_back(j);
  }
  return stale;
}

// A factor that only one column has, as after a shift during the warm-up, hides that column's
// faults. This drops one such factor, and so leaves it to the column's noise.
bool drop_private_factor(RunningModel& m, const StreamOptions& options) {
  const Index rank = m.rank();
  if (m.nonnegative || !m.column_scales || options.n_components || rank == 0) return false;
  // In units of the noise and of the scores' spreads.
  Matrix spreads(1, rank);
  for (Index k = 0; k < rank; ++k) spreads[k] = std::sqrt(m.total.scores.second(k) / m.total.rows);
  const Matrix loadings =
      transposed(scaled_rows(transposed(columns_of(m.components.mean, 0, rank)),
                             scaled(spreads, 1 / std::sqrt(m.noise_variance()))));
  const Matrix gram = inner_products(loadings, loadings);
  // Row j is the direction of the scores that moves column j most, beside the others.
  const Matrix directions = product(loadings, solve_positive(gram, identity(rank)));
  const double by_chance = 0.25 + 2 * m.columns() / m.total.rows;
  for (Index j = 0; j < m.columns(); ++j) {
    const Matrix a = directions.slice(j, j + 1);
    const double leverage = dot(a, loadings.slice(j, j + 1)), all = leverage / dot(a, a);
    if (!(leverage > 0.9 && (1 - leverage) * all < by_chance)) continue;
    const auto smaller = [](double x, double y) { return std::abs(x) < std::abs(y); };
    const Index pivot = std::max_element(a.data(), a.data() + rank, smaller) - a.data();
    Matrix map = identity(m.order());
    for (Index k = 0; k < rank; ++k)
      map(pivot, k) -= a[k] * spreads[k] / (a[pivot] * spreads[pivot]);
    m.for_each_evidence([&](Evidence& e) { e = mapped(e, map); });
    std::vector<Index> kept = all_of(rank);
    kept.erase(kept.begin() + pivot);
    keep_factors(m, kept);
    return true;
  }
  return false;
}

}  // namespace

bool follow_wild_columns(RunningModel& m, const Scored& scored, const StreamOptions& options,
                         double pace) {
  // A column has changed once three quarters of its recent cells were wild, which takes 166 rows in
  // a row. With a window of 70, people who stood still in a video joined its background.
  constexpr double kWindow = 120, kLasting = 0.75;
  m.recent = m.recent.empty() ? Matrix(recent::size, m.columns()) : m.recent.clone();
  double *share = m.recent.row(recent::wild_share), *drift = m.recent.row(recent::drift),
         *scatter = m.recent.row(recent::scatter);
  const double deviation = std::sqrt(m.noise_variance());
  Matrix wild(1, m.columns());
  for (const auto& [row, j, residual] : scored.wild) {
    // Running means over about five cells, on which one huge cell has a bounded pull.
    const double reach = 3 * scatter[j] + kWildLimit * deviation;
    const double gap = std::clamp(residual - drift[j], -reach, reach);
    drift[j] += gap / 5, scatter[j] += (std::abs(gap) - scatter[j]) / 5;
    ++wild[j];
  }
  std::vector<Index> changed;
  double cells = 0.0, weight = 0.0;
  for (Index j = 0; j < m.columns(); ++j) {
    if (scored.observed[j] == 0) continue;
    if (scored.observed[j] != cells)
      cells = scored.observed[j], weight = -std::expm1(-pace * cells / kWindow);
    share[j] += weight * (wild[j] / cells - share[j]);
    if (share[j] > kLasting) changed.push_back(j);
  }
  if (changed.empty()) return false;

  // What the column does from now on must not widen the noise of the others.
  m.column_scales |= options.scale == Scale::automatic;
  m.of_latest.reset();
  m.for_each_evidence([](Evidence& e) { e.rhs = e.rhs.clone(), e.energy = e.energy.clone(); });
  m.components.mean = m.components.mean.clone();
  Matrix factors(1, m.columns(), 1.0);
  const double farthest = m.farthest_offset();
  for (const Index j : changed) {
    // Wild cells that scatter widely mean more noise. In a video they are passing objects.
    const bool noisier = m.column_scales && !m.grid && 2 * scatter[j] > kWildLimit * deviation;
    if (noisier) factors[j] = deviation / scatter[j];
    if (!m.nonnegative && !m.grid && std::abs(m.components.mean(j, m.rank()) + drift[j]) > farthest)
      move_origin(m, j, std::exchange(drift[j], 0.0));
    m.for_each_evidence(
        [&](Evidence& e) { shift_past(m, j, drift[j], noisier * square(scatter[j]), e); });
    if (!m.nonnegative) m.components.mean(j, m.rank()) += drift[j];
    share[j] = drift[j] = scatter[j] = 0.0;
  }
  if (!m.grid) rescale(m, factors);
  return true;
}

bool renew_stale_columns(RunningModel& m, const Scored& scored, const StreamOptions& options) {
  m.of_latest = m.of_latest ? combined(1, *m.of_latest, 1, scored.evidence) : scored.evidence;
  // With ten cells for each loading, their errors add a tenth to the noise's variance.
  const double cells_needed = 10.0 * std::max<Index>(m.order(), 10);
  if (sum(m.of_latest->cells) < cells_needed * m.columns()) return false;
  const Evidence latest = *std::exchange(m.of_latest, std::nullopt);
  const std::vector<Index> stale = stale_columns(m, latest, options);
  if (stale.empty()) return drop_private_factor(m, options);

  Evidence& total = m.total;
  const double before = sum(total.cells);
  Matrix grams = Matrix::uninitialized(m.columns(), total.gram.columns());
  for (Index j = 0; j < m.columns(); ++j)
    std::copy_n(row_or_shared(total.gram, j), grams.columns(), grams.row(j));
  total.gram = grams;
  for (Matrix* part : {&total.rhs, &total.energy, &total.cells, &m.slack}) *part = part->clone();
  for (const Index j : stale) {
    std::copy_n(row_or_shared(latest.gram, j), grams.columns(), total.gram.row(j));
    std::copy_n(latest.rhs.row(j), m.order(), total.rhs.row(j));
    total.energy[j] = latest.energy[j], total.cells[j] = latest.cells[j];
    if (!m.slack.empty()) m.slack[j] = 0.0;  // its ties are in the past too
  }
  m.squared_error *= sum(total.cells) / before;
  return true;
}

}  // namespace bayesmf::detail
