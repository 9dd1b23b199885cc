// Draws for multiple imputation. A row's categories are drawn first, each given those before it. A
// number is then the blend's mean plus its calibrated deviation times a standardized error, which
// has two parts.
// - The row's own: drawn jointly for its missing values from one of the mixtures, so that it has
//   their correlations, skews and modes. In a time series it comes from the autoregression instead.
// - The parameters': how the global model's prediction moves when its mean and covariance are drawn
//   from their posterior. All rows of a draw share that model, which is what makes Rubin's rules
//   hold. Without it, the draws would differ too little.
#include <cstring>
#include <numeric>
#include <unordered_map>

#include "data/rows.hpp"
#include "impute/fills.hpp"
#include "impute/mixtures.hpp"
#include "support/require.hpp"

namespace bayesmf::detail::imputer {
namespace {

// For each row, a key made of its cells and of how many identical rows came before it.
std::vector<std::uint64_t> row_keys(const MatrixView& X) {
  constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
  std::vector<std::uint64_t> keys(shape_of(X).rows);
  std::unordered_map<std::uint64_t, std::uint64_t> seen;
  for (std::size_t i = 0; i < keys.size(); ++i) {
    std::uint64_t hash = 0;
    for_each_observed(X, i, [&](Index j, double x) {
      std::uint64_t bits;
      std::memcpy(&bits, &x, sizeof bits);
      hash = ((hash ^ hash >> 29) + j + 1) * kOdd + (bits ^ bits >> 32);
    });
    keys[i] = hash + kOdd * seen[hash]++;
  }
  return keys;
}

// A draw from the large-sample posterior of a Gaussian. Each column is a regression on those before
// it, learned from `cells[j]` rows, as in Bartlett's decomposition of the Wishart distribution.
LocalMixture perturbed(const LocalMixture& global, const std::vector<double>& cells,
                       Random random) {
  const Index order = global.means.columns();
  const Matrix factor = cholesky(unpack_symmetric(global.covariances.data(), order));
  Matrix change(order, order), shift(1, order);
  for (Index j = 0; j < order; ++j) {
    const double error = 1 / std::sqrt(cells[j]);
    shift[j] = error * draw_gaussian(random);
    for (Index k = 0; k < j; ++k) change(j, k) = error * draw_gaussian(random);
    change(j, j) = std::exp(error / std::sqrt(2.0) * draw_gaussian(random));
  }
  const Matrix drawn = product(factor, change);
  Matrix mean = product_transposed(shift, factor);
  add(mean, global.means);
  return {global.degrees_of_freedom, global.weights, mean,
          pack_symmetric(product_transposed(drawn, drawn))};
}

// An index with these chances, which need not sum to 1, for a lot between 0 and 1.
Index chosen(const std::vector<double>& chances, double lot) {
  lot *= std::accumulate(chances.begin(), chances.end(), 0.0);
  std::size_t k = 0;
  while (k + 1 < chances.size() && (lot -= chances[k]) > 0) ++k;
  return k;
}

// The models that all rows of one draw share, for one group of columns.
struct Source {
  LocalMixture drawn_global;
  View view;
  const LocalMixture* mixture;
};

class Draw {
 public:
  // `in_time` has the autoregression's errors for these rows, or is empty.
  Draw(const Filler& filler, const Fills& fills, Index draw, std::uint32_t seed,
       const std::uint64_t* keys, Matrix in_time)
      : filler_(filler),
        model_(fills.model),
        fills_{model_, fills.cells, fills.screened.clone(), fills.forecasts},
        in_time_(std::move(in_time)),
        parameter_shares_(fills.cells.columns()) {
    for (Index i = 0; i < fills.cells.rows(); ++i)
      randoms_.emplace_back(static_cast<std::uint64_t>(draw) << 32 | seed, keys[i]);
    for (const ColumnGroup& group : model_.groups) {
      const Index key = draw * model_.groups.size() + sources_.size();
      sources_.push_back(source_of(group, {seed, key_of(Purpose::parameters, key)}));
    }
  }

  void write(Range rows, double* out) {
    if (count_missing(fills_.cells.values) > 0) {
      draw_categories();
      condition_globals();
      errors_ = in_time_.empty() ? own_errors() : in_time_;
    }
    filler_.fill(rows, fills_, out, [&](double& x, Index column, Index cell) {
      const std::vector<double>* levels = filler_.layout.levels(column);
      if (!levels) return void(x = number(cell));
      x = levels->front();
      for (std::size_t k = 1; k < levels->size(); ++k) {
        if (fills_.screened.values[cell + k - 1] == 1) x = (*levels)[k];
      }
    });
  }

 private:
  Source source_of(const ColumnGroup& group, Random random) {
    // A regression learns less from a row whose predictors are partly missing. The prior makes up
    // for fewer rows than columns, from which a drawn covariance would be singular.
    const Index order = group.columns.size();
    std::vector<double> cells;
    double observed = 0.0;  // cells in a row, among the columns so far
    for (Index j = 0; j < order; ++j) {
      const double count = model_.n_learned[group.columns[j]];
      cells.push_back(1 + std::max<double>(count * (j == 0 ? 1.0 : observed / j), order));
      observed += count / model_.n_rows_learned;
    }
    for (Index j = 0; j < order; ++j) parameter_shares_[group.columns[j]] = observed / cells[j];

    const Matrix weights = rows_of(model_.weights, group.columns);
    const auto weight = [&](std::size_t p) { return mean_weight(weights, p); };
    const double of_rows = (weight(predictor::duplicates) + weight(predictor::kriging)) / 2;
    const Index kind =
        chosen({weight(predictor::linear) + weight(predictor::global),
                weight(predictor::plain) + of_rows, weight(predictor::logarithmic) + of_rows},
               random.uniform());
    const View view = kind == 2 ? View::logarithmic : View::plain;
    const Ensemble& ensemble = ensemble_of(group, view);
    const LocalMixture* mixture = kind == 0 || ensemble.local.empty()
                                      ? &ensemble.global
                                      : &ensemble.local[random.below(ensemble.local.size())];
    return {perturbed(group.plain.global, cells, random), view, mixture};
  }

  // What the global models, as fitted and as drawn, make of the rows as they now are.
  void condition_globals() {
    const Cells& cells = fills_.screened;
    for (Forecast* all : {&usual_, &drawn_}) {
      *all = Forecast::zeros(cells.rows(), cells.columns());
      for (std::size_t g = 0; g < sources_.size(); ++g) {
        const ColumnGroup& group = model_.groups[g];
        const Forecast part =
            completed(all == &usual_ ? group.plain.global : sources_[g].drawn_global,
                      in_view(model_.columns, View::plain, cells, group.columns));
        put_columns(part.mean, group.columns, all->mean);
        put_columns(part.variance, group.columns, all->variance);
      }
    }
  }

  // In each round, every row draws its next missing category, and its forecasts are made anew.
  void draw_categories() {
    Matrix& values = fills_.screened.values;
    for (bool is_first = true; !model_.categories.empty(); is_first = false) {
      condition_globals();
      std::vector<Index> changed;
      for (Index i = 0; i < values.rows(); ++i) {
        for (const Category& category : model_.categories) {
          const Index cell = i * values.columns() + filler_.layout.first(category.column);
          if (!is_missing(values[cell])) continue;
          filler_.layout.set_level(category.column, level(cell, category.levels.size()),
                                   values.row(i));
          changed.push_back(i);
          break;
        }
      }
      if (changed.empty()) return;
      const Forecasts anew = filler_.predictors.forecasts(rows_of(fills_.screened, changed));
      for (std::size_t p = 0; p < predictor::count; ++p) {
        Forecast& own = fills_.forecasts[p];
        if (is_first) own = {own.mean.clone(), own.variance.clone()};  // other draws share them
        put_rows(anew[p], changed, own);
      }
    }
  }

  // The drawn parameters move each level's log odds. As in discriminant analysis, that is the shift
  // of its indicator over the indicator's variance, which is bounded where the level is all but
  // sure.
  Index level(Index cell, Index n) {
    std::vector<double> chances = fills_.chances(cell, n);
    const Index width = fills_.cells.columns();
    double all_shifts = 0.0, all_variances = 0.0;
    for (Index k = 1; k < n; ++k) {
      const Index own = cell + k - 1;
      const double unit = model_.columns.unit[own % width];
      const double shift = unit * (drawn_.mean[own] - usual_.mean[own]) * (n - 1) / n;
      const double variance = std::max(square(unit) * usual_.variance[own], 0.05);
      chances[k] *= std::exp(std::clamp(shift / variance, -5.0, 5.0));
      all_shifts += shift;
      all_variances += variance / (n - 1);
    }
    if (n > 1) chances[0] *= std::exp(std::clamp(-all_shifts / all_variances, -5.0, 5.0));
    return chosen(chances, in_time_.empty() ? randoms_[cell / width].uniform()
                                            : std::erfc(-in_time_[cell] / std::sqrt(2.0)) / 2);
  }

  // Each has a mean of 0 and a variance of about 1.
  Matrix own_errors() {
    Matrix errors(fills_.cells.rows(), fills_.cells.columns());
    std::vector<double> means, variances;
    for (std::size_t g = 0; g < sources_.size(); ++g) {
      const std::vector<Index>& group = model_.groups[g].columns;
      const View view = sources_[g].view;
      const Cells seen = in_view(model_.columns, view, fills_.screened, group);
      const auto conditional = prepare(*sources_[g].mixture)->workspace();
      for (Index i = 0; i < seen.rows(); ++i) {
        if (std::none_of(seen.values.row(i), seen.values.row(i + 1), is_missing)) continue;
        const auto& posteriors = conditional->given(seen.values.row(i), seen.bounds_of(i));
        const std::vector<Index>& missing = conditional->missing();
        missing_moments(model_.columns, view, group, missing, posteriors, means, variances);
        const Matrix y = drawn_from(posteriors, missing.size(), randoms_[i]);
        for (std::size_t a = 0; a < missing.size(); ++a) {
          const Index j = group[missing[a]];
          const double z = from_view(model_.columns, view, j, y[a]);
          errors(i, j) = variances[a] > 0 ? (z - means[a]) / std::sqrt(variances[a]) : 0.0;
        }
      }
    }
    return errors;
  }

  static Matrix drawn_from(const std::vector<ComponentPosterior>& posteriors, Index m,
                           Random& random) {
    std::vector<double> responsibilities;
    for (const ComponentPosterior& each : posteriors)
      responsibilities.push_back(each.responsibility);
    const ComponentPosterior& component = posteriors[chosen(responsibilities, random.uniform())];
    Matrix covariance(m, m), noise(1, m);
    for (Index a = 0; a < m; ++a) {
      noise[a] = draw_gaussian(random);
      for (Index b = 0; b < m; ++b) covariance(a, b) = component.scale * component.covariance(a, b);
    }
    noise = product_transposed(noise, cholesky(covariance));
    for (Index a = 0; a < m; ++a) noise[a] += component.mean(a);
    return noise;
  }

  double number(Index cell) const {
    const Index j = cell % fills_.cells.columns();
    Moment fill = fills_.moment(cell);
    double error = errors_[cell];
    if (in_time_.empty()) {
      const double z = drawn_.mean[cell] + error * std::sqrt(drawn_.variance[cell]);
      // The calibrated deviation already holds the parameters' share of the variance.
      error =
          (z - usual_.mean[cell]) / std::sqrt(usual_.variance[cell] * (1 + parameter_shares_[j]));
      // A low-rank fit drops weak relations between columns, which costs a fill little but biases a
      // regression on the draws. So where one covariance spans the table, it takes that fit's
      // share.
      const Matrix& linear = fills_.forecasts[predictor::linear].mean;
      if (!linear.empty() && sources_.size() == 1)
        fill.mean += model_.weights(j, predictor::linear) * (usual_.mean[cell] - linear[cell]);
    }
    if (fills_.is_skewed(cell)) return fills_.skewed_value(cell, error);
    const double x = fills_.value(
        cell, fill.mean + model_.calibration.error_deviation * fills_.unit(cell, fill) * error);
    return model_.columns.whole[j] != 0 ? std::round(x) + 0.0 : x;  // the sum makes -0 into 0
  }

  const Filler& filler_;
  const Imputer& model_;
  Fills fills_;  // with the categories that have been drawn among its screened cells
  const Matrix in_time_;
  std::vector<double> parameter_shares_;  // of each column's variance
  std::vector<Random> randoms_;           // one for each row
  std::vector<Source> sources_;
  Forecast usual_, drawn_;
  Matrix errors_;
};

}  // namespace
}  // namespace bayesmf::detail::imputer

namespace bayesmf {

Matrix sample(const Imputer& model, const MatrixView& X, Index n_draws, std::uint32_t seed,
              const SideData& sides, int threads, const Callbacks& callbacks) {
  using namespace detail;
  using namespace detail::imputer;
  const Filler filler(model, X, sides, threads, callbacks);
  const Shape shape = shape_of(X);
  const Index most = (Index{1} << 56) / (shape.rows * shape.columns);
  require(n_draws >= 1 && n_draws <= most, "n_draws is ", n_draws, ", but must be from 1 to ", most,
          ".");
  Matrix draws = Matrix::uninitialized(n_draws * shape.rows, shape.columns);
  const std::vector<std::uint64_t> keys = row_keys(X);
  constexpr Index kDrawsAtOnce = 20;  // so that an interrupt is seen soon
  for (Index first = 0; first < n_draws; first += kDrawsAtOnce) {
    std::vector<Matrix> in_time(std::min(n_draws - first, kDrawsAtOnce));
    for (std::size_t d = 0; filler.series && d < in_time.size(); ++d)
      in_time[d] = filler.series->draw_errors({seed, key_of(Purpose::series, first + d)});
    filler.for_each_run([&](Range rows, const Fills& fills) {
      for (std::size_t d = 0; d < in_time.size(); ++d) {
        Draw(filler, fills, first + d, seed, &keys[rows.begin], rows_of(in_time[d], indices(rows)))
            .write(rows, draws.row((first + d) * shape.rows + rows.begin));
      }
    });
  }
  return draws;
}

}  // namespace bayesmf
