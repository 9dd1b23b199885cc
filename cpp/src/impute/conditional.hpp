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

// A mixture in the form that conditioning needs. Threads may share one.
class PreparedMixture {
 public:
  explicit PreparedMixture(const LocalMixture& mixture);
  double precision(Index component, Index i, Index j) const;

 private:
  friend class Conditional;
  struct Packs;
  std::shared_ptr<const Packs> packs_;
};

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
  explicit Conditional(const PreparedMixture& mixture);
  ~Conditional();

  // The components with at least this responsibility. `bounds` is null, or has one for each cell.
  const std::vector<ComponentPosterior>& given(const double* row, const Bound* bounds,
                                               double least_responsibility = 0.0);
  const std::vector<Index>& missing() const { return missing_; }

 private:
  struct Work;
  std::unique_ptr<Work> work_;
  std::vector<Index> missing_;
  std::vector<ComponentPosterior> posteriors_;
};

// Weighted sums of one component's residuals and of their products.
class Scatter {
 public:
  explicit Scatter(Index order);
  void add(const float* residuals, float weight);  // reads padded(order) of them
  float& product(Index i, Index j) { return products_[i * stride_ + j]; }  // j <= i
  float sum(Index i) const { return products_[order_ * stride_ + i]; }
  static Index padded(Index order) { return round_up(order, 16); }

 private:
  Index order_, stride_;
  std::vector<float> products_;  // and a last row of sums
};

}  // namespace bayesmf::detail::imputer
