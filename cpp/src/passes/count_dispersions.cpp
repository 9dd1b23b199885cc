// The likelihood of each column's dispersion, on a grid.
#include <numeric>

#include "kernels/aligned_matrix.hpp"
#include "likelihoods/negative_binomial.hpp"
#include "passes/counts.hpp"
#include "passes/row_workers.hpp"
#include "support/linalg.hpp"
#include "support/random.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

using Doubles = simd::Pack<double>;

// log y, given also z = y - 1, which has more digits where y is near 1.
BAYESMF_INLINE Doubles log_near_one(Doubles y, Doubles z) {
  return z * z < 1e-8 ? z * (1.0 - z * (0.5 - z * (1 / 3.0))) : simd::log<double>(y);
}

class DispersionProfiler {
 public:
  DispersionProfiler(const RowBlock& block, const ProfileDispersions& request,
                     const Matrix& factors)
      : curves(request.columns.rows(), kDispersionGrid),
        X_(block.cells.values),
        request_(request),
        factors_(factors),
        totals_(product(factors, request.columns)),
        scores_(row_state(request.rows.stored).factor) {
    for (Index g = 0; g < kDispersionGrid; ++g)
      grid_[g] = grid_dispersion(g), size_[g] = 1 / grid_[g];
  }

  void work(const Index* rows, Index count) {
    // A leverage comes from the diagonal of the curvature alone, and can overshoot 1.
    constexpr double kMostLeverage = 0.9;
    const Index rank = request_.columns.columns();
    for (Index r = 0; r < count; ++r) {
      const double *u = scores_.mean.row(rows[r]), *of_u = scores_.covariance.row(rows[r]);
      const double depth = std::inner_product(u, u + rank, totals_.data(), 0.0);
      const double weight = std::min(request_.deepest / depth, 1.0);
      for_each_observed(X_, rows[r], [&](Index j, double x) {
        const double *v = request_.columns.row(j), *of_v = request_.variances.row(j);
        double mean = 0.0, variance = 0.0;
        for (Index k = 0; k < rank; ++k) {
          mean += u[k] * v[k];
          variance += of_u[k] * square(v[k]) + square(u[k]) * of_v[k];
        }
        const double m = factors_[j] * mean, d = request_.model.weight_dispersions[j];
        if (!(m > 1e-100)) return;
        const double leverage = factors_[j] * variance / (mean * (1 + d * m));
        // Below a count, it is the prior that holds the mean, so the fit has followed nothing.
        add_cell(x, m, std::min(leverage, kMostLeverage) * std::min(m, 1.0), weight, curves.row(j));
      });
    }
  }

  void flush() {}

  Matrix curves;

 private:
  // The fit has followed a cell by its leverage, so the plain likelihood would find too little
  // spread. The term with the leverage is the adjustment of Cox and Reid (1987). A count is never
  // less likely than as an outlier, so a few wild ones do not set the dispersion.
  void add_cell(double x, double m, double leverage, double weight, double* curve) const {
    // Factorials are by Gosper's formula, y! = sqrt(2 pi (y + 1/6)) (y / e)^y, good to 0.4% from 1.
    const double constant = x > 0 ? (kLogTwoPi + std::log(x + 1 / 6.0)) / 2 : 0.0;
    // A zero of a small mean is likely under every dispersion.
    const Doubles least = simd::splat(x > 0 || m > 1 ? outlier_log_probability(x, m) : -kInfinity);
    for (Index g = 0; g < kDispersionGrid; g += simd::kLanes<double>) {
      const Doubles d = simd::load(grid_ + g), size = simd::load(size_ + g), at_mean = 1.0 + d * m;
      const Doubles excess = log_near_one(at_mean, d * m);
      Doubles value = -size * excess;
      if (x > 0) {
        const Doubles at_count = 1.0 + d * x, inverse = 1.0 / at_count, ratio = at_count / at_mean;
        const Doubles sixth = d * (1 / 6.0);
        value = size * log_near_one(ratio, d * (x - m) * ratio * inverse) -
                x * log_near_one(x / m * at_mean * inverse + 1e-300, (x - m) / m * inverse) +
                0.5 * simd::log<double>((at_count + sixth) * inverse * inverse / (1.0 + sixth)) -
                constant;
      }
      value = simd::max(value + leverage / 2 * excess, least);
      simd::store(curve + g, simd::load(curve + g) + weight * value);
    }
  }

  const MatrixView& X_;
  const ProfileDispersions& request_;
  const Matrix& factors_;
  const Matrix totals_;  // of each component's loadings
  const Factor& scores_;
  double grid_[kDispersionGrid], size_[kDispersionGrid];
};

}  // namespace

BAYESMF_KERNEL(void, add, (DispersionCurves & total, const DispersionCurves& later),
               (total, later)) {
  add(total.curves, later.curves);
}

BAYESMF_KERNEL(DispersionCurves, answer, (const RowBlock& block, const ProfileDispersions& request),
               (block, request)) {
  DispersionCurves found{Matrix(request.columns.rows(), kDispersionGrid)};
  for (const RowGroup& group : groups_of(block)) {
    std::vector<Index> drawn;
    for (const Index i : group.rows) {
      if (Random(2, block.first_row + i).uniform() < request.share) drawn.push_back(i);
    }
    const Matrix factors = group.factors(request);
    for (const auto& worker :
         work_on_rows<DispersionProfiler>(block, drawn, 1e3 * factors.size(), request, factors))
      add(found.curves, worker->curves);
  }
  return found;
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
