// The distribution of a row's missing values under each component of a mixture, given the rest.
//
// All components meet the same pattern of missing cells, so each takes one lane of a vector
// register. With precision P and residuals r of the observed cells o, the missing cells m have
// covariance inverse(P_mm) and mean mu_m - inverse(P_mm) P_mo r. So only a matrix of their number
// is factorized. Floats are enough, because cells are standardized and variances have a floor.
#pragma once

#include <memory>

#include "impute/cells.hpp"

namespace bayesmf::detail::imputer {

// One component's account of a row. It holds until the next row is conditioned.
struct ComponentPosterior {
  Index component;
  double responsibility;
  double scale;  // the t distribution's factor on `covariance`
  const float *means, *covariances;
  Index stride;

  // `a` and `b` count missing cells.
  double mean(Index a) const { return means[a * stride]; }
  double covariance(Index a, Index b) const { return covariances[packed(a, b) * stride]; }
};

// One thread's workspace for a mixture.
class Conditional {
 public:
  virtual ~Conditional() = default;

  // The components with at least this responsibility. `bounds` is null, or has one for each cell.
  virtual const std::vector<ComponentPosterior>& given(const double* row, const Bound* bounds,
                                                       double least_responsibility = 0.0) = 0;
  const std::vector<Index>& missing() const { return missing_; }

 protected:
  std::vector<Index> missing_;
};

// A mixture in the form that conditioning needs, which depends on the width of a pack. Threads may
// share one.
class PackedMixture {
 public:
  virtual ~PackedMixture() = default;
  virtual double precision(Index component, Index i, Index j) const = 0;
  virtual std::unique_ptr<Conditional> workspace() const = 0;  // which keeps the mixture alive
};
using PreparedMixture = std::shared_ptr<const PackedMixture>;
PreparedMixture prepare(const LocalMixture& mixture);

// The work of Scatter::add.
void add_products(const float* residuals, float weight, Index order, Index stride, float* products);

// Weighted sums of one component's residuals and of their products.
class Scatter {
 public:
  explicit Scatter(Index order)
      : order_(order), stride_(padded(order)), products_((order + 1) * stride_) {}
  // Reads padded(order) of them.
  void add(const float* residuals, float weight) {
    add_products(residuals, weight, order_, stride_, products_.data());
  }
  float& product(Index i, Index j) { return products_[i * stride_ + j]; }  // j <= i
  float sum(Index i) const { return products_[order_ * stride_ + i]; }
  static Index padded(Index order) { return round_up(order, 16); }

 private:
  Index order_, stride_;
  std::vector<float> products_;  // and a last row of sums
};

}  // namespace bayesmf::detail::imputer
