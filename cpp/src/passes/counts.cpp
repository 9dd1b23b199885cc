#include "passes/counts.hpp"

#include <memory>

#include "factors/gamma_posterior.hpp"
#include "likelihoods/negative_binomial.hpp"
#include "passes/count_row.hpp"
#include "passes/count_screen.hpp"
#include "passes/row_workers.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

// One thread's part of a sweep or an inspection.
template <class T, Index Packs>
class Sweeper {
 public:
  Sweeper(const RowBlock& block, const SweepCounts& request, const InspectCounts* inspects,
          const CountColumns<T>& columns, const RowState& from, RowState* to)
      : X_(block.cells.values),
        first_row_(block.first_row),
        request_(request),
        inspects_(inspects),
        columns_(columns),
        from_(from),
        to_(*to),
        rank_(columns.rank),
        row_(columns),
        shared_(columns.size, columns.geometric.stride()),
        exposed_(columns.size, columns.geometric.stride()),
        terms_(5, kRunOfRows * rank_),
        complete_(1, rank_) {
    shared_.clear();
    exposed_.clear();
    sums.before = Matrix(gamma_sum::size, rank_);
    sums.after = Matrix(3, rank_);
    sums.column_counts = Matrix(columns.size, rank_);
    if (inspects_) sums.gram = Matrix(rank_, rank_), sums.score_totals = Matrix(3, rank_);
    if (!inspects_) sums.column_exposure = Matrix(columns.size, rank_);
  }

  void work(const Index* rows, Index count) {
    const Factor& old = from_.factor;
    const bool points = old.form == Covariance::none;
    for (Index r = 0; r < count; ++r) {
      std::copy_n(old.mean.row(rows[r]), rank_, terms_.row(3) + r * rank_);
      if (!points) std::copy_n(old.covariance.row(rows[r]), rank_, terms_.row(4) + r * rank_);
    }
    gamma_terms(terms_.row(3), points ? nullptr : terms_.row(4), count * rank_, terms_.row(0),
                terms_.row(1), terms_.row(2));
    for (Index r = 0; r < count; ++r) {
      const Index i = rows[r], at = r * rank_;
      const double* mean = old.mean.row(i);
      const Matrix wild = left_out_in(from_.left_out, first_row_ + i);
      row_.load(X_, i, wild);
      if (points && request_.variational && !inspects_) drop_weak(mean, terms_.row(0) + at);
      sums.loss +=
          row_.evaluate(terms_.row(0) + at, mean, inspects_ ? inspects_->most_loss : kInfinity);
      const double inverse = 1 / row_.depth, log_depth = std::log(row_.depth);
      for (Index k = 0; k < rank_; ++k) {
        sums.before(gamma_sum::ratio, k) += mean[k] * inverse;
        sums.before(gamma_sum::log_ratio, k) += terms_(1, at + k) - log_depth;
        sums.before(gamma_sum::entropy, k) += terms_(2, at + k);
      }
      inspects_ ? inspect(i, wild) : update(i);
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
        exposure[k] += columns_.factors[j] * (exposed[k] + weight * complete[k]);
      }
    }
    shared_.clear();
    exposed_.clear();
    complete_ = Matrix(1, rank_);
  }

  CountSums sums;

 private:
  // Point estimates use a rare component to fit the noise of its markers in every other row, and
  // under a dispersion those rows outweigh its own. Variational updates stay in that optimum,
  // though a prior of shape a charges about log(1 / a) nats for each score. So the first of them
  // begins without the scores that gain less than that, and are faint for their component.
  void drop_weak(const double* mean, double* geometric) {
    constexpr double kDropped = 1e-6;
    const CountModel& model = request_.model;
    row_.evaluate(geometric, mean);
    const T* information = row_.information(nullptr);
    for (Index k = 0; k < rank_; ++k) {
      // With a shape of (10 s)^2 for a share s of the rows, faint is a tenth of their scores.
      const double shape = model.prior_shape[k],
                   faint = model.prior_mean[k] * row_.depth / std::sqrt(shape);
      if (information[k] / 2 < -std::log(shape) && mean[k] < faint) geometric[k] *= kDropped;
    }
  }

  void update(Index i) {
    double *plain = to_.plain_means.row(i), *mean = to_.factor.mean.row(i);
    const double* shape = request_.model.prior_shape.data();
    const double* last = request_.momentum > 0 ? from_.plain_means.row(i) : plain;
    double* variance = request_.variational ? to_.factor.covariance.row(i) : nullptr;
    const double inverse_depth = 1 / row_.depth;
    for (Index k = 0; k < rank_; ++k) {
      const double prior_rate = shape[k] * inverse_depth / request_.model.prior_mean[k];
      const double scale = 1 / (prior_rate + row_.exposure[k]);
      plain[k] = (shape[k] + row_.counts[k]) * scale;
      mean[k] = with_momentum(plain[k], last[k], request_.momentum);
      if (variance) variance[k] = mean[k] * scale;
      sums.after(0, k) += mean[k] * inverse_depth;
      sums.after(1, k) += square(mean[k] * inverse_depth);
      sums.after(2, k) += square(square(mean[k] * inverse_depth));
      if (row_.complete) complete_[k] += plain[k];
    }
    row_.add_to_columns(plain, shared_, exposed_);
  }

  void inspect(Index i, const Matrix& wild) {
    for (Index c = 0; c < wild.rows(); ++c) {
      const double d = request_.model.dispersions[static_cast<Index>(wild(c, cell::column))];
      const double loss =
          NegativeBinomial{wild(c, left_out::fit), d}.half_deviance(wild(c, cell::value));
      sums.loss += std::min(
          {loss, kFarLoss * (1 + std::log(std::max(loss / kFarLoss, 1.0))), inspects_->most_loss});
    }
    const double* mean = from_.factor.mean.row(i);
    sums.parameters += row_.calibrate(mean, to_.factor.covariance.row(i), &shared_);
    const double typical = row_.depth / columns_.size;
    const double weight = 1 / (row_.depth * (1 + request_.model.dispersion * typical));
    for (Index k = 0; k < rank_; ++k) {
      sums.score_totals(0, k) += mean[k];
      sums.score_totals(1, k) += square(mean[k]);
      sums.score_totals(2, k) += square(square(mean[k]));
      double* gram = sums.gram.row(k);
      for (Index l = 0; l < rank_; ++l) gram[l] += weight * mean[k] * mean[l];
    }
  }

  const MatrixView& X_;
  const Index first_row_;
  const SweepCounts& request_;
  const InspectCounts* inspects_;  // the request, if it is an inspection
  const CountColumns<T>& columns_;
  const RowState& from_;
  RowState& to_;
  const Index rank_;
  CountRow<T, Packs> row_;
  AlignedMatrix<T> shared_, exposed_;
  Matrix terms_;     // of a run of rows: the results of gamma_terms, and then its arguments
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

// Adds a group's sums over the components to those of its levels.
void add_to_levels(const SweepCounts& request, const RowGroup& group, CountSums& sums) {
  sums.level_counts = Matrix(request.effects.rows(), request.effects.columns());
  sums.level_means = sums.level_counts.clone();
  for (const Index level : group.levels) {
    for (Index j = 0; j < request.columns.rows(); ++j) {
      for (Index k = 0; k < request.columns.columns(); ++k) {
        sums.level_counts(level, j) += sums.column_counts(j, k);
        sums.level_means(level, j) += sums.column_exposure(j, k) * request.columns(j, k);
      }
    }
  }
}

template <class T, Index Packs>
CountSums sweep_group(const RowBlock& block, const SweepCounts& request,
                      const InspectCounts* inspects, const RowGroup& group, const RowState& from,
                      RowState* to) {
  const CountColumns<T> columns(request, group, block.threads);
  const double cells = stored_in_row(block.cells.values) + columns.cellwise.size();
  const auto workers =
      work_on_rows<Sweeper<T, Packs>>(block, group.rows, 4 * (cells + 32) * (columns.rank + 8),
                                      request, inspects, columns, from, to);
  CountSums& sums = workers[0]->sums;
  for (std::size_t i = 1; i < workers.size(); ++i) add(sums, workers[i]->sums);
  if (!inspects) add_to_levels(request, group, sums);
  return sums;
}

template <class T>
auto sweep_for(Index rank) {
  const Index packs = divide_up(rank, simd::kLanes<T>);
  return packs == 1 ? sweep_group<T, 1> : packs == 2 ? sweep_group<T, 2> : sweep_group<T, 0>;
}

Answer<CountSums> sweep(const RowBlock& block, const SweepCounts& request,
                        const InspectCounts* inspects) {
  const RowState from = incoming(block, request, inspects);
  const Index rows = from.factor.mean.rows(), rank = request.columns.columns();
  const auto to = std::make_shared<RowState>();
  to->left_out = from.left_out;
  to->factor.mean = inspects ? from.factor.mean : Matrix::uninitialized(rows, rank);
  to->plain_means = inspects ? from.factor.mean : Matrix::uninitialized(rows, rank);
  if (inspects || request.variational) {
    to->factor.covariance = Matrix::uninitialized(rows, rank);
    to->factor.form = Covariance::diagonal;
  }
  const auto kernel = request.single_precision ? sweep_for<float>(rank) : sweep_for<double>(rank);
  CountSums sums;
  for (const RowGroup& group : groups_of(block))
    add(sums, kernel(block, request, inspects, group, from, to.get()));
  if (inspects && inspects->append_covariates)
    to->factor = with_coordinates(to->factor, block.cells.covariates);
  return {sums, to};
}

}  // namespace

BAYESMF_KERNEL(void, add, (CountSums & total, const CountSums& later), (total, later)) {
  for (const auto part : {&CountSums::before, &CountSums::after, &CountSums::column_counts,
                          &CountSums::column_exposure, &CountSums::level_counts,
                          &CountSums::level_means, &CountSums::score_totals, &CountSums::gram})
    add(total.*part, later.*part);
  total.loss += later.loss;
  total.parameters += later.parameters;
}

BAYESMF_KERNEL(Answer<CountSums>, answer, (const RowBlock& block, const SweepCounts& request),
               (block, request)) {
  return sweep(block, request, nullptr);
}

BAYESMF_KERNEL(Answer<CountSums>, answer, (const RowBlock& block, const InspectCounts& request),
               (block, request)) {
  return sweep(block, request, &request);
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
