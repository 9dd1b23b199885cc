#include "passes/counts.hpp"

#include <memory>

#include "factors/gamma_posterior.hpp"
#include "passes/count_row.hpp"
#include "passes/row_workers.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

// About the half deviance that the worst of a million cells has by chance. In an inspection a cell
// counts for little more than this, so that one wild count does not pay for a component.
constexpr double kFarLoss = 15.0;

// One thread's part of a sweep or an inspection.
template <class T, Index Packs>
class Sweeper {
 public:
  Sweeper(const RowBlock& block, const Pass& pass, const CountColumns<T>& columns,
          const RowState& from, RowState* to)
      : X_(block.cells.values),
        pass_(*pass.counts),
        inspects_(pass.task == Task::count_inspect),
        columns_(columns),
        from_(from),
        to_(*to),
        rank_(columns.rank),
        row_(columns),
        shared_(columns.size, columns.geometric.stride()),
        exposed_(columns.size, columns.geometric.stride()),
        terms_(3, kRunOfRows * rank_),
        complete_(1, rank_) {
    shared_.clear();
    exposed_.clear();
    sums.before = Matrix(gamma_sum::size, rank_);
    sums.after = Matrix(1, rank_);
    sums.column_counts = Matrix(columns.size, rank_);
    if (inspects_) sums.gram = Matrix(rank_, rank_), sums.score_totals = Matrix(1, rank_);
    if (!inspects_) sums.column_exposure = Matrix(columns.size, rank_);
  }

  void work(Range rows) {
    const Factor& old = from_.factor;
    gamma_terms(old.mean.row(rows.begin),
                old.form == Covariance::none ? nullptr : old.covariance.row(rows.begin),
                rows.size() * rank_, terms_.row(0), terms_.row(1), terms_.row(2));
    for (Index i = rows.begin; i < rows.end; ++i) {
      const Index at = (i - rows.begin) * rank_;
      const double* mean = old.mean.row(i);
      row_.load(X_, i);
      sums.loss += row_.evaluate(terms_.row(0) + at, mean, inspects_ ? kFarLoss : kInfinity);
      const double inverse = 1 / row_.depth, log_depth = std::log(row_.depth);
      for (Index k = 0; k < rank_; ++k) {
        sums.before(gamma_sum::ratio, k) += mean[k] * inverse;
        sums.before(gamma_sum::log_ratio, k) += terms_(1, at + k) - log_depth;
        sums.before(gamma_sum::entropy, k) += terms_(2, at + k);
      }
      inspects_ ? inspect(i) : update(i);
    }
  }

  void flush() {
    for (Index j = 0; j < columns_.size; ++j) {
      double* counts = sums.column_counts.row(j);
      const T* shared = shared_.row(j);
      if (inspects_) {
        for (Index k = 0; k < rank_; ++k) counts[k] += shared[k];
        continue;
      }
      double* exposure = sums.column_exposure.row(j);
      const T *geometric = columns_.geometric.row(j), *exposed = exposed_.row(j);
      const double weight = columns_.weights[j], *complete = complete_.data();
      for (Index k = 0; k < rank_; ++k) {
        counts[k] += 1.0 * shared[k] * geometric[k];
        exposure[k] += exposed[k] + weight * complete[k];
      }
    }
    shared_.clear();
    exposed_.clear();
    complete_ = Matrix(1, rank_);
  }

  CountSums sums;

 private:
  void update(Index i) {
    double *plain = to_.labels.row(i), *mean = to_.factor.mean.row(i);
    const double* shape = pass_.model.prior_shape.data();
    const double* last = pass_.momentum > 0 ? from_.labels.row(i) : plain;
    double* variance = pass_.variational ? to_.factor.covariance.row(i) : nullptr;
    const double inverse_depth = 1 / row_.depth;
    for (Index k = 0; k < rank_; ++k) {
      const double scale = 1 / row_.rate(k, shape[k]);
      plain[k] = (shape[k] + row_.counts[k]) * scale;
      mean[k] = with_momentum(plain[k], last[k], pass_.momentum);
      if (variance) variance[k] = mean[k] * scale;
      sums.after[k] += mean[k] * inverse_depth;
      if (row_.complete) complete_[k] += plain[k];
    }
    row_.add_to_columns(plain, shared_, exposed_);
  }

  void inspect(Index i) {
    const double* mean = from_.factor.mean.row(i);
    sums.parameters += row_.calibrate(mean, to_.factor.covariance.row(i), &shared_);
    const double typical = row_.depth / columns_.size;
    const double weight = 1 / (row_.depth * (1 + pass_.model.weight_dispersion * typical));
    for (Index k = 0; k < rank_; ++k) {
      sums.score_totals[k] += mean[k];
      double* gram = sums.gram.row(k);
      for (Index l = 0; l < rank_; ++l) gram[l] += weight * mean[k] * mean[l];
    }
  }

  const MatrixView& X_;
  const CountPass& pass_;
  const bool inspects_;
  const CountColumns<T>& columns_;
  const RowState& from_;
  RowState& to_;
  const Index rank_;
  CountRow<T, Packs> row_;
  AlignedMatrix<T> shared_, exposed_;
  Matrix terms_;     // of a run of rows, in the order of gamma_terms
  Matrix complete_;  // the sum of the new scores of the rows without holes
};

// The scores that a pass begins from. The first are the prior's means.
RowState incoming(const RowBlock& block, const Pass& pass) {
  RowState state;
  if (pass.rows) {
    state = row_state(pass.rows);
    if (!pass.counts->variational || pass.task == Task::count_inspect)
      state.factor = means_of(state.factor);
    if (pass.row_map.rows() > 0) state.factor = mapped(state.factor, pass.row_map, block.threads);
    return state;
  }
  // Their scale does not matter, since a sweep uses only the shares.
  const CountModel& model = pass.counts->model;
  state.factor.mean =
      product(Matrix(shape_of(block.cells.values).rows, 1, model.mean_depth), model.prior_mean);
  return state;
}

template <class T, Index Packs>
Outcome sweep_with(const RowBlock& block, const Pass& pass, const CountColumns<T>& columns) {
  const RowState from = incoming(block, pass);
  const Index rows = from.factor.mean.rows(), rank = columns.rank;
  const bool inspects = pass.task == Task::count_inspect;
  const auto to = std::make_shared<RowState>();
  to->factor.mean = inspects ? from.factor.mean : Matrix::uninitialized(rows, rank);
  if (!inspects) to->labels = Matrix::uninitialized(rows, rank);
  if (inspects || pass.counts->variational) {
    to->factor.covariance = Matrix::uninitialized(rows, rank);
    to->factor.form = Covariance::diagonal;
  }
  const double cells = stored_in_row(block.cells.values) + columns.cellwise.size();
  Statistics found;
  for (const auto& worker : work_on_rows<Sweeper<T, Packs>>(block, 4 * (cells + 32) * (rank + 8),
                                                            pass, columns, from, to.get())) {
    if (found.counts.before.rows() == 0) {
      found.counts = worker->sums;
    } else {
      add(found.counts, worker->sums);
    }
  }
  std::vector<Index> chosen;
  for (const Index i : pass.chosen_rows) {
    if (i >= block.first_row && i < block.first_row + rows) chosen.push_back(i - block.first_row);
  }
  if (!chosen.empty()) {
    found.fetched = {rows_of(to->factor.mean, chosen), rows_of(to->factor.covariance, chosen),
                     Covariance::diagonal};
  }
  return {found, to};
}

template <class T>
Outcome sweep_in(const RowBlock& block, const Pass& pass) {
  const CountColumns<T> columns(pass, block.threads);
  switch (columns.geometric.stride() / simd::kLanes<T>) {
    case 1:
      return sweep_with<T, 1>(block, pass, columns);
    case 2:
      return sweep_with<T, 2>(block, pass, columns);
    default:
      return sweep_with<T, 0>(block, pass, columns);
  }
}

}  // namespace

Outcome pass_over_counts(const RowBlock& block, const Pass& pass) {
  return pass.single_precision ? sweep_in<float>(block, pass) : sweep_in<double>(block, pass);
}

}  // namespace bayesmf::detail
