// TG-INMF. Each batch gets the local step, and its statistics update the components. A refit on the
// kept rows finds the factors at first, and again when many rows fit badly.
#include "bayesmf/stream.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "methods/gaussian/fit.hpp"
#include "model/checks.hpp"
#include "priors/ard.hpp"
#include "result/summary.hpp"
#include "stream/memory.hpp"
#include "stream/scoring.hpp"
#include "support/linalg.hpp"
#include "support/nonnegative_solver.hpp"
#include "support/parallel.hpp"

namespace bayesmf::detail {
namespace {

constexpr Index kRowsAtOnce = 1000;
// After the warm-up a batch waits for the refit, and later batches refine its components anyway.
constexpr Index kMostRefitIterations = 100;
constexpr Index kFewestSuspects = 8, kFewestKept = 20;

Index first_observed_row(const MatrixView& X) {
  for (Index i = 0; i < shape_of(X).rows; ++i) {
    bool observed = false;
    for_each_observed(X, i, [&](Index, double) { observed = true; });
    if (observed) return i;
  }
  return 0;
}

class Stream {
 public:
  Stream(StreamMemory memory, const StreamOptions& options, const Shape& shape,
         const Callbacks& callbacks)
      : m_(std::move(memory)),
        options_(options),
        shape_(shape),
        threads_(available_threads(options.threads)),
        poll_(callbacks.poll),
        capacity_(std::max({options.warm_up, options.n_components.value_or(0), kFewestKept})) {}

  void absorb(const MatrixView& batch) {
    if (m_.rows_seen > 0 && m_.sample.size() == 0) {  // it was saved without its kept rows
      m_.stand_ins = stand_ins_for(m_, capacity_);
      m_.stand_in_variance = noise_variance();
    }
    forget();
    // A stream is young, and holds every row, until its sample is full. So it is young again after
    // a save without its rows. Of a large batch it takes them from all over.
    const Index young = std::clamp<Index>(capacity_ - m_.sample.size(), 0, shape_.rows);
    Random random(options_.seed, m_.rows_seen);
    std::vector<Index> early = stratified(shape_.rows, young, random);
    if (m_.rows_seen == 0) include(early, first_observed_row(batch));
    if (young > 0) absorb_rows(select_rows(batch, early).view, true);
    for (Index first = 0; first < shape_.rows && young < shape_.rows; first += kRowsAtOnce) {
      const Range range{first, std::min(shape_.rows, first + kRowsAtOnce)};
      std::vector<Index> rest;
      for (Index i = range.begin; i < range.end; ++i) {
        if (!std::binary_search(early.begin(), early.end(), i)) rest.push_back(i);
      }
      if (!rest.empty())
        absorb_rows(young > 0 ? select_rows(batch, rest).view : slice(batch, range), false);
    }
  }

  StreamPosterior result() && {
    StreamPosterior posterior{summarize(state(), rank(), threads_).posterior, nullptr};
    posterior.lower_bounds = {bound_};
    posterior.converged = m_.converged;
    posterior.memory = std::make_shared<StreamMemory>(std::move(m_));
    return posterior;
  }

 private:
  Index rank() const { return m_.components.mean.columns(); }

  // The model so far, with the sums of its rows.
  State state() const {
    State state;
    const double score_unit = state.coordinates.score_unit = std::sqrt(m_.unit);
    const Matrix units(1, shape_.columns, m_.unit);
    const auto prior = [&](const std::optional<Given>& given) {
      return given ? AnyPrior(*given) : Ard({true}, {options_.a1, options_.b1});
    };
    state.row_prior = prior(given_prior(options_.score_prior, Matrix(1, 1, score_unit)));
    state.column_prior =
        prior(given_prior(options_.component_prior, scaled(units, 1 / score_unit)));
    state.likelihood.columns = {units, inverses(units), {}, m_.variance_floor, {}, {}};
    state.likelihood.prior = {{options_.a0, options_.b0}};
    const double cells = std::max(m_.total.cells, 1.0);
    state.likelihood.learn(cells, m_.squared_error + cells * m_.variance_floor);
    state.rank = rank();
    state.n_rows = std::max<Index>(1, std::llround(m_.total.rows));
    state.row_sums = m_.total.scores;
    state.columns = m_.components;
    state.column_sums = sums_of(m_.components, 1);
    return state;
  }

  void forget() {
    const double keep = options_.forgetting;
    if (keep == 1 || m_.rows_seen == 0) return;
    const ItemPrior prior = state().item_prior(Side::columns);
    m_.location = m_.location.clone();
    m_.precision = m_.precision.clone();
    for (Index j = 0; j < shape_.columns; ++j) {
      for (Index k = 0; k < rank(); ++k) {
        const double kept = keep * m_.precision(j, k),
                     restored = (1 - keep) * row_or_shared(prior.precision, j)[k];
        m_.precision(j, k) = kept + restored;
        m_.location(j, k) =
            (kept * m_.location(j, k) + restored * row_or_shared(prior.mean, j)[k]) /
            (kept + restored);
      }
    }
    m_.total = combined(keep, m_.total, 0, m_.total);
    m_.of_held = combined(keep, m_.of_held, 0, m_.of_held);
    m_.squared_error *= keep;
    m_.stand_ins = scaled(m_.stand_ins, std::sqrt(keep));
  }

  void absorb_rows(const MatrixView& rows, bool young) {
    const Index count = shape_of(rows).rows;
    std::vector<Index> suspects(count);
    std::iota(suspects.begin(), suspects.end(), 0);
    std::optional<Scored> scored;
    if (m_.rows_seen > 0) {
      scored = score(rows);
      std::vector<Index> bad = badly_fitted(*scored);
      // Do not wait for the next refit of the warm-up, as the stream may be saved before it.
      if (young && static_cast<Index>(bad.size()) >= kFewestSuspects) m_.suspects_needed = 1;
      if (!young) suspects = std::move(bad);
    }
    keep_sample(rows);
    m_.suspects += static_cast<Index>(suspects.size());
    // Among too few real rows, a refit would take the stand-ins for noise.
    const bool enough_rows = m_.sample.size() >= std::min(kFewestKept, (m_.rows_seen + 1) / 2);
    const bool due =
        !suspects.empty() && enough_rows &&
        (m_.suspects >= m_.suspects_needed || (young && m_.sample.size() == capacity_));
    if (scored) {
      if (m_.held.size() >= capacity_) release_held();
      if (!suspects.empty()) {
        const bool all = static_cast<Index>(suspects.size()) == count;
        m_.of_held =
            combined(1, m_.of_held, 1,
                     all ? scored->evidence : score(select_rows(rows, suspects).view).evidence);
      }
      m_.total = combined(1, m_.total, 1, scored->evidence);
    }
    for (const Index i : suspects) m_.held.rows.push_back(kept_row(rows, i));
    if (due) {
      refit(young);
    } else {
      update_components(options_.update == StreamUpdate::posterior ? &scored->evidence : nullptr);
    }
    bound_ += (scored ? *scored : score(rows)).bound;
  }

  Scored score(const MatrixView& rows) const { return score_rows(state(), rows, threads_, poll_); }

  double noise_variance() const {
    return m_.squared_error / std::max(m_.total.cells, 1.0) + m_.variance_floor;
  }

  // Rows whose error is half as large again as the noise, beyond chance. Without any factors the
  // noise may have swallowed the signal, so then any row that is not all zeros.
  std::vector<Index> badly_fitted(const Scored& scored) const {
    const bool blank = rank() == 0 || sum(m_.total.energy) == 0;
    std::vector<Index> rows;
    for (std::size_t i = 0; i < scored.errors.size(); ++i) {
      const double expected = 1.5 * scored.cells[i] + 4 * std::sqrt(2 * scored.cells[i]);
      if (blank ? scored.energies[i] > 0
                : scored.errors[i] > expected * noise_variance() && scored.cells[i] > 0)
        rows.push_back(static_cast<Index>(i));
    }
    return rows;
  }

  // Reservoir sampling, among the rows that have not been forgotten.
  void keep_sample(const MatrixView& rows) {
    for (Index i = 0; i < shape_of(rows).rows; ++i, ++m_.rows_seen) {
      if (m_.sample.size() < capacity_) {
        m_.sample.rows.push_back(kept_row(rows, i));
        continue;
      }
      const Index remembered = std::max<Index>(capacity_, std::llround(m_.total.rows) + i + 1);
      const Index place = Random(options_.seed + 1, m_.rows_seen).below(remembered);
      if (place < capacity_) m_.sample.rows[place] = kept_row(rows, i);
    }
  }

  void release_held() {
    m_.held = {};
    m_.of_held = no_evidence(shape_.columns, rank());
  }

  // From all the evidence; or, given a batch's, with the last posterior as the prior.
  void update_components(const Evidence* batch) {
    const State now = state();
    ItemPrior prior = now.item_prior(Side::columns);
    prior.effort = {10, 1e-3, 0.01};
    if (batch) prior.mean = m_.location, prior.precision = m_.precision;
    const Evidence& evidence = batch ? *batch : m_.total;
    const Matrix& gram = evidence.gram;

    const double noise_precision = 2 * now.likelihood.noise.components[0].quadratic;
    const SolvedColumns solved =
        solve_columns(prior, m_.components.mean,
                      {gram, evidence.rhs, noise_precision, evidence.energy}, threads_);
    m_.components = solved.columns;
    Matrix precision(shape_.columns, rank());
    for (Index j = 0; j < shape_.columns; ++j) {
      for (Index k = 0; k < rank(); ++k) {
        precision(j, k) = row_or_shared(prior.precision, j)[k] +
                          noise_precision * row_or_shared(gram, j)[packed(k, k)];
      }
    }
    m_.location = solved.locations;
    m_.precision = precision;
    const double error = std::max(sum(solved.errors),
                                  10 * rounding_of(shape_.single_precision) * sum(evidence.energy));
    m_.squared_error = error + (batch ? m_.squared_error : 0.0);
  }

  // Nothing if none of their cells is observed.
  std::optional<Posterior> fit_kept_rows(bool young) const {
    KeptRows kept = m_.held;
    if (!young) kept.rows.insert(kept.rows.end(), m_.sample.rows.begin(), m_.sample.rows.end());
    keep_all(m_.stand_ins, kept);
    const OwnedMatrix X = matrix_of(kept, shape_.columns, shape_.single_precision);
    NmfOptions options;
    static_cast<CommonOptions&>(options) = options_;
    options.noise = NoiseFamily::gaussian;
    options.scale = Scale::global;
    if (!young) options.max_iter = std::min(options.max_iter, kMostRefitIterations);
    options.component_prior = options_.component_prior;
    options.score_prior = options_.score_prior;
    LocalExecutor executor(X.view, threads_, poll_);
    if (profile_in_units(executor, Matrix(1, shape_.columns, m_.unit)).observed == 0)
      return std::nullopt;
    const Fitted fitted = fit_batch(executor, options, {nullptr, poll_});
    Posterior posterior = fitted.posterior;
    posterior.scores = row_state(fitted.scores).factor;
    return posterior;
  }

  // The non-negative combinations of the new components that come closest to the old ones. A
  // column counts by how much of the past it was observed in.
  Matrix translation(const Matrix& old_components, const Evidence& past) const {
    Matrix weights(1, shape_.columns);
    for (Index j = 0; j < shape_.columns; ++j) {
      for (Index k = 0; k < old_components.columns(); ++k)
        weights[j] += row_or_shared(past.gram, j)[packed(k, k)];
    }
    const Matrix weighted = scaled_rows(
        m_.components.mean, scaled(weights, shape_.columns / std::max(sum(weights), 1e-300)));
    const Matrix gram = pack_symmetric(inner_products(weighted, m_.components.mean));
    const Matrix rhs = inner_products(old_components, weighted);
    return nonnegative_least_squares(gram, rhs);
  }

  void refit(bool young) {
    const std::optional<Posterior> fitted = fit_kept_rows(young);
    require(fitted || m_.total.cells > 0,
            "Every cell of X is missing, so there is nothing to fit.");
    if (!fitted) return update_components(nullptr);
    // Rows from before a save cannot be scored again. If they were fitted with too few factors,
    // which shows as more noise, their sums would bias the components: drop them once outnumbered.
    if (young && !m_.stand_ins.empty() && 2 * m_.of_held.rows >= m_.total.rows &&
        m_.stand_in_variance > 1.5 * square(fitted->noise.components[0].deviation / m_.unit)) {
      m_.stand_ins = {};
      return refit(young);
    }
    const bool all_held = young && m_.stand_ins.empty();
    m_.converged = fitted->converged;
    const OwnedMatrix held = matrix_of(m_.held, shape_.columns, shape_.single_precision);
    const double error_before = young ? 0.0 : score(held.view).error();
    const Matrix old_components = m_.components.mean;
    Evidence past = all_held ? Evidence{} : combined(1, m_.total, -1, m_.of_held);
    const double weight = young && m_.of_held.rows > 0 ? m_.of_held.rows / m_.held.size() : 1.0;

    // The units are open until evidence that cannot be scored again depends on them.
    const bool new_units = all_held || sum(past.energy) <= 1e-12 * sum(m_.total.energy);
    if (new_units && !all_held) past = combined(0, past, 0, past);
    if (new_units)
      m_.unit = fitted->likelihood->feature_units[0],
      m_.variance_floor = fitted->likelihood->variance_floor;
    const Matrix to_working = scaled(identity(fitted->n_components), 1 / std::sqrt(m_.unit));
    m_.components = mapped(fitted->components, to_working, 1);
    // The refit's own scores and noise set the priors under which the held rows are scored.
    m_.total = no_evidence(shape_.columns, rank());
    m_.total.rows = m_.total.cells = static_cast<double>(fitted->scores.mean.rows());
    m_.total.scores.means =
        unpack_symmetric(second_moments(mapped(fitted->scores, to_working, 1), 1).data(), rank());
    m_.squared_error = m_.total.cells * square(fitted->noise.components[0].deviation / m_.unit);
    const double variance = noise_variance();

    const Scored scored = score(held.view);
    m_.of_held = combined(weight, scored.evidence, 0, scored.evidence);
    m_.total = all_held
                   ? m_.of_held
                   : combined(1, mapped(past, translation(old_components, past)), 1, m_.of_held);
    m_.squared_error = variance * m_.total.cells;
    update_components(nullptr);

    m_.suspects = 0;
    if (young && m_.sample.size() < capacity_) {
      m_.suspects_needed = 1 + m_.rows_seen / 10;
      return;
    }
    // Some rows fit badly under any factors. After a refit that did not help, wait much longer.
    const bool helped = young || scored.error() < 0.7 * error_before;
    m_.suspects_needed = helped ? kFewestSuspects : 8 * m_.suspects_needed;
    release_held();
  }

  StreamMemory m_;
  const StreamOptions& options_;
  const Shape shape_;
  const int threads_;
  const std::function<void()> poll_;
  const Index capacity_;
  double bound_ = 0.0;
};

}  // namespace
}  // namespace bayesmf::detail

namespace bayesmf {

StreamPosterior partial_fit(const StreamPosterior& model, const MatrixView& batch,
                            const StreamOptions& options, const Callbacks& callbacks) {
  using namespace detail;
  check(batch);
  const Shape shape = shape_of(batch);
  check(options, shape);
  if (model.memory) {
    const Matrix& components = model.memory->components.mean;
    require(components.rows() == shape.columns, "X has ", shape.columns,
            " features, but the stream has ", components.rows(), ".");
    require(options.n_components.value_or(components.columns()) == components.columns(),
            "n_components is ", options.n_components.value_or(0), ", but the stream has ",
            components.columns(), ". Start a new stream to change it.");
  }
  LocalExecutor executor(batch, available_threads(options.threads), callbacks.poll);
  DataSummary summary = profile_in_units(executor, Matrix(1, shape.columns, 1.0)).summary;

  Stream stream(model.memory ? *model.memory : StreamMemory{}, options, shape, callbacks);
  stream.absorb(batch);
  StreamPosterior result = std::move(stream).result();
  if (!std::isfinite(sum(result.components.mean) + result.memory->squared_error)) {
    throw std::runtime_error("The stream turned non-finite after row " +
                             std::to_string(model.data.n_samples) +
                             ". Look for extreme cells in this batch, which was not learned.");
  }
  summary.n_samples += model.data.n_samples;
  summary.n_missing += model.data.n_missing;
  result.data = summary;
  return result;
}

}  // namespace bayesmf
