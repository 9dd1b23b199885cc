// The vectorised kernels agree with plain scalar code.
#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "bayesmf/special.hpp"
#include "check.hpp"
#include "factors/standard_tail.hpp"
#include "kernels/simd.hpp"
#include "kernels/tile_product.hpp"

using namespace bayesmf;
using namespace bayesmf::detail;
using namespace bayesmf::detail::BAYESMF_SET;

namespace {

// Small integers make every sum exact, so the whole of C, padding included, must be equal.
template <class T>
void product_is_exact(Index m, Index n, Index depth, bool transposed, bool accumulate) {
  std::minstd_rand engine;
  const auto integers = [&](Index count) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(engine() % 17) - 8;
    return values;
  };
  const Index a_row = transposed ? 1 : depth, a_depth = transposed ? m : 1;
  const Index b_stride = n + 1, c_stride = n + 3;
  const std::vector<T> a = integers(m * depth), b = integers(std::max<Index>(depth, 1) * b_stride);
  std::vector<T> c = integers(m * c_stride), expected = c;
  for (Index i = 0; i < m; ++i) {
    for (Index j = 0; j < n; ++j) {
      T& sum = expected[i * c_stride + j];
      if (!accumulate) sum = 0;
      for (Index k = 0; k < depth; ++k) sum += a[i * a_row + k * a_depth] * b[k * b_stride + j];
    }
  }
  multiply<T>(
      {m, n, depth, a.data(), a_row, a_depth, b.data(), b_stride, c.data(), c_stride, accumulate});
  CHECK(c == expected);
}

// The sizes leave every kind of remainder of rows, strips and blocks of depth.
TEST_CASE_TEMPLATE("products are exact", T, double, float) {
  for (const Index m : {1, 2, 7, 8, 19}) {
    for (const Index packs : {1, 2, 3, 4, 5, 9}) {
      for (const Index depth : {0, 1, 13, 333}) {
        for (const bool transposed : {false, true}) {
          product_is_exact<T>(m, packs * simd::kLanes<T>, depth, transposed, false);
          product_is_exact<T>(m, packs * simd::kLanes<T>, depth, transposed, true);
        }
      }
    }
  }
}

// The largest error(x, packed(x)) over point(u) for u in [0, 1], each lane at a different point.
template <class T, class Point, class Packed, class Error>
double worst(Point point, Packed packed, Error error) {
  constexpr Index kPoints = 8000, kLanes = simd::kLanes<T>;
  double largest = 0.0;
  for (Index first = 0; first < kPoints; first += kLanes) {
    T x[kLanes], y[kLanes];
    for (Index l = 0; l < kLanes; ++l) x[l] = static_cast<T>(point((first + l) / (kPoints - 1.0)));
    simd::store(y, packed(simd::load(x)));
    for (Index l = 0; l < kLanes; ++l) {
      if (!std::isfinite(y[l])) return INFINITY;
      largest = std::max(largest, std::abs(error(x[l], y[l])));
    }
  }
  return largest;
}

TEST_CASE_TEMPLATE("exp and log are accurate", T, double, float) {
  const double tolerance = std::is_same_v<T, double> ? 1e-14 : 4e-7;
  const auto exp = [](simd::Pack<T> x) { return simd::exp_nonpositive<T>(x); };
  const auto log = [](simd::Pack<T> x) { return simd::log<T>(x); };
  const auto exp_error = [](double x, double y) { return y - std::exp(x); };
  const auto exp_ratio = [](double x, double y) { return y / std::exp(x) - 1; };
  const auto log_error = [](double x, double y) { return y / std::log(x) - 1; };
  const auto itself = [](double, double y) { return y; };
  const double reach = -std::log(std::numeric_limits<T>::min()) - 1;

  CHECK_LT(worst<T>([](double u) { return -20 * u; }, exp, exp_error), tolerance);
  CHECK_LT(worst<T>([=](double u) { return -reach * u; }, exp, exp_ratio), 30 * tolerance);
  CHECK(worst<T>([](double u) { return -1e3 * std::pow(1e30, u); }, exp, itself) == 0);
  CHECK_LT(worst<T>([](double u) { return 0.5 + u; }, log, log_error), tolerance);
  CHECK_LT(worst<T>([=](double u) { return std::exp(reach * (2 * u - 1)); }, log, log_error),
           tolerance);
}

TEST_CASE("standard tail has the exact moments") {
  const StandardTail& tail = StandardTail::instance();
  const auto mean_error = [](double t, double mean) {
    return mean / truncated_normal_moments(t, 1.0).mean - 1;
  };
  const auto variance_error = [](double t, double variance) {
    return variance / truncated_normal_moments(t, 1.0).variance - 1;
  };
  // With Z = Phi(t), the entropy is log(sqrt(2 pi e) Z) - t phi(t) / (2 Z).
  const auto entropy_error = [](double t, double entropy) {
    const double root = std::sqrt(2 * std::acos(-1.0)), Z = std::erfc(-t / std::sqrt(2.0)) / 2;
    return entropy - (0.5 + std::log(root * Z) - t * std::exp(-t * t / 2) / (2 * root * Z));
  };
  const auto wide = [](double u) { return std::sinh(40 * u - 20); };  // out to 2e8 on both sides
  const auto near = [](double u) { return 30 * u - 15; };
  const auto quick_mean = [&](Lanes t) { return tail.mean(t); };
  const auto mean = [&](Lanes t) { return tail.summary(t).mean; };
  const auto variance = [&](Lanes t) { return tail.summary(t).variance; };
  const auto entropy = [&](Lanes t) { return tail.summary(t).entropy; };
  CHECK_LT(worst<double>(wide, quick_mean, mean_error), 1e-10);
  CHECK_LT(worst<double>(wide, mean, mean_error), 1e-10);
  CHECK_LT(worst<double>(wide, variance, variance_error), 1e-10);
  CHECK_LT(worst<double>(near, entropy, entropy_error), 1e-10);
}

}  // namespace
