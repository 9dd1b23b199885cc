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
  Sweeper(const RowBlock& block, const SweepCounts& request, bool inspects,
          const CountColumns<T>& columns, const RowState& from, RowState* to)
      : X_(block.cells.values),
        request_(request),
        inspects_(inspects),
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
    double *plain = to_.plain_means.row(i), *mean = to_.factor.mean.row(i);
    const double* shape = request_.model.prior_shape.data();
    const double* last = request_.momentum > 0 ? from_.plain_means.row(i) : plain;
    double* variance = request_.variational ? to_.factor.covariance.row(i) : nullptr;
    const double inverse_depth = 1 / row_.depth;
    for (Index k = 0; k < rank_; ++k) {
      const double scale = 1 / row_.rate(k, shape[k]);
      plain[k] = (shape[k] + row_.counts[k]) * scale;
      mean[k] = with_momentum(plain[k], last[k], request_.momentum);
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
    const double weight = 1 / (row_.depth * (1 + request_.model.weight_dispersion * typical));
    for (Index k = 0; k < rank_; ++k) {
      sums.score_totals[k] += mean[k];
      double* gram = sums.gram.row(k);
      for (Index l = 0; l < rank_; ++l) gram[l] += weight * mean[k] * mean[l];
    }
  }

  const MatrixView& X_;
  const SweepCounts& request_;
  const bool inspects_;
  const CountColumns<T>& columns_;
  const RowState& from_;
  RowState& to_;
  const Index rank_;
  CountRow<T, Packs> row_;
  AlignedMatrix<T> shared_, exposed_;
  Matrix terms_;     // of a run of rows, in the order of gamma_terms
  Matrix complete_;  // the sum of the new scores of the rows without missing values
};

// The scores that a pass begins from. The first are the prior's means.
RowState incoming(const RowBlock& block, const SweepCounts& request, bool inspects) {
  RowState state;
  if (request.rows.stored) {
    state = row_state(request.rows.stored);
    if (!request.variational || inspects) state.factor = means_of(state.factor);
    if (request.rows.map.rows() > 0)
      state.factor = mapped(state.factor, request.rows.map, block.threads);
    return state;
  }
  // Their scale does not matter, since a sweep uses only the shares.
  state.factor.mean =
      product(Matrix(block.rows(), 1, request.model.mean_depth), request.model.prior_mean);
  return state;
}

template <class T, Index Packs>
Answer<CountSums> sweep_with(const RowBlock& block, const SweepCounts& request, bool inspects,
                             const CountColumns<T>& columns) {
  const RowState from = incoming(block, request, inspects);
  const Index rows = from.factor.mean.rows(), rank = columns.rank;
  const auto to = std::make_shared<RowState>();
  to->factor.mean = inspects ? from.factor.mean : Matrix::uninitialized(rows, rank);
  if (!inspects) to->plain_means = Matrix::uninitialized(rows, rank);
  if (inspects || request.variational) {
    to->factor.covariance = Matrix::uninitialized(rows, rank);
    to->factor.form = Covariance::diagonal;
  }
  const double cells = stored_in_row(block.cells.values) + columns.cellwise.size();
  const auto workers = work_on_rows<Sweeper<T, Packs>>(block, 4 * (cells + 32) * (rank + 8),
                                                       request, inspects, columns, from, to.get());
  for (std::size_t i = 1; i < workers.size(); ++i) add(workers[0]->sums, workers[i]->sums);
  return {workers[0]->sums, to};
}

template <class T>
Answer<CountSums> sweep_in(const RowBlock& block, const SweepCounts& request, bool inspects) {
  const CountColumns<T> columns(request.columns, request.model, block.threads);
  const Index packs = columns.geometric.stride() / simd::kLanes<T>;
  const auto kernel = packs == 1   ? sweep_with<T, 1>
                      : packs == 2 ? sweep_with<T, 2>
                                   : sweep_with<T, 0>;
  return kernel(block, request, inspects, columns);
}

}  // namespace

void add(CountSums& total, const CountSums& later) {
  for (const auto part : {&CountSums::before, &CountSums::after, &CountSums::column_counts,
                          &CountSums::column_exposure, &CountSums::score_totals, &CountSums::gram})
    add(total.*part, later.*part);
  total.loss += later.loss;
  total.parameters += later.parameters;
}

Answer<CountSums> answer(const RowBlock& block, const SweepCounts& request) {
  return (request.single_precision ? sweep_in<float> : sweep_in<double>)(block, request, false);
}

Answer<CountSums> answer(const RowBlock& block, const InspectCounts& request) {
  return (request.single_precision ? sweep_in<float> : sweep_in<double>)(block, request, true);
}

}  // namespace bayesmf::detail
