#include "online/foreground.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/aligned_matrix.hpp"
#include "online/neighbours.hpp"
#include "result/stored.hpp"
#include "support/linalg.hpp"
#include "support/parallel.hpp"
#include "support/statistics.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

constexpr double kLargest = 1e12;  // of a residual, so that floats can hold its square

// The median size of the values that are not NaN, from about 500 of them.
double median_size(const float* values, Index count) {
  std::vector<double> sizes;
  for (Index j = 0; j < count; j += count / 1000 * 2 + 1) {
    if (values[j] == values[j]) sizes.push_back(std::abs(values[j]));
  }
  return median(sizes);
}

// Labels the pixels of one frame at a time. A frame's colours are whole planes.
class Mask {
 public:
  explicit Mask(const Likelihood& likelihood)
      : z(likelihood.columns.units.size()),
        neighbours_(likelihood.grid->height, likelihood.grid->width),
        pixels_(likelihood.grid->height * likelihood.grid->width),
        gains_(z.size()),
        evidence_(pixels_) {
    const Matrix& slack = likelihood.columns.tie_slack;
    const double variance = likelihood.bulk_variance();
    for (std::size_t j = 0; j < z.size(); ++j)
      gains_[j] = float(1 / std::sqrt(variance + (slack.empty() ? 0.0 : square(slack[j]))));
  }

  // A missing cell, which is NaN, is evidence for neither side.
  void label(const float* residuals) {
    const auto cells = static_cast<Index>(z.size());
    for (Index j = 0; j < cells; ++j) z[j] = residuals[j] * gains_[j];
    // A frame that fits badly all over, as when the camera shakes, gets wider limits. As in the
    // screen of any row, that has a cap.
    const double factor = std::clamp(2 * median_size(z.data(), cells), 1.0, 3.0);
    const float share = float(pixels_) / float(cells) / 8, weight = float(1 / square(factor));
    float* evidence = evidence_.data();
    std::fill_n(evidence, pixels_, 0.5f);
    for (const float* plane = z.data(); plane < z.data() + cells; plane += pixels_) {
      for (Index p = 0; p < pixels_; ++p)
        evidence[p] += share * (plane[p] == plane[p] ? weight * plane[p] * plane[p] : 3.99f);
    }
    neighbours_.label(evidence);
  }

  double probability(Index pixel) const { return neighbours_.probability(pixel, evidence_[pixel]); }
  const std::vector<std::uint8_t>& labels() const { return neighbours_.labels; }
  Index pixels() const { return pixels_; }

  std::vector<float> z;

 private:
  Neighbours neighbours_;
  const Index pixels_;
  std::vector<float> gains_, evidence_;  // the evidence is (4 + z^2) / 8
};

// What all frames share. The scores that are solved for are the free ones, less their prior mean.
struct Basis {
  explicit Basis(const State& state) : precision(1 / state.likelihood.bulk_variance()) {
    const ItemPrior prior = state.item_prior(Side::rows);
    origin = prior.mean.clone();
    std::vector<Index> places;
    for (Index k = 0; k < state.order(); ++k) {
      if (prior.is_fixed(k)) {
        origin[k] = 1.0;  // the score of the offsets
      } else {
        places.push_back(k);
      }
    }
    free = selection(state.order(), places);
    loadings = product(state.columns.mean, free);
    predicted = product_transposed(state.columns.mean, origin);
    prior_precision = product(prior.precision, free);
    gram = inner_products(loadings, loadings);
    planes = AlignedMatrix<float>(order(), loadings.rows());
    planes.clear();
    for (Index j = 0; j < loadings.rows(); ++j) {
      for (Index k = 0; k < order(); ++k) planes.row(k)[j] = float(loadings(j, k));
    }
  }
  Index order() const { return free.columns(); }

  const double precision;
  Matrix origin, free, loadings, predicted, prior_precision, gram;
  AlignedMatrix<float> planes;  // the loadings, transposed
};

class Separator {
 public:
  Separator(const State& state, const Basis& basis)
      : mask(state.likelihood),
        basis_(basis),
        gains_(state.likelihood.columns.gains),
        columns_(gains_.size()),
        cells_(2, columns_) {
    cells_.clear();
  }

  void run(const MatrixView& frames, Index row) {
    float* r = residuals();
    const double *gains = gains_.data(), *predicted = basis_.predicted.data();
    std::fill_n(r, columns_, NAN);
    const auto load = [=](Index j, double x) {
      r[j] = float(std::clamp(x * gains[j] - predicted[j], -kLargest, kLargest));
    };
    // A dense frame's missing cells stay NaN, so it needs no test of each.
    is_sparse(frames) ? for_each_observed(frames, row, load)
                      : void(for_each_stored(frames, row, load));
    missing_.resize(columns_);
    std::transform(r, r + columns_, missing_.begin(), [](float x) { return x != x; });
    scores = Matrix(1, basis_.order());
    choose_cells({});
    // Three steps under Huber's loss, of which the first only guards against huge cells.
    for (const double limit : {100.0, 2.0, 2.0}) {
      step(limit * std::max(1 / std::sqrt(basis_.precision),
                            kDeviationsInMedian * median_size(r, columns_)));
    }
    for (int round = 0; round < 2; ++round) {
      mask.label(r);
      choose_cells(mask.labels());
      step(kLargest);
    }
  }

  float* residuals() { return cells_.row(0); }

  Mask mask;
  Matrix scores, covariance;

 private:
  // The scores' covariance, given the cells that are neither missing nor foreground.
  void choose_cells(const std::vector<std::uint8_t>& foreground) {
    const Index order = basis_.order();
    unused_.clear();
    for_each_nonzero(missing_, [&](Index j) { unused_.push_back(j); });
    for_each_nonzero(foreground, [&](Index pixel) {
      for (Index j = pixel; j < columns_; j += mask.pixels()) {
        if (!missing_[j]) unused_.push_back(j);
      }
    });
    Matrix total = scaled(basis_.gram, basis_.precision);
    const Matrix lost = rows_of(basis_.loadings, unused_);
    if (!lost.empty()) add(total, inner_products(lost, lost), -basis_.precision);
    for (Index k = 0; k < order; ++k) total(k, k) += basis_.prior_precision[k];
    covariance = order > 0 ? solve_positive(total, identity(order)) : total;
  }

  // Least squares on those cells' residuals, each cut off at `limit`.
  void step(double limit) {
    using simd::load;
    constexpr Index kLanes = simd::kLanes<float>;
    const Index order = basis_.order(), size = cells_.stride();
    float *r = residuals(), *pull = cells_.row(1);
    const auto most = float(limit);
    for (Index j = 0; j < size; ++j) pull[j] = std::min(std::max(r[j], -most), most);
    for (const Index j : unused_) pull[j] = 0;
    // Block by block, which keeps the cells in the cache while all the planes pass over them.
    constexpr Index kBlock = 16 * kLanes;
    Matrix gradient(1, order);
    AlignedMatrix<float> totals(order, kLanes);
    totals.clear();
    for (Index first = 0; first < size; first += kBlock) {
      for (Index k = 0, end = std::min(first + kBlock, size); k < order; ++k) {
        const float* plane = basis_.planes.row(k);
        simd::Pack<float> total{};
        for (Index j = first; j < end; j += kLanes) total += load(plane + j) * load(pull + j);
        simd::store(totals.row(k), load(totals.row(k)) + total);
      }
    }
    for (Index k = 0; k < order; ++k)
      gradient[k] = basis_.precision * simd::sum<float>(load(totals.row(k))) -
                    basis_.prior_precision[k] * scores[k];
    const Matrix change = product(gradient, covariance);
    add(scores, change);
    const std::vector<float> lengths(change.data(), change.data() + order);
    for (Index j = 0; j < size; j += kLanes) {
      simd::Pack<float> rest = load(r + j);
      for (Index k = 0; k < order; ++k) rest -= lengths[k] * load(basis_.planes.row(k) + j);
      simd::store(r + j, rest);
    }
  }

  const Basis& basis_;
  const Matrix gains_;
  const Index columns_;
  AlignedMatrix<float> cells_;  // the residuals, and their pull on the scores
  std::vector<std::uint8_t> missing_;
  std::vector<Index> unused_;
};

constexpr double kWorkForCell = 500;  // multiply-adds

}  // namespace

BAYESMF_KERNEL(Separated, separate,
               (const State& state, const MatrixView& frames, bool with_cells, int threads),
               (state, frames, with_cells, threads)) {
  const Shape shape = shape_of(frames);
  const Index order = state.order(), kept = with_cells ? shape.rows : 0;
  const Basis basis(state);
  Separated found{
      {Matrix(shape.rows, order), Matrix(shape.rows, packed_size(order)), Covariance::full},
      Matrix::uninitialized(kept, shape.columns),
      std::vector<std::uint8_t>(kept * shape.columns)};
  const Matrix back = transposed(basis.free);
  run_team(threads_for(threads, kWorkForCell * shape.rows * shape.columns), [&](const Team& team) {
    Separator own(state, basis);
    for (auto [i, end] = team.share(shape.rows); i < end; ++i) {
      own.run(frames, i);
      const Matrix mean = product(own.scores, back),
                   covariance = pack_symmetric(congruence(back, own.covariance));
      for (Index k = 0; k < order; ++k) found.scores.mean(i, k) = basis.origin[k] + mean[k];
      std::copy_n(covariance.data(), covariance.size(), found.scores.covariance.row(i));
      if (!with_cells) continue;
      std::copy_n(own.residuals(), shape.columns, found.residuals.row(i));
      for (Index first = 0; first < shape.columns; first += own.mask.pixels())
        std::copy_n(own.mask.labels().data(), own.mask.pixels(),
                    &found.foreground[i * shape.columns + first]);
    }
  });
  return found;
}

BAYESMF_KERNEL(Matrix, judge_frames, (const Likelihood& likelihood, Matrix& residuals, int threads),
               (likelihood, residuals, threads)) {
  const Index columns = residuals.columns();
  Matrix probability = Matrix::uninitialized(residuals.rows(), columns);
  run_team(threads_for(threads, kWorkForCell * residuals.size()), [&](const Team& team) {
    Mask mask(likelihood);
    std::vector<float> frame(columns);
    for (auto [i, end] = team.share(residuals.rows()); i < end; ++i) {
      double *r = residuals.row(i), *to = probability.row(i);
      for (Index j = 0; j < columns; ++j) frame[j] = float(std::clamp(r[j], -kLargest, kLargest));
      mask.label(frame.data());
      for (Index first = 0; first < columns; first += mask.pixels()) {
        for (Index p = 0; p < mask.pixels(); ++p)
          to[first + p] = std::isnan(r[first + p]) ? kNaN : mask.probability(p);
      }
      std::copy(mask.z.begin(), mask.z.end(), r);
    }
  });
  return probability;
}

BAYESMF_KERNEL(Factor, background_scores,
               (const Posterior& model, const MatrixView& frames, int threads),
               (model, frames, threads)) {
  Posterior means = model;
  means.components = means_of(model.components);
  const Factor full = mapped(separate(held_state(means, threads), frames, false, threads).scores,
                             score_map(model), threads);
  return model.components.form == Covariance::full ? full : with_variances_only(full);
}

BAYESMF_KERNEL(Factor, with_variances_only, (const Factor& full), (full)) {
  Matrix variances(full.covariance.rows(), full.mean.columns());
  for (Index i = 0; i < variances.rows(); ++i) {
    for (Index k = 0; k < variances.columns(); ++k) variances(i, k) = full.variance(i, k);
  }
  return {full.mean, variances, Covariance::diagonal};
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
