#include "passes/executor.hpp"

#include <algorithm>

#include "passes/counts.hpp"
#include "passes/inspect.hpp"
#include "passes/screen.hpp"
#include "passes/settle.hpp"
#include "passes/sweep.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

Answer<Factor> answer(const RowBlock& block, const Store& request) {
  const auto rows = std::make_shared<RowState>();
  rows->factor = incoming_rows(block, request.rows, true);
  if (!request.column_groups.empty())
    rows->factor.groups = row_groups(block.cells.values, request.column_groups);
  Answer<Factor> found{{}, rows};
  if (request.fetch_scales) found.noise_scales = rows->factor.noise_scales;
  return found;
}

Factor answer(const RowBlock& block, const Fetch& request) {
  const Factor stored = incoming_rows(block, request.rows, true),
               rows = with_covariance(stored, stored.form, false);
  if (request.chosen.empty()) return rows;
  std::vector<Index> own;
  for (const Index row : request.chosen) {
    if (row >= block.first_row && row < block.first_row + rows.mean.rows())
      own.push_back(row - block.first_row);
  }
  return own.empty() ? Factor() : items_of(rows, own);
}

template <class Found>
AnyAnswer as_any(const Answer<Found>& found) {
  return {static_cast<const Found&>(found), found.rows};
}

template <class Found>
AnyAnswer as_any(const Found& found) {
  return {found, nullptr};
}

}  // namespace

bool reads_cells(const Request& request) {
  const auto* store = std::get_if<Store>(&request);
  return store ? !store->rows.covariate_gains.empty() || !store->column_groups.empty()
               : !std::holds_alternative<Fetch>(request);
}

bool makes_rows(const Request& request) {
  return std::visit(
      [](const auto& asked) {
        using Found = typename std::decay_t<decltype(asked)>::Reply;
        return !std::is_same_v<decltype(answer(RowBlock(), asked)), Found>;
      },
      request);
}

void add(Reply& total, const Reply& later) {
  std::visit(
      [&](const auto& found) {
        using Found = std::decay_t<decltype(found)>;
        if (!std::holds_alternative<Found>(total)) total = Found();
        add(std::get<Found>(total), found);
      },
      later);
}

AnyAnswer answer_any(const RowBlock& block, const Request& request) {
  if (block.poll) block.poll();
  return std::visit([&](const auto& asked) { return as_any(answer(block, asked)); }, request);
}

const RowState& row_state(const Handle& handle) { return static_cast<const RowState&>(*handle); }

RowState first_rows(const RowBlock& block, const Comparison& fit) {
  RowState rows;
  rows.factor =
      incoming_rows(block, fit.rows, fit.cells.cellwise() && fit.columns.form != Covariance::none);
  if (fit.rows.stored) rows.left_out = row_state(fit.rows.stored).left_out;
  return rows;
}

Factor incoming_rows(const RowBlock& block, const RowSource& source, bool with_covariances) {
  if (source.stored) {
    const Factor& stored = row_state(source.stored).factor;
    Factor rows = mapped(with_covariances ? stored : means_of(stored), source.map, block.threads);
    rows.noise_scales = scaled(rows.noise_scales, source.scale_factor);
    return rows;
  }
  const Factor& start = source.start;
  if (start.mean.rows() > 1)
    return mapped(slice(start, {block.first_row, block.first_row + block.rows()}), {}, 1);
  Matrix mean = Matrix::uninitialized(block.rows(), start.mean.columns());
  for (Index i = 0; i < mean.rows(); ++i) {
    std::copy_n(start.mean.data(), mean.columns(), mean.row(i));
    for (Index c = 0; c < source.covariate_gains.size(); ++c)
      mean(i, source.first_covariate + c) +=
          block.cells.covariates(i, c) * source.covariate_gains[c];
  }
  return {mean, start.covariance.clone(), start.form};
}

}  // namespace bayesmf::detail
