#include <array>
#include <cmath>

#include "noise/negative_binomial.hpp"
#include "passes/counts.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// log p(x | mean x), from a table for the small whole numbers that most counts are.
class Saturated {
 public:
  explicit Saturated(double dispersion) : dispersion_(dispersion) {
    for (std::size_t x = 0; x < table_.size(); ++x) table_[x] = computed(static_cast<double>(x));
  }
  double operator()(double x, bool whole) const {
    return whole && x < table_.size() ? table_[static_cast<std::size_t>(x)] : computed(x);
  }

 private:
  double computed(double x) const { return saturated_log_probability(x, dispersion_); }

  double dispersion_;
  std::array<double, 256> table_;
};

Statistics survey_rows(const RowBlock& block, Range rows, const Saturated* saturated) {
  Statistics found;
  Matrix& columns = found.counts.column_counts = Matrix(shape_of(block.cells.values).columns, 1);
  const MatrixView stored = without_implicit_zeros(block.cells.values);
  double fractional = 0, negative = 0, squared_depth = 0, likelihood = 0;
  for (Index i = rows.begin; i < rows.end; ++i) {
    double depth = 0.0;
    for_each_observed(stored, i, [&](Index j, double x) {
      if (x < 0 && negative++ == 0) {
        found.cells = Matrix(1, cell::size, x);
        found.cells[cell::row] = static_cast<double>(block.first_row + i);
        found.cells[cell::column] = static_cast<double>(j);
      }
      if (x < 0 || x == kInfinity) return;
      const bool whole = x > 0x1p53 || x == static_cast<double>(static_cast<Index>(x));
      fractional += !whole;
      columns[j] += x;
      depth += x;
      if (saturated) likelihood += (*saturated)(x, whole);
    });
    squared_depth += square(depth);
  }
  Matrix& totals = found.counts.totals = Matrix(1, count_total::size);
  totals[count_total::fractional] = fractional;
  totals[count_total::negative] = negative;
  totals[count_total::squared_depth] = squared_depth;
  totals[count_total::saturated] = likelihood;
  return found;
}

}  // namespace

void add(CountSums& total, const CountSums& more) {
  for (const auto part :
       {&CountSums::totals, &CountSums::before, &CountSums::after, &CountSums::column_counts,
        &CountSums::column_exposure, &CountSums::score_totals, &CountSums::gram})
    add(total.*part, more.*part);
  total.loss += more.loss;
  total.parameters += more.parameters;
}

Statistics survey_counts(const RowBlock& block, const Pass& pass) {
  check(block.cells.values);
  const Shape shape = shape_of(block.cells.values);
  std::optional<Saturated> saturated;
  if (pass.counts) saturated.emplace(pass.counts->model.weight_dispersion);
  std::vector<Statistics> parts(threads_for(block.threads, 16.0 * shape.rows * shape.columns));
  run_team(static_cast<int>(parts.size()), [&](const Team& team) {
    parts[team.rank] =
        survey_rows(block, team.share(shape.rows), saturated ? &*saturated : nullptr);
  });
  for (std::size_t i = 1; i < parts.size(); ++i) add(parts[0], parts[i]);
  return parts[0];
}

void require_no_negative(const Statistics& survey) {
  if (survey.cells.empty()) return;
  const double* first = survey.cells.row(0);
  require(false, "Negative values in data: X has ",
          static_cast<Index>(survey.counts.totals[count_total::negative]),
          " negative cell(s), the first ", first[cell::value], " at row ",
          static_cast<Index>(first[cell::row]), ", column ",
          static_cast<Index>(first[cell::column]),
          ". Counts cannot be negative. Give the raw counts, with NaN for a missing one, or use "
          "BayesianNMF.");
}

}  // namespace bayesmf::detail
