#include "stream/cone.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

constexpr double kChance = 3;          // deviations
constexpr std::size_t kMostRows = 16;  // of a batch, which bounds the time

double most_error(double cells) { return cells + kChance * std::sqrt(2 * cells); }

// The rows whose error is beyond chance, worst first.
std::vector<Index> worst_rows(const Scored& scored, double variance) {
  std::vector<Index> rows;
  for (std::size_t i = 0; i < scored.errors.size(); ++i) {
    if (scored.errors[i] > variance * most_error(scored.cells[i])) rows.push_back(Index(i));
  }
  std::stable_sort(rows.begin(), rows.end(),
                   [&](Index a, Index b) { return scored.errors[a] > scored.errors[b]; });
  rows.resize(std::min(rows.size(), kMostRows));
  return rows;
}

// A row's least squares scores, of either sign, and their deviations. They are empty if the row
// fits badly even so.
struct FreeScores {
  Matrix mean, deviation;
};

FreeScores free_scores(const RunningModel& m, const Matrix& whole_gram, Matrix row) {
  const Matrix& loadings = m.components.mean;
  const double variance = m.noise_variance();
  std::vector<Index> absent;
  for (Index j = 0; j < row.size(); ++j) {
    if (std::isnan(row[j])) absent.push_back(j), row[j] = 0.0;
  }
  const double cells = 1.0 * row.size() - absent.size();
  if (cells < 2 * m.rank()) return {};
  Matrix gram = whole_gram.clone();
  if (const Matrix lost = rows_of(loadings, absent); !lost.empty())
    add(gram, inner_products(lost, lost), -1.0);
  const Matrix inverse = solve_positive(gram, identity(m.rank())), rhs = product(row, loadings);
  FreeScores scores{product(rhs, inverse), Matrix(1, m.rank())};
  if (dot(row, row) - dot(scores.mean, rhs) > 1.5 * variance * most_error(cells)) return {};
  for (Index k = 0; k < m.rank(); ++k) scores.deviation[k] = std::sqrt(variance * inverse(k, k));
  return scores;
}

// For each other component, how much of component k can be taken off it.
Matrix room_for(const RunningModel& m, Index k) {
  Matrix room(1, m.rank(), kInfinity);
  for (Index j = 0; j < m.columns(); ++j) {
    const double loading = m.components.mean(j, k);
    for (Index l = 0; l < m.rank() && loading > 0; ++l) {
      const double most = m.location(j, l) + kChance / std::sqrt(m.precision(j, l));
      room[l] = std::clamp(most / loading, 0.0, room[l]);
    }
  }
  room[k] = 0.0;
  return room;
}

// Takes shares[l] times component k off each component l.
void take_off(RunningModel& m, Index k, const Matrix& shares) {
  Matrix of_scores = identity(m.rank());
  for (Index l = 0; l < m.rank(); ++l) of_scores(l, k) += shares[l];
  m.for_each_evidence([&](Evidence& e) { e = mapped(e, of_scores); });
  const Matrix taken = product(columns_of(m.components.mean, k, 1), shares);
  Matrix& loadings = m.components.mean = m.components.mean.clone();
  for (Index c = 0; c < taken.size(); ++c) loadings[c] = std::max(loadings[c] - taken[c], 0.0);
  add(m.location = m.location.clone(), taken, -1.0);
}

}  // namespace

bool widen_cone(RunningModel& m, const MatrixView& rows, const Scored& scored,
                const StreamSettings& options) {
  if (!m.nonnegative || m.rank() < 2 || options.names_components()) return false;
  bool widened = false;
  Matrix gram;
  for (const Index i : worst_rows(scored, m.noise_variance())) {
    if (gram.empty()) gram = inner_products(m.components.mean, m.components.mean);
    Matrix row = working_rows(m, slice(rows, {i, i + 1}));
    for (const WildCell& cell : scored.wild) {
      if (cell.row == i) row[cell.column] = kNaN;
    }
    const auto [scores, deviations] = free_scores(m, gram, row);
    for (Index k = 0; k < scores.size(); ++k) {
      if (scores[k] > -kChance * deviations[k]) continue;
      Matrix room = room_for(m, k);
      for (Index l = 0; l < m.rank(); ++l) room[l] *= scores[l] > 0;
      const double reach = dot(room, scores);
      if (!(reach > deviations[k] && std::isfinite(reach))) continue;
      take_off(m, k, scaled(room, std::min(-scores[k] / reach, 1.0)));
      widened = true, gram = {};
    }
  }
  return widened;
}

}  // namespace bayesmf::detail
