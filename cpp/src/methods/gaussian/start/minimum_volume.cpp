#include "methods/gaussian/start/minimum_volume.hpp"

#include <algorithm>
#include <cmath>

#include "support/linalg.hpp"
#include "support/minimize.hpp"
#include "support/nonnegative_solver.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

// Points that are uniform on a simplex have the density 1 / volume, which is a weight of 1. But
// each point is taken at its mode, and then a facet is unbiased at 1/4. Real mixtures crowd the
// facets, and need more.
constexpr double kVolumeWeight = 0.5;
// With little noise the objective is all but a wall, along which a descent crawls. So the noise is
// first taken to be at least these shares of the simplex's least height, one after the other.
constexpr double kLeastNoise[] = {3e-2, 5e-3, 1e-3};
constexpr double kHuberDelta = 3.0;  // in deviations
// Steps are in fractions, and gains in nats for each point.
constexpr Descent kDescent{200, 0.1, 1e-6};

// Each stage measures its steps from the vertices that it begins with: V = (I + step) origin. Rows
// of `step` that sum to zero keep V on the plane.
class Stage {
 public:
  Stage(const Mixtures& data, const Matrix& origin, Index moving, double variance, int threads)
      : data_(data),
        origin_(origin),
        order_(origin.rows()),
        moving_(moving),
        variance_(variance),
        threads_(threads_for(threads, 30.0 * data.points.size() * order_)),
        mixes_(data.points.rows(), order_, 1.0),
        stiffness_(1, order_) {
    const Matrix inverse = inverse_of(origin), plane = product(inverse, Matrix(order_, 1, 1.0));
    brightness_variance_ = std::max(square(data.spread), variance * dot(plane, plane));
    const Matrix fractions = product(data.points, inverse);
    for (Index c = 0; c < fractions.size(); ++c)
      stiffness_[c % order_] +=
          square(fractions[c]) * data.stiffness / (variance * fractions.rows());
  }

  Matrix vertices(const Matrix& step) const {
    Matrix result = product(step, origin_);
    add(result, origin_);
    return result;
  }

  double operator()(const Matrix& step, Matrix& gradient) {
    const Matrix v = vertices(step);
    Matrix slope(order_, order_);
    const double value = misfit(v, slope) + volume(v, slope) + negativity(v, slope);
    gradient = product_transposed(slope, origin_);
    for (Index k = 0; k < order_; ++k) {
      const double mean = sum(gradient.slice(k, k + 1)) / order_;
      for (Index l = 0; l < order_; ++l) gradient(k, l) = k < moving_ ? gradient(k, l) - mean : 0.0;
    }
    return value;
  }

  // Each term adds its slope by the vertices. Nothing is gained by a simplex thinner than the
  // noise.
  double volume(const Matrix& v, Matrix& slope) const {
    Matrix gram = product_transposed(v, v);
    add(gram, identity(order_), variance_);
    add(slope, solve_positive(gram, v), kVolumeWeight);
    const Matrix root = cholesky(gram);
    double total = 0.0;
    for (Index k = 0; k < order_; ++k) total += std::log(root(k, k) / std::sqrt(variance_));
    return kVolumeWeight * total;
  }

 private:
  double misfit(const Matrix& v, Matrix& slope) {
    const Matrix gram = pack_symmetric(product_transposed(v, v));
    const Matrix products = product_transposed(data_.points, v);
    std::vector<Matrix> slopes(threads_);
    std::vector<double> totals(threads_);
    run_team(threads_, [&](const Team& team) {
      slopes[team.rank] = Matrix(order_, order_);
      totals[team.rank] = misfit(v, gram, products, team.share(products.rows()), slopes[team.rank]);
    });
    double total = 0.0;
    for (int t = 0; t < threads_ && !slopes[t].empty(); ++t) {
      total += totals[t];
      add(slope, slopes[t], 1.0 / products.rows());
    }
    return total / products.rows();
  }

  double misfit(const Matrix& v, const Matrix& gram, const Matrix& products, Range points,
                Matrix& slope) {
    NonnegativeSolver solver(order_);
    std::vector<double> own(gram.size()), rhs(order_), residual(order_);
    double total = 0.0;
    for (Index i = points.begin; i < points.end; ++i) {
      const double noise = variance_ * data_.variances[i], pull = noise / brightness_variance_;
      for (Index p = 0; p < gram.size(); ++p) own[p] = gram[p] + pull;
      for (Index k = 0; k < order_; ++k) rhs[k] = products(i, k) + pull;
      double *u = mixes_.row(i), excess = -1.0, squares = 0.0;
      solver.solve(own.data(), rhs.data(), u);
      std::copy_n(data_.points.row(i), order_, residual.begin());
      for (Index k = 0; k < order_; ++k) {
        excess += u[k];
        for (Index l = 0; l < order_; ++l) residual[l] -= u[k] * v(k, l);
      }
      for (const double r : residual) squares += square(r);
      const double distance = std::sqrt((squares + pull * square(excess)) / noise);
      const double capped = data_.robust ? std::min(distance, kHuberDelta) : distance;
      total += capped * (distance - capped / 2);
      const double weight = (capped < distance ? capped / distance : 1.0) / noise;
      for (Index k = 0; k < order_; ++k) {
        for (Index l = 0; l < order_; ++l) slope(k, l) -= weight * u[k] * residual[l];
      }
    }
    return total;
  }

  double negativity(const Matrix& v, Matrix& slope) const {
    Matrix forces = product_transposed(data_.spectra, v);
    double total = 0.0;
    for (Index j = 0; j < forces.rows(); ++j) {
      for (Index k = 0; k < order_; ++k) {
        const double depth = std::min(forces(j, k), 0.0);
        forces(j, k) = stiffness_[k] * depth;
        total += forces(j, k) * depth / 2;
      }
    }
    add(slope, inner_products(forces, data_.spectra));
    return total;
  }

  const Mixtures& data_;
  const Matrix origin_;
  const Index order_, moving_;
  const double variance_;
  const int threads_;
  double brightness_variance_ = 0.0;
  Matrix mixes_;  // each point's latest u, whose zeros are the guess for its next
  Matrix stiffness_;
};

double least_height(const Matrix& vertices) {
  const Matrix inverse = inverse_of(vertices), squares = inner_products(inverse, inverse);
  double largest = 0.0;
  for (Index k = 0; k < squares.rows(); ++k) largest = std::max(largest, squares(k, k));
  return 1 / std::sqrt(largest);
}

}  // namespace

Vertices tightest_simplex(const Mixtures& data, const Matrix& start, Index moving, int threads,
                          const std::function<void()>& poll) {
  const Index order = start.rows();
  Vertices result{start, 0.0};
  for (const double share : kLeastNoise) {
    const double variance =
        std::max(data.noise_variance, square(share * least_height(result.vertices)));
    Stage stage(data, result.vertices, moving, variance, threads);
    const Objective objective = [&](const Matrix& step, Matrix& gradient) {
      if (poll) poll();
      return stage(step, gradient);
    };
    result.vertices = stage.vertices(minimize(objective, Matrix(order, order), kDescent));
    Matrix unused;
    result.cost = stage.volume(result.vertices, unused);
    if (variance == data.noise_variance) break;
  }
  return result;
}

}  // namespace bayesmf::detail
