#include "passes/inspect.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "passes/run_fits.hpp"
#include "support/kernel.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/random.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

struct ColumnSummer {
  ColumnSummer(Index columns, const Matrix& column_gains)
      : gains(column_gains.empty() ? Matrix(1, columns, 1.0) : column_gains) {
    found.sums = Matrix(column_sum::size, columns);
    found.largest = Matrix(1, cell::size);
  }

  // Adds `size` values of one row, the c-th of which is in column(c). Returns how many are NaN.
  template <class T, class Column>
  Index add_row(Index row, const T* values, Index step, Index size, const Column& column,
                double observed_count, double missing_count) {
    double* count = found.sums.row(column_sum::count);
    double* nonzero = found.sums.row(column_sum::nonzero);
    double* magnitude = found.sums.row(column_sum::magnitude);
    double* squares = found.sums.row(column_sum::squares);
    double* negative = found.sums.row(column_sum::negative);
    double* checksum = found.sums.row(column_sum::checksum);
    const double* gain = gains.data();
    const double key = Random(0, row).uniform(), largest = found.largest[cell::value];
    Index missing = 0, notable = 0;
#pragma GCC ivdep
    for (Index c = 0; c < size; ++c) {
      const Index j = column(c);
      const double raw = values[c * step] * gain[j], x = raw == raw ? raw : 0.0,
                   size_of_x = std::abs(x);
      count[j] += raw == raw ? observed_count : missing_count;
      nonzero[j] += x != 0 ? 1.0 : 0.0;
      magnitude[j] += size_of_x;
      squares[j] += x * x;
      negative[j] += (size_of_x - x) / 2;
      checksum[j] += key * x;
      missing += raw != raw;
      notable += (size_of_x > largest) | (size_of_x == kInfinity);
    }
    for (Index c = 0; c < size && notable > 0; ++c) {
      const double size_of_x = std::abs(values[c * step] * gain[column(c)]);
      found.infinite_cells += size_of_x == kInfinity;
      if (!(size_of_x > found.largest[cell::value])) continue;
      found.largest[cell::row] = static_cast<double>(row);
      found.largest[cell::column] = static_cast<double>(column(c));
      found.largest[cell::value] = size_of_x;
    }
    return missing;
  }

  template <class T>
  void add_rows(const DenseView<T>& X, Range rows, Index first_row) {
    for (Index i = rows.begin; i < rows.end; ++i) {
      const auto same = [](Index c) { return c; };
      const Index missing =
          add_row(first_row + i, X.row(i), X.column_stride, X.columns, same, 1, 0);
      found.empty_rows += missing == X.columns;
    }
  }

  template <class T>
  void add_rows(const SparseView<T>& X, Range rows, Index first_row) {
    // With implicit zeros, count down from a full column.
    const bool zeros = X.unstored == Unstored::zero;
    std::fill_n(found.sums.row(column_sum::count), X.columns, zeros ? 1.0 * rows.size() : 0.0);
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index first = X.offsets[i], size = X.offsets[i + 1] - first;
      const auto column = [&](Index c) { return Index{X.indices[first + c]}; };
      const Index missing =
          add_row(first_row + i, X.values + first, 1, size, column, !zeros, -zeros);
      found.empty_rows += missing == (zeros ? X.columns : size);
    }
  }

  Matrix gains;
  ColumnTotals found;
};

// The side data go into the checksum too.
void sum_sides(const RowBlock& block, const Matrix& gains, Range rows, Matrix& sums) {
  const Observations& X = block.cells;
  for (Index i = rows.begin; i < rows.end; ++i) {
    double of_row = 0.0;
    for (Index c = 0; c < X.covariates.columns(); ++c)
      of_row += std::asinh(X.covariates(i, c)) * Random(1, c).uniform();
    const double key = Random(1, block.first_row + i).uniform();
    for_each_observed(X.values, i, [&](Index j, double x) {
      const double side = X.side(side_array::censored, i, j),
                   deviation = X.side(side_array::deviation, i, j, 1.0), log = std::log(deviation);
      sums(column_sum::censored, j) += side != 0;
      sums(column_sum::checksum, j) +=
          key * x * (gains.empty() ? 1.0 : gains[j]) * (of_row + side + log);
      if (!X.sides[side_array::deviation]) return;
      ++sums(column_sum::with_deviation, j);
      sums(column_sum::log_deviation, j) += log;
      sums(column_sum::weighted_squares, j) += square(std::min(std::abs(x / deviation), 1e60));
    });
  }
}

// Calls visit(column, value) for the observed cells of a row at places start, start + spacing, ...
template <class View, class Visit>
void for_spaced_cells(const View& X, bool complete, Index row, double start, double spacing,
                      const Visit& visit) {
  if constexpr (!kIsSparse<View>) {
    for (; complete && start < static_cast<double>(X.columns); start += spacing) {
      visit(static_cast<Index>(start), X(row, static_cast<Index>(start)));
    }
  }
  if (start >= static_cast<double>(X.columns)) return;
  auto next = static_cast<Index>(start);
  Index place = 0;
  for_each_observed(X, row, [&](Index j, double x) {
    if (place++ != next) return;
    visit(j, x);
    next = static_cast<Index>(start += spacing);
  });
}

}  // namespace

BAYESMF_KERNEL(ColumnTotals, answer, (const RowBlock& block, const SumColumns& request),
               (block, request)) {
  const Shape shape = shape_of(block.cells.values);
  const int threads = threads_for(block.threads, 16.0 * shape.rows * shape.columns);
  std::vector<ColumnTotals> parts(threads);
  run_team(threads, [&](const Team& team) {
    ColumnSummer summer(shape.columns, request.gains);
    std::visit([&](const auto& X) { summer.add_rows(X, team.share(X.rows), block.first_row); },
               block.cells.values);
    if (block.cells.has_sides() || !block.cells.covariates.empty())
      sum_sides(block, request.gains, team.share(shape.rows), summer.found.sums);
    parts[team.rank] = summer.found;
  });
  for (int i = 1; i < threads; ++i) add(parts[0], parts[i]);
  if (!block.cells.covariates.empty())
    parts[0].covariates = sums_of({block.cells.covariates, {}}, threads);
  return parts[0];
}

BAYESMF_KERNEL(Listed, answer, (const RowBlock& block, const Gather& request), (block, request)) {
  const Shape shape = shape_of(block.cells.values);
  std::vector<double> place(shape.columns, -1.0);
  for (std::size_t c = 0; c < request.columns.size(); ++c) place[request.columns[c]] = 1.0 * c;
  const Observations& X = block.cells;
  RowList cells(cell::size + (X.has_sides() ? Index{side_array::size} : 0));
  cells.reserve(std::min(stored_in_row(X.values), 1.0 * request.columns.size()) *
                std::min<double>(request.rows.size(), shape.rows));
  std::vector<Index> own_rows;
  for (std::size_t r = 0; r < request.rows.size(); ++r) {
    const Index i = request.rows[r] - block.first_row;
    if (i < 0 || i >= shape.rows) continue;
    own_rows.push_back(i);
    for_each_observed(X.values, i, [&](Index j, double x) {
      if (place[j] < 0) return;
      double entry[Index{cell::size} + side_array::size] = {1.0 * r, place[j], x};
      for (Index s = 0; s < side_array::size && X.has_sides(); ++s)
        entry[cell::size + s] = X.side(s, i, j, kNaN);
      cells.push(entry);
    });
  }
  return {cells.take(), rows_of(X.covariates, own_rows)};
}

BAYESMF_KERNEL(Listed, answer, (const RowBlock& block, const SampleResiduals& request),
               (block, request)) {
  // Full covariances cost much to map, so the shorter side takes the rows' map.
  RowSource source = request.rows;
  Factor columns = request.columns;
  if (columns.form == Covariance::full && !source.map.empty() && block.rows() > columns.mean.rows())
    columns = mapped(columns, transposed(std::exchange(source.map, {})), block.threads);
  const Factor rows = incoming_rows(block, source, true);
  const Matrix& gains = request.cells.gains;
  const Matrix& wild = row_state(request.rows.stored).left_out;
  Index next_wild = 0;
  const auto is_left_out = [&](double row, double column) {
    const auto place = [&] {
      return std::pair(wild(next_wild, cell::row), wild(next_wild, cell::column));
    };
    while (next_wild < wild.rows() && place() < std::pair(row, column)) ++next_wild;
    return next_wild < wild.rows() && place() == std::pair(row, column);
  };
  RowList cells(sampled::size);
  std::visit(
      [&](const auto& X) {
        for (Index i = 0; i < X.rows; ++i) {
          const double start = request.spacing * Random(0, block.first_row + i).uniform();
          const double observed =
              rows.noise_scales.empty() ? 0.0 : count_observed(block.cells.values, i);
          for_spaced_cells(
              X, request.cells.uniform(), i, start, request.spacing, [&](Index j, double x) {
                const auto side = [&](Index array) { return block.cells.side(array, i, j); };
                const Matrix& units = request.cells.deviation_units;
                const double scale = scale_of(rows, i) *
                                     (units.empty() ? 1.0 : side(side_array::deviation) / units[j]);
                const Moments fit = product_moments(rows, i, columns, j);
                cells.push({1.0 * (block.first_row + i), 1.0 * j, x * gains[j], fit.mean,
                            fit.of_row, fit.of_column, scale, observed, side(side_array::censored),
                            side(side_array::blur) * gains[j],
                            1.0 * is_left_out(block.first_row + i, j)});
              });
        }
      },
      block.cells.values);
  return {cells.take(), {}};
}

BAYESMF_KERNEL(Listed, answer, (const RowBlock& block, const MeasureRows& request),
               (block, request)) {
  const Factor rows = incoming_rows(block, request.rows, false);
  const Observations& X = block.cells;
  const Matrix &loadings = request.columns.mean, &units = request.cells.deviation_units;
  const Index order = loadings.columns();
  Matrix weights(1, loadings.rows(), 1 / request.noise_variance);
  for (Index j = 0; j < request.slack.size(); ++j)
    weights[j] = 1 / (request.noise_variance + square(request.slack[j]));
  // The zeros that are skipped count through the Gram matrix.
  const bool skips = skips_zeros(X.values);
  const Matrix of_zeros =
      skips ? product(rows.mean, inner_products(scaled_rows(loadings, weights), loadings))
            : Matrix();
  const Matrix doubts = product(rows.mean, sums_of(request.columns, block.threads).spread);

  Matrix table(block.rows(), distance::size);
  const bool dense = !is_sparse(X.values);
  const AlignedMatrix<double> turned = dense ? by_coordinate(loadings) : AlignedMatrix<double>();
  const auto measure = [&](Index i, const double* fits) {
    const double* scores = rows.mean.row(i);
    const auto times_scores = [&](const double* v) {
      return std::inner_product(v, v + order, scores, 0.0);
    };
    double* row = table.row(i);
    for (Index k = 0; k < order; ++k) {
      if (request.prior.is_fixed(k)) continue;
      row[distance::of_scores] +=
          row_or_shared(request.prior.precision, block.first_row + i)[k] *
          square(scores[k] - row_or_shared(request.prior.mean, block.first_row + i)[k]);
    }
    double squares = skips ? times_scores(of_zeros.row(i)) : 0.0;
    const MatrixView listed = skips ? without_implicit_zeros(X.values) : X.values;
    const bool has_sides = X.has_sides();
    for_each_observed(listed, i, [&](Index j, double x) {
      const double fit = fits ? fits[j] : times_scores(loadings.row(j));
      double residual = std::clamp(x * request.cells.gains[j] - fit, -1e60, 1e60);
      if (has_sides) {
        if (X.side(side_array::censored, i, j) * residual < 0) residual = 0.0;
        if (!units.empty()) residual *= units[j] / X.side(side_array::deviation, i, j);
      }
      squares += weights[j] * (square(residual) - (skips ? square(fit) : 0.0));
    });
    row[distance::of_residuals] = std::max(squares, 0.0);
    row[distance::n_observed] = static_cast<double>(count_observed(X.values, i));
    row[distance::leverage] =
        times_scores(doubts.row(i)) / (loadings.rows() * request.noise_variance);
  };
  const double work = 1.0 * table.rows() * loadings.size();
  run_team(threads_for(block.threads, work), [&](const Team& team) {
    RunFits fits(turned);
    for (auto [i, end] = team.share(table.rows(), kRunOfRows); i < end; ++i) {
      if (dense && i % kRunOfRows == 0) fits.compute(rows.mean, {i, std::min(i + kRunOfRows, end)});
      if (request.share < 1 && Random(2, block.first_row + i).uniform() > request.share) continue;
      measure(i, dense ? fits.of_row(i) : nullptr);
    }
  });
  return {table, {}};
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
