#include <array>
#include <cmath>

#include "likelihoods/negative_binomial.hpp"
#include "passes/counts.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// log p(x | mean x), from a table for the small whole numbers that most counts are.
class Saturated {
 public:
  explicit Saturated(const Matrix& dispersions) : dispersions_(dispersions) {
    for (std::size_t x = 0; x < table_.size() && !dispersions.empty(); ++x)
      table_[x] = saturated_log_probability(static_cast<double>(x), dispersions[0]);
  }
  double operator()(double x, bool whole, Index column) const {
    if (dispersions_.empty()) return 0.0;
    const double d = dispersions_[column];
    return whole && x < table_.size() && d == dispersions_[0] ? table_[static_cast<std::size_t>(x)]
                                                              : saturated_log_probability(x, d);
  }

 private:
  const Matrix& dispersions_;
  std::array<double, 256> table_;
};

CountTotals survey_rows(const RowBlock& block, Range rows, const SurveyCounts& request) {
  const Saturated saturated(request.dispersions);
  CountTotals found;
  found.columns = Matrix(shape_of(block.cells.values).columns, 1);
  const MatrixView stored = without_implicit_zeros(block.cells.values);
  for (Index i = rows.begin; i < rows.end; ++i) {
    double depth = 0.0;
    for_each_observed(stored, i, [&](Index j, double x) {
      if (x < 0 && found.n_negative++ == 0) {
        found.negative = Matrix(1, cell::size, x);
        found.negative[cell::row] = static_cast<double>(block.first_row + i);
        found.negative[cell::column] = static_cast<double>(j);
      }
      if (x < 0 || x == kInfinity) return;
      const bool whole = x > 0x1p53 || x == static_cast<double>(static_cast<Index>(x));
      found.n_fractional += !whole;
      found.columns[j] += x;
      depth += x;
      found.saturated += saturated(x, whole, j);
    });
    if (depth > 0) ++found.n_depths, found.log_depth += std::log(depth);
    found.squared_depth += square(depth);
    found.largest_depth = std::max(found.largest_depth, depth);
    if (depth <= request.deepest) continue;
    for_each_observed(stored, i, [&](Index j, double x) {
      found.columns[j] = std::max(found.columns[j] - x, 0.0) + x * request.deepest / depth;
    });
  }
  return found;
}

}  // namespace

void add(CountTotals& total, const CountTotals& later) {
  add(total.columns, later.columns);
  total.negative = stacked(total.negative, later.negative);
  for (const auto part :
       {&CountTotals::n_negative, &CountTotals::n_fractional, &CountTotals::n_depths,
        &CountTotals::log_depth, &CountTotals::squared_depth, &CountTotals::saturated})
    total.*part += later.*part;
  total.largest_depth = std::max(total.largest_depth, later.largest_depth);
}

CountTotals answer(const RowBlock& block, const SurveyCounts& request) {
  check(block.cells.values);
  const Shape shape = shape_of(block.cells.values);
  std::vector<CountTotals> parts(threads_for(block.threads, 16.0 * shape.rows * shape.columns));
  run_team(static_cast<int>(parts.size()), [&](const Team& team) {
    parts[team.rank] = survey_rows(block, team.share(shape.rows), request);
  });
  for (std::size_t i = 1; i < parts.size(); ++i) add(parts[0], parts[i]);
  return parts[0];
}

void require_no_negative(const CountTotals& survey) {
  if (survey.negative.empty()) return;
  const double* first = survey.negative.row(0);
  require(false, "Negative values in data: X has ", static_cast<Index>(survey.n_negative),
          " negative cell(s), the first ", first[cell::value], " at row ",
          static_cast<Index>(first[cell::row]), ", column ",
          static_cast<Index>(first[cell::column]),
          ". Counts cannot be negative. Give the raw counts, with NaN for a missing one, or use "
          "BayesianNMF.");
}

}  // namespace bayesmf::detail
