#include "impute/conditional.hpp"

#include <algorithm>
#include <numeric>

#include "impute/truncation.hpp"
#include "kernels/simd.hpp"

namespace bayesmf::detail::imputer {
BAYESMF_BEGIN_KERNELS
namespace {

using Floats = simd::Pack<float>;
constexpr Index kLanes = simd::kLanes<float>;
constexpr float kImpossible = -1e30f;  // the log weight of a lane that holds no component

// Components are stored in blocks of neighbours, and a row visits only the blocks that have the
// nearest means. So its cost does not grow with the mixture's size. Visiting all blocks gains
// under 0.1% on the benchmarks' tables; visiting one loses 3% on a long table.
constexpr Index kBlock = 16, kVisitedBlocks = 2;

float* lanes_of(Floats& pack) { return reinterpret_cast<float*>(&pack); }
const float* lanes_of(const Floats& pack) { return reinterpret_cast<const float*>(&pack); }

// Two sums side by side, since one would wait on each addition.
template <class Term>
BAYESMF_INLINE Floats sum_over(Index begin, Index end, const Term& term) {
  Floats even{}, odd{};
  for (; begin + 2 <= end; begin += 2) even += term(begin), odd += term(begin + 1);
  return begin < end ? even + odd + term(begin) : even + odd;
}

// Turns a packed positive definite matrix into the inverse of its Cholesky factor. Returns the
// matrix's log determinant.
Floats invert_factor(Floats* a, Index order) {
  constexpr float kLeastPivot = 1e-6f;  // of its diagonal entry: what rounding leaves of a float
  Floats log_determinant{}, pivots = simd::splat(1.0f);
  for (Index i = 0; i < order; ++i) {
    Floats* row = a + packed_size(i);
    Floats pivot = row[i];
    for (Index j = 0; j < i; ++j) {
      const Floats* above = a + packed_size(j);
      Floats entry = row[j];
      for (Index k = 0; k < j; ++k) entry -= row[k] * above[k];
      row[j] = entry * above[j];
      pivot -= row[j] * row[j];
    }
    pivot = simd::max(pivot, row[i] * kLeastPivot);
    row[i] = 1.0f / simd::sqrt<float>(pivot);
    pivots *= pivot;
    if (i % 4 == 3 || i + 1 == order) {  // four pivots cannot overflow
      log_determinant += simd::log<float>(pivots);
      pivots = simd::splat(1.0f);
    }
  }
  for (Index i = 1; i < order; ++i) {
    Floats* row = a + packed_size(i);
    for (Index j = 0; j < i; ++j) {
      Floats entry{};
      for (Index k = j, at = packed(j, j); k < i; at += ++k) entry -= row[k] * a[at];
      row[j] = entry * row[i];
    }
  }
  return log_determinant;
}

// Turns the result of invert_factor into the matrix's inverse.
void finish_inverse(Floats* a, Index order) {
  for (Index i = 0; i < order; ++i) {
    for (Index j = 0; j <= i; ++j) {
      Floats entry{};
      for (Index k = i, at = packed_size(i); k < order; at += ++k) entry += a[at + i] * a[at + j];
      a[packed_size(i) + j] = entry;
    }
  }
}

// Halves the components, again and again, across the line between two that are far apart.
void sort_into_blocks(const Matrix& means, Index* first, Index* last) {
  if (last - first <= kBlock) return;
  const auto distance = [&](Index a, Index b) {
    return std::inner_product(means.row(a), means.row(a + 1), means.row(b), 0.0, std::plus(),
                              [](double x, double y) { return square(x - y); });
  };
  const auto furthest_from = [&](Index k) {
    return *std::max_element(first, last,
                             [&](Index a, Index b) { return distance(a, k) < distance(b, k); });
  };
  const Index one = furthest_from(*first), other = furthest_from(one);
  std::vector<double> places(means.rows());
  for (const Index* k = first; k < last; ++k) places[*k] = distance(*k, one) - distance(*k, other);
  std::stable_sort(first, last, [&](Index a, Index b) { return places[a] < places[b]; });
  Index* middle = first + round_up((last - first) / 2, kBlock);
  sort_into_blocks(means, first, middle);
  sort_into_blocks(means, middle, last);
}

struct Packs : PackedMixture, std::enable_shared_from_this<Packs> {
  double precision(Index component, Index i, Index j) const override {
    const Index first = component / kLanes * packed_size(order);
    return lanes_of(precisions[first + packed(i, j)])[component % kLanes];
  }
  std::unique_ptr<Conditional> workspace() const override;

  Index order, components, batches;
  float degrees_of_freedom;
  std::vector<Index> sorted;                  // the component in each lane
  simd::PackVector<float> means, precisions;  // batch after batch
  simd::PackVector<float> constants;          // log weight - log det(covariance) / 2
};

struct Work : Conditional {
  explicit Work(std::shared_ptr<const Packs> packs)
      : mixture(std::move(packs)),
        residuals(mixture->order),
        pulls(mixture->order),
        means(mixture->means.size()),
        matrices(mixture->precisions.size()),
        densities(mixture->batches),
        distances(mixture->batches) {}

  const std::vector<ComponentPosterior>& given(const double* row, const Bound* bounds,
                                               double least_responsibility) override;

  Floats* means_of(Index batch) { return &means[batch * mixture->order]; }
  Floats* matrix_of(Index batch) { return &matrices[batch * packed_size(mixture->order)]; }
  Floats scales_of(Index batch) const {
    const float freedom = mixture->degrees_of_freedom;
    return (freedom + distances[batch]) / (freedom + static_cast<float>(observed.size()));
  }

  void choose_batches() {
    visited.resize(mixture->batches);
    std::iota(visited.begin(), visited.end(), 0);
    if (mixture->components <= kVisitedBlocks * kBlock) return;
    blocks.assign(divide_up(mixture->components, kBlock), std::numeric_limits<float>::max());
    for (const Index b : visited) {
      const Floats* center = &mixture->means[b * mixture->order];
      const Floats squares = sum_over(0, observed.size(), [&](Index a) {
        const Floats gap = values[a] - center[observed[a]];
        return gap * gap;
      });
      float& nearest = blocks[b * kLanes / kBlock];
      for (Index lane = 0; lane < kLanes; ++lane)
        nearest = std::min(nearest, lanes_of(squares)[lane]);
    }
    nearest_blocks.resize(kVisitedBlocks);
    std::partial_sort_copy(blocks.begin(), blocks.end(), nearest_blocks.begin(),
                           nearest_blocks.end());
    const auto is_far = [&](Index b) {
      return blocks[b * kLanes / kBlock] > nearest_blocks.back();
    };
    visited.erase(std::remove_if(visited.begin(), visited.end(), is_far), visited.end());
  }

  // The log density of the observed cells. It leaves, for the missing cells, the inverse
  // Cholesky factor of P_mm and that times P_mo r.
  void weigh(Index batch, const std::vector<Index>& missing) {
    const Index order = mixture->order, n = observed.size(), m = missing.size();
    const Floats* precision = &mixture->precisions[batch * packed_size(order)];
    const Floats* center = &mixture->means[batch * order];
    const Index* seen = observed.data();
    Floats *r = residuals.data(), *factor = matrix_of(batch), *whitened = means_of(batch);
    for (Index a = 0; a < n; ++a) r[a] = values[a] - center[seen[a]];

    // Two rows at a time, which halves the loads and hides the latency of the sums.
    Floats half{};
    if (n % 2 == 1) half = 0.5f * precision[packed(seen[0], seen[0])] * r[0] * r[0];
    for (Index a = n % 2; a < n; a += 2) {
      const Floats* upper = precision + packed_size(seen[a]);
      const Floats* lower = precision + packed_size(seen[a + 1]);
      Floats first = 0.5f * upper[seen[a]] * r[a];
      Floats second = 0.5f * lower[seen[a + 1]] * r[a + 1] + lower[seen[a]] * r[a];
      for (Index b = 0; b < a; ++b) {
        first += upper[seen[b]] * r[b];
        second += lower[seen[b]] * r[b];
      }
      half += first * r[a] + second * r[a + 1];
    }

    for (Index a = 0; a < m; ++a) {
      const Index absent = missing[a], before = absent - a;
      const Floats* row = precision + packed_size(absent);
      pulls[a] = sum_over(0, before, [&](Index b) { return row[seen[b]] * r[b]; }) +
                 sum_over(before, n, [&](Index b) { return precision[starts[b] + absent] * r[b]; });
      for (Index b = 0; b <= a; ++b) factor[packed_size(a) + b] = row[missing[b]];
    }
    const Floats log_determinant = invert_factor(factor, m);
    Floats distance = 2.0f * half;
    for (Index a = 0; a < m; ++a) {
      Floats entry{};
      for (Index b = 0; b <= a; ++b) entry += factor[packed_size(a) + b] * pulls[b];
      whitened[a] = entry;
      distance -= entry * entry;
    }
    const float freedom = mixture->degrees_of_freedom;
    distances[batch] = simd::max(distance, Floats{});
    densities[batch] = mixture->constants[batch] - 0.5f * log_determinant -
                       0.5f * (freedom + n) * simd::log<float>(1.0f + distances[batch] / freedom);
  }

  // After `weigh`: the missing cells' means and covariance.
  void solve(Index batch, const std::vector<Index>& missing) {
    const Index m = missing.size();
    Floats *factor = matrix_of(batch), *mean = means_of(batch);
    for (Index a = 0; a < m; ++a) {
      Floats entry = mixture->means[batch * mixture->order + missing[a]];
      for (Index b = a; b < m; ++b) entry -= factor[packed_size(b) + a] * mean[b];
      mean[a] = entry;
    }
    finish_inverse(factor, m);
  }

  // After `solve`: takes in a bound on one missing cell, and keeps the first two moments of them
  // all (assumed density filtering).
  void censor(Index batch, Index m, Index absent, const Bound& bound) {
    Floats *covariance = matrix_of(batch), *mean = means_of(batch);
    const Floats scales = scales_of(batch);
    Floats shift{}, shrinkage{};
    for (Index lane = 0; lane < std::min(kLanes, mixture->components - batch * kLanes); ++lane) {
      const double scale = lanes_of(scales)[lane];
      const Truncation cut =
          truncation(lanes_of(mean[absent])[lane],
                     scale * lanes_of(covariance[packed(absent, absent)])[lane], bound);
      lanes_of(densities[batch])[lane] += cut.log_probability;
      lanes_of(shift)[lane] = scale * cut.shift;
      lanes_of(shrinkage)[lane] = scale * cut.shrinkage;
    }
    for (Index a = 0; a < m; ++a) pulls[a] = covariance[packed(a, absent)];
    for (Index a = 0; a < m; ++a) {
      mean[a] += shift * pulls[a];
      for (Index b = 0; b <= a; ++b) covariance[packed(a, b)] -= shrinkage * pulls[a] * pulls[b];
    }
  }

  // Turns the log densities into responsibilities.
  void normalize() {
    Floats tops = densities[visited[0]];
    for (const Index b : visited) tops = simd::max(tops, densities[b]);
    const float top = *std::max_element(lanes_of(tops), lanes_of(tops) + kLanes);
    Floats total{};
    for (const Index b : visited)
      total += densities[b] = simd::exp_nonpositive<float>(densities[b] - top);
    const auto inverse = static_cast<float>(1 / simd::sum<float>(total));
    for (const Index b : visited) densities[b] *= inverse;
  }

  std::shared_ptr<const Packs> mixture;
  std::vector<Index> observed,
      starts;                  // the columns, and where their rows of a packed matrix begin
  std::vector<Index> visited;  // batches
  std::vector<float> values, blocks, nearest_blocks;  // the last two are squared distances
  simd::PackVector<float> residuals, pulls, means, matrices, densities, distances;
  std::vector<ComponentPosterior> posteriors;
};

const std::vector<ComponentPosterior>& Work::given(const double* row, const Bound* bounds,
                                                   double least_responsibility) {
  for (auto* list : {&missing_, &observed, &starts}) list->clear();
  values.clear();
  bool censored = false;
  for (Index j = 0; j < mixture->order; ++j) {
    if (is_missing(row[j])) {
      missing_.push_back(j);
      censored = censored || (bounds && bounds[j].side != 0);
    } else {
      observed.push_back(j);
      starts.push_back(packed_size(j));
      values.push_back(static_cast<float>(row[j]));
    }
  }
  const Index m = missing_.size();
  choose_batches();
  for (const Index b : visited) {
    weigh(b, missing_);
    if (!censored) continue;
    solve(b, missing_);
    for (Index a = 0; a < m; ++a) {
      if (bounds[missing_[a]].side != 0) censor(b, m, a, bounds[missing_[a]]);
    }
  }
  normalize();

  posteriors.clear();
  for (const Index b : visited) {
    const std::size_t before = posteriors.size();
    const Floats scales = scales_of(b);
    for (Index lane = 0; lane < std::min(kLanes, mixture->components - b * kLanes); ++lane) {
      const float responsibility = lanes_of(densities[b])[lane];
      if (responsibility < least_responsibility) continue;
      posteriors.push_back({mixture->sorted[b * kLanes + lane], responsibility,
                            lanes_of(scales)[lane], lanes_of(*means_of(b)) + lane,
                            lanes_of(*matrix_of(b)) + lane, kLanes});
    }
    if (!censored && posteriors.size() > before) solve(b, missing_);
  }
  return posteriors;
}

std::unique_ptr<Conditional> Packs::workspace() const {
  return std::make_unique<Work>(shared_from_this());
}

}  // namespace

BAYESMF_KERNEL(PreparedMixture, prepare, (const LocalMixture& mixture), (mixture)) {
  const auto p = std::make_shared<Packs>();
  const Index order = p->order = mixture.means.columns(), size = packed_size(order);
  p->components = mixture.means.rows();
  p->batches = divide_up(p->components, kLanes);
  p->degrees_of_freedom = static_cast<float>(mixture.degrees_of_freedom);
  p->means.resize(p->batches * order);
  p->precisions.resize(p->batches * size);
  p->constants.resize(p->batches);
  p->sorted = indices({0, p->components});
  sort_into_blocks(mixture.means, p->sorted.data(), p->sorted.data() + p->components);
  for (Index b = 0; b < p->batches; ++b) {
    Floats *means = &p->means[b * order], *matrix = &p->precisions[b * size];
    for (Index lane = 0; lane < kLanes; ++lane) {
      const Index wanted = b * kLanes + lane, k = p->sorted[std::min(wanted, p->components - 1)];
      for (Index j = 0; j < order; ++j) lanes_of(means[j])[lane] = mixture.means(k, j);
      for (Index e = 0; e < size; ++e) lanes_of(matrix[e])[lane] = mixture.covariances(k, e);
      lanes_of(p->constants[b])[lane] =
          wanted < p->components ? std::log(mixture.weights[k]) : kImpossible;
    }
    p->constants[b] -= 0.5f * invert_factor(matrix, order);
    finish_inverse(matrix, order);
  }
  return p;
}

BAYESMF_KERNEL(void, add_products,
               (const float* residuals, float weight, Index order, Index stride, float* products),
               (residuals, weight, order, stride, products)) {
  for (Index j = 0; j < order; j += kLanes) {
    const Floats weighted = weight * simd::load(residuals + j);
    float* at = products + j * stride + j;
    for (Index i = j; i < order; ++i, at += stride)
      simd::store(at, simd::load(at) + residuals[i] * weighted);
    simd::store(at, simd::load(at) + weighted);
  }
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail::imputer
