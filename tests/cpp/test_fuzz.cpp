// Random matrices and options through every estimator, and every question that its model answers.
// It is meant for a build with BAYESMF_SANITIZE. BAYESMF_FUZZ_CASES is the number of seeds, and
// BAYESMF_FUZZ_FIRST the first of them.
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <string>

#include "bayesmf/counts.hpp"
#include "bayesmf/imputer.hpp"
#include "check.hpp"
#include "planted.hpp"
#include "random_inputs.hpp"

using namespace bayesmf;
using namespace bayesmf::fuzz;

namespace {

bool finite(const Matrix& m) {
  return std::all_of(m.data(), m.data() + m.size(), [](double x) { return std::isfinite(x); });
}

bool is_empty(const Matrix& X) {
  return std::all_of(X.data(), X.data() + X.size(), [](double x) { return std::isnan(x); });
}

template <class T>
class Case {
 public:
  explicit Case(Dice& dice) : dice_(dice) {
    const double reach = std::is_same_v<T, float> ? 12 : 100;
    if (dice.chance(0.3)) unit_ = dice.power_of_ten(-reach, reach);
  }

  void robust() {
    RobustOptions o;
    choose_batch(dice_, o, std::min(rows_, columns_));
    o.center = dice_.one_of({Center::none, Center::features, Center::both});
    if (o.noise != NoiseFamily::gaussian && dice_.chance(0.25)) {
      Index height = dice_.between(1, columns_);
      while (columns_ % height != 0) --height;
      o.outlier_grid = OutlierGrid{dice_.chance(0.4), height, columns_ / height};
    }
    if (dice_.chance(0.25)) n_covariates_ = dice_.between(0, std::min<Index>(3, rows_ - 1));
    add_knowledge(o, true);
    fit_and_ask(o);
  }

  void nmf() {
    NmfOptions o;
    choose_batch(dice_, o, std::min(rows_, columns_));
    o.inference = dice_.one_of({Inference::variational, Inference::map});
    o.component_prior = random_prior(dice_, o, columns_, std::sqrt(unit_));
    o.score_prior = random_prior(dice_, o, rows_, std::sqrt(unit_));
    const auto is_set = [](const TruncatedPrior& p) { return p.mean.size() + p.precision.size(); };
    add_knowledge(o, !is_set(o.component_prior) && !is_set(o.score_prior));
    fit_and_ask(o);
  }

  void stream() {
    StreamOptions o;
    choose_common(dice_, o, columns_);
    o.update = dice_.one_of({StreamUpdate::statistics, StreamUpdate::posterior});
    o.forgetting = dice_.one_of({1.0, 1.0, 0.9, 0.01});
    o.warm_up = dice_.one_of({1, 5, 30, 1000});
    o.component_prior = random_prior(dice_, o, columns_, std::sqrt(unit_));
    o.score_prior = random_prior(dice_, o, 1, std::sqrt(unit_));
    StreamPosterior model;
    Matrix X = new_matrix(rows_);
    for (Index batches = dice_.between(1, 6); batches > 0; --batches) {
      if (dice_.chance(0.3)) X = new_matrix(random_length(dice_));
      const Matrix batch = X.slice(dice_.between(0, X.rows() - 1), X.rows());
      if (model.data.n_samples == 0 && is_empty(batch)) continue;
      const Index seen = model.data.n_samples;
      model = partial_fit(model, view(batch), o);
      CHECK(model.data.n_samples == seen + batch.rows());
    }
    if (model.data.n_samples > 0) ask(model, o, X);
  }

  void fractions() {
    NmfOptions o;
    choose_batch(dice_, o, std::min(rows_, columns_));
    if (o.n_components == 0) o.n_components = 1;
    o.inference = dice_.one_of({Inference::variational, Inference::map});
    o.fractions = true;
    add_knowledge(o, true);
    fit_and_ask(o);
  }

  void counts() {
    CountOptions o;
    choose_common(dice_, o, std::min(rows_, columns_));
    if (o.n_components == 0) o.n_components = 1;
    if (dice_.chance(0.3)) o.dispersion = dice_.one_of({0.0, 1e-6, 0.3, 50.0});
    if (dice_.chance(0.25)) add_known_components(o);
    are_counts_ = true, unit_ = dice_.power_of_ten(-1, dice_.one_of({1, 1, 8}));
    fit_and_ask(o);
  }

  void imputer() {
    ImputerOptions o{dice_.one_of({1, 2, 3}), static_cast<std::uint32_t>(dice_.between(0, 1000))};
    add_limits(o);
    has_marks_ = dice_.chance(0.15), is_dense_ = true;
    const Matrix seen = new_matrix(rows_);
    if (is_empty(seen)) return;
    o.time_series = dice_.chance(0.3);
    if (dice_.chance(0.3)) o.periods = std::vector<Index>{dice_.between(2, 30)};
    if (dice_.chance(0.3)) o.categorical = {dice_.between(0, columns_ - 1)};
    Imputer model = fit(view(seen), sides_, o);
    if (dice_.chance(0.3)) model = without_data(model);
    for (const Matrix& X : {seen, new_matrix(random_length(dice_))}) {
      const MatrixView table = view(X);
      CHECK(finite(impute(model, table, sides_, o.threads)));
      CHECK(finite(sample(model, table, 2, o.seed, sides_, o.threads)));
      const Interval interval = predict_interval(model, table, dice_.uniform(), sides_, o.threads);
      CHECK(std::equal(interval.lower.data(), interval.lower.data() + X.size(),
                       interval.upper.data(), [&](double lower, double upper) {
                         return lower <= upper || (std::isnan(lower) && !o.categorical.empty());
                       }));
      for (const auto& category : model.categories)
        CHECK(finite(level_probabilities(model, table, category.column, sides_, o.threads)));
    }
  }

 private:
  Matrix new_matrix(Index rows) {
    Matrix X = random_matrix(dice_, rows, columns_, unit_);
    for (Index cell = 0; are_counts_ && cell < X.size(); ++cell)
      X[cell] = std::min(std::round(std::abs(X[cell])), 0x1p53);
    return X;
  }

  Matrix filled(Index rows, Index columns, const std::function<double()>& draw) {
    Matrix m(rows, columns);
    std::generate_n(m.data(), m.size(), draw);
    return m;
  }

  void add_knowledge(BatchOptions& o, bool may_know_components) {
    has_deviations_ = dice_.chance(0.25), has_marks_ = dice_.chance(0.15);
    add_limits(o);
    if (may_know_components && !dice_.chance(0.75)) add_known_components(o);
  }

  template <class Options>
  void add_limits(Options& o) {
    if (dice_.chance(0.15)) o.detection_limits.low = Matrix(1, 1, unit_ * dice_.uniform());
    if (dice_.chance(0.15))
      o.detection_limits.high =
          filled(1, columns_, [&] { return unit_ * (2 + 9 * dice_.uniform()); });
    if (dice_.chance(0.15)) o.missingness = Missingness::low;
  }

  template <class Options>
  void add_known_components(Options& o) {
    const double size = dice_.power_of_ten(-6, 6);
    o.known_components =
        filled(dice_.between(1, 5), columns_, [&] { return size * dice_.uniform(); });
    if (o.n_components) *o.n_components += o.known_components.rows();
  }

  // Dense, or sparse in either sense. It lasts until the next call, and so does `sides_`.
  MatrixView view(const Matrix& X) {
    stored_.emplace(X, dice_.one_of({Unstored::zero, Unstored::missing}));
    const auto side = [&](std::optional<Stored<T>>& kept, const std::function<double()>& draw) {
      return kept.emplace(filled(X.rows(), columns_, draw), Unstored::missing).dense();
    };
    if (has_deviations_)
      sides_.deviations = side(deviations_, [&] { return unit_ * dice_.power_of_ten(-3, 1); });
    if (has_marks_)
      sides_.censored = side(marks_, [&] { return dice_.one_of({-1.0, 0.0, 0.0, 1.0}); });
    sides_.covariates =
        filled(n_covariates_ > 0 ? X.rows() : 0, n_covariates_, [&] { return dice_.normal(); });
    const bool dense = is_dense_ || has_deviations_ || has_marks_ || dice_.chance(0.6);
    return dense ? MatrixView(stored_->dense()) : MatrixView(stored_->sparse());
  }

  template <class Options>
  Posterior fitted(const Matrix& X, const Options& o, const Callbacks& callbacks) {
    if constexpr (std::is_same_v<Options, CountOptions>) {
      return fit(view(X), o, callbacks);
    } else {
      return fit(view(X), sides_, o, callbacks);
    }
  }

  template <class Options>
  void fit_and_ask(const Options& o) {
    const Matrix X = new_matrix(rows_);
    if (is_empty(X)) {
      CHECK_REFUSED(fitted(X, o, {}), "missing");
      return;
    }
    Callbacks callbacks;
    if (dice_.chance(0.1))
      callbacks.progress = [left = dice_.between(0, 30)](const Progress&) mutable {
        return --left < 0;
      };
    const Posterior model = fitted(X, o, callbacks);
    ask_of_cells(model, model.scores, X, o.threads);
    ask(model, o, X);
  }

  template <class Options>
  void ask(const Posterior& model, const Options& o, const Matrix& seen) {
    CHECK(model.n_components == o.n_components.value_or(model.n_components));
    CHECK(finite(model.components.mean));
    if (!std::is_same_v<Options, RobustOptions>) CHECK(nonnegative(model.components.mean));
    for (const Matrix& X : {seen, new_matrix(random_length(dice_))}) {
      ask_of_cells(model, transform(model, view(X), sides_, o.threads).scores, X, o.threads);
      CHECK(std::isfinite(row_bound(model, view(X), sides_, o.threads).total));
    }
  }

  void ask_of_cells(const Posterior& model, const Factor& scores, const Matrix& X, int threads) {
    const Prediction fit = predict(model, scores, true, threads);
    REQUIRE(fit.mean.rows() == X.rows());
    REQUIRE(fit.mean.columns() == X.columns());
    REQUIRE(finite(fit.mean));
    REQUIRE(finite(fit.deviation));
    CHECK(finite(predict_entries(model, scores, {0, X.rows() - 1}, {columns_ - 1, 0}).deviation));
    const Interval interval =
        predict_interval(model, scores, view(X), sides_, dice_.uniform(), threads);
    CHECK(finite(impute(model, scores, view(X), sides_, threads)));
    CHECK(finite(score_deviations(model, scores)));
    const Matrix probability = outlier_probability(model, scores, view(X), sides_, threads);
    Index bad_intervals = 0, bad_probabilities = 0;
    for (Index cell = 0; cell < X.size(); ++cell) {
      const double width = interval.upper[cell] - interval.lower[cell], p = probability[cell];
      bad_intervals += !(width >= 0 && std::isfinite(width));
      bad_probabilities += std::isnan(X[cell]) ? !std::isnan(p) : !(p >= 0 && p <= 1);
    }
    CHECK(bad_intervals == 0);
    CHECK(bad_probabilities == 0);
  }

  Dice& dice_;
  const Index rows_ = random_length(dice_), columns_ = random_length(dice_);
  double unit_ = 1.0;
  std::optional<Stored<T>> stored_, deviations_, marks_;
  bool has_deviations_ = false, has_marks_ = false, are_counts_ = false, is_dense_ = false;
  Index n_covariates_ = 0;
  SideData sides_;
};

template <class T>
void run_case(Dice& dice) {
  using C = Case<T>;
  C one(dice);
  (one.*dice.one_of({&C::robust, &C::robust, &C::nmf, &C::nmf, &C::stream, &C::fractions,
                     &C::counts, &C::imputer}))();
}

std::uint32_t setting(const char* name, std::uint32_t otherwise) {
  const char* text = std::getenv(name);
  return text ? static_cast<std::uint32_t>(std::stoul(text)) : otherwise;
}

// Any valid input gives a finite model that answers every question.
void run_seeds(std::uint32_t parity) {
  const std::uint32_t first = setting("BAYESMF_FUZZ_FIRST", 0);
  for (std::uint32_t seed = first; seed < first + setting("BAYESMF_FUZZ_CASES", 200); ++seed) {
    if (seed % 2 != parity) continue;
    CAPTURE(seed);
    std::fprintf(stderr, "seed %u\n", seed);  // a sanitizer ends the program without our report
    Dice dice(seed);
    CHECK_NOTHROW(dice.chance(0.6) ? run_case<double>(dice) : run_case<float>(dice));
  }
}

TEST_CASE("even seeds") { run_seeds(0); }
TEST_CASE("odd seeds") { run_seeds(1); }

}  // namespace
