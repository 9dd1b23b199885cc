#include "factors/solver.hpp"

#include <algorithm>

#include "support/parallel.hpp"

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace {

double* lanes_of(Lanes* packs) { return reinterpret_cast<double*>(packs); }
const double* lanes_of(const Lanes* packs) { return reinterpret_cast<const double*>(packs); }

// Lanes beyond `count` repeat the last item, so that they hold harmless numbers.
void gather(const double* from, Index stride, Index count, Index size, Lanes* packs) {
  for (Index lane = 0; lane < kItemsInPack; ++lane) {
    const double* item = from + std::min(lane, count - 1) * stride;
    double* to = lanes_of(packs) + lane;
    for (Index p = 0; p < size; ++p) to[p * kItemsInPack] = item[p];
  }
}

void scatter(const Lanes* packs, Index count, Index size, double* to, Index stride) {
  for (Index lane = 0; lane < count; ++lane) {
    const double* from = lanes_of(packs) + lane;
    for (Index p = 0; p < size; ++p) to[lane * stride + p] = from[p * kItemsInPack];
  }
}

void gather_prior(const Matrix& prior, Range items, Index offset, bool loaded, Packs& packs) {
  if (prior.rows() > 1) {
    gather(prior.row(items.begin + offset), prior.columns(), items.size(), prior.columns(),
           packs.data());
  } else if (!loaded) {
    gather(prior.data(), 0, 1, prior.columns(), packs.data());
  }
}

}  // namespace

Solver::Solver(const ItemPrior& prior, Index order)
    : prior_(prior),
      pack_(order),
      first_(order),
      means_(packed_size(order)),
      spread_(covariance_size(prior.form, order)) {
  if (prior.brightness) fractions_.emplace(prior, order);
}

void Solver::solve(const Systems& systems, Range items, Index prior_offset, Factor& factor) {
  for (Index first = items.begin; first < items.end; first += kItemsInPack) {
    const Range part{first, std::min(first + kItemsInPack, items.end)};
    const Index from = first - items.begin;
    load(systems, from, part, prior_offset, factor);
    if (fractions_) {
      fractions_->solve(pack_);
    } else {
      (prior_.nonnegative ? solve_truncated_gaussian : solve_gaussian)(prior_, pack_);
    }
    store(part, factor);
    if (systems.fits) store_fits(systems, from, part.size());
    if (systems.locations) {
      scatter(pack_.location.data(), part.size(), pack_.order,
              systems.locations + from * pack_.order, pack_.order);
    }
    accumulate(part.size());
  }
}

void Solver::load(const Systems& systems, Index from, Range items, Index prior_offset,
                  const Factor& factor) {
  const Index n = pack_.order, count = items.size();
  const bool same_gram = from > 0 && systems.gram_stride == 0;
  pack_.same_system = same_gram && !systems.item_weights && prior_.precision.rows() == 1;
  if (!same_gram) {
    gather(systems.gram + from * systems.gram_stride, systems.gram_stride, count, packed_size(n),
           pack_.gram.data());
  }
  gather(systems.rhs + from * systems.rhs_stride, systems.rhs_stride, count, n, pack_.rhs.data());
  gather_prior(prior_.mean, items, prior_offset, from > 0, pack_.prior_mean);
  gather_prior(prior_.precision, items, prior_offset, pack_.same_system, pack_.prior_precision);
  if (prior_.nonnegative || !prior_.fixed.empty())
    gather(factor.mean.row(items.begin), n, count, n, pack_.mean.data());
  Lanes weights = simd::splat(1.0);
  if (systems.item_weights) gather(systems.item_weights + from, 1, count, 1, &weights);
  pack_.rhs_weight = systems.weight * weights;
  pack_.gram_weight = pack_.rhs_weight * weights;
}

void Solver::store(Range items, Factor& factor) const {
  const Index n = pack_.order, size = covariance_size(prior_.form, n);
  scatter(pack_.mean.data(), items.size(), n, factor.mean.row(items.begin), n);
  // Of a covariance that all items share, only the first item's is written.
  const Index count = std::min(items.end, factor.covariance.rows()) - items.begin;
  if (count > 0)
    scatter(pack_.covariance.data(), count, size, factor.covariance.row(items.begin), size);
}

void Solver::store_fits(const Systems& systems, Index from, Index count) const {
  const Lanes *mean = pack_.mean.data(), *covariance = pack_.covariance.data();
  Lanes fits[item_fit::size] = {Lanes{}, dot(pack_.rhs.data(), mean, pack_.order),
                                (prior_.point() ? Lanes{} : pack_.entropy) - penalty()};
  for (Index i = 0; i < pack_.order; ++i) {
    const Lanes* row = pack_.gram.data() + packed(i, 0);
    fits[item_fit::quadratic] += mean[i] * (2.0 * dot(row, mean, i) + row[i] * mean[i]);
    if (prior_.form == Covariance::diagonal) fits[item_fit::quadratic] += row[i] * covariance[i];
    if (prior_.form == Covariance::full) {
      fits[item_fit::quadratic] +=
          2.0 * dot(row, covariance + packed(i, 0), i) + row[i] * covariance[packed(i, i)];
    }
  }
  scatter(fits, count, item_fit::size, systems.fits + item_fit::size * from, item_fit::size);
}

Lanes Solver::penalty() const {
  Lanes total{};
  for (Index i = 0; i < pack_.order; ++i) {
    if (prior_.is_fixed(i)) continue;
    const Lanes distance = pack_.mean[i] - pack_.prior_mean[i];
    const Index place = prior_.form == Covariance::full ? packed(i, i) : i;
    const Lanes variance = prior_.point() ? Lanes{} : pack_.covariance[place];
    total += 0.5 * pack_.prior_precision[i] * (distance * distance + variance);
  }
  return total;
}

void Solver::accumulate(Index count) {
  Lanes used{};
  std::fill_n(lanes_of(&used), count, 1.0);
  for (Index i = 0; i < pack_.order; ++i) {
    const Lanes mean = used * pack_.mean[i];
    first_[i] += mean;
    Lanes* row = means_.data() + packed(i, 0);
    for (Index j = 0; j <= i; ++j) row[j] += mean * pack_.mean[j];
  }
  for (std::size_t p = 0; p < spread_.size(); ++p) spread_[p] += used * pack_.covariance[p];
  penalty_ += used * penalty();
  if (!prior_.point()) entropy_ += used * pack_.entropy;
}

FactorSums Solver::sums() const {
  FactorSums sums(pack_.order);
  for (Index i = 0; i < pack_.order; ++i) {
    sums.first[i] = simd::sum<double>(first_[i]);
    if (prior_.form == Covariance::diagonal) sums.spread(i, i) = simd::sum<double>(spread_[i]);
    for (Index j = 0; j <= i; ++j) {
      sums.means(i, j) = sums.means(j, i) = simd::sum<double>(means_[packed(i, j)]);
      if (prior_.form != Covariance::full) continue;
      sums.spread(i, j) = sums.spread(j, i) = simd::sum<double>(spread_[packed(i, j)]);
    }
  }
  sums.entropy = simd::sum<double>(entropy_);
  sums.penalty = simd::sum<double>(penalty_);
  return sums;
}

BAYESMF_KERNEL(FactorSums, solve_all,
               (const ItemPrior& prior, const Systems& systems, Factor& factor, int threads),
               (prior, systems, factor, threads)) {
  const Index items = factor.mean.rows(), order = factor.mean.columns();
  const double depth = systems.gram_stride == 0 && !prior.nonnegative ? 16.0 : 64.0 + order;
  threads = threads_for(threads, depth * items * order * order);
  std::vector<FactorSums> parts(threads);
  run_team(threads, [&](const Team& team) {
    const Range range = team.share(items, kItemsInPack);
    Systems own = systems;
    own.gram += range.begin * own.gram_stride;
    own.rhs += range.begin * own.rhs_stride;
    if (own.item_weights) own.item_weights += range.begin;
    if (own.fits) own.fits += item_fit::size * range.begin;
    if (own.locations) own.locations += range.begin * order;
    Solver solver(prior, order);
    solver.solve(own, range, 0, factor);
    parts[team.rank] = solver.sums();
  });
  for (int i = 1; i < threads; ++i) add(parts[0], parts[i]);
  return parts[0];
}

BAYESMF_END_KERNELS
}  // namespace bayesmf::detail
