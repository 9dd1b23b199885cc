// Draws for multiple imputation. A draw of a hole is the blend's mean plus its calibrated deviation
// times a standardized error, which has two parts.
// - The row's own: drawn jointly for its holes from one of the mixtures, so that it has their
//   correlations, skews and modes.
// - The parameters': how the global model's prediction moves when its mean and covariance are drawn
//   from their posterior. All rows of a draw share that model, which is what makes Rubin's rules
//   hold. Without it, the draws would differ too little.
#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "data/rows.hpp"
#include "impute/fills.hpp"
#include "support/linalg.hpp"
#include "support/random.hpp"
#include "support/require.hpp"

namespace bayesmf::detail::imputer {
namespace {

double draw_gaussian(Random& random) {  // Box and Muller
  constexpr double kTwoPi = 6.283185307179586;
  const double radius = std::sqrt(-2 * std::log1p(-random.uniform()));
  return radius * std::cos(kTwoPi * random.uniform());
}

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

// What one draw needs for one group of columns.
struct Source {
  const std::vector<Index>& group;
  std::vector<double> cells;  // that each column was in effect learned from
  PreparedMixture global, drawn_global;
  View view;  // of the mixture
  PreparedMixture mixture;
  // Whether this draw is the global model's own, and owes nothing to the blend.
  bool is_global;
};

Source source_of(const Imputer& model, std::size_t g, Index draw, std::uint32_t seed) {
  const ColumnGroup& group = model.groups[g];
  const Index order = group.columns.size();
  // A regression learns less from a row whose predictors have holes. The prior makes up for fewer
  // rows than columns, from which a drawn covariance would be singular.
  std::vector<double> cells;
  double earlier = 0.0;
  for (Index j = 0; j < order; ++j) {
    const double count = model.n_learned[group.columns[j]];
    const double share = j == 0 ? 1.0 : earlier / j / model.n_rows_learned;
    cells.push_back(1 + std::max<double>(count * share, order));
    earlier += count;
  }
  Random random(seed, key_of(Purpose::parameters, draw * model.groups.size() + g));
  const Matrix of_group = detail::rows_of(model.weights, group.columns);
  // Neighbours begin from both views.
  const double of_linear = mean_weight(of_group, predictor::linear);
  const double of_logarithms = (1 - of_linear - mean_weight(of_group, predictor::plain) +
                                mean_weight(of_group, predictor::logarithmic)) /
                               2;
  const double lot = random.uniform();
  const View view =
      lot < of_logarithms && !group.plain.local.empty() ? View::logarithmic : View::plain;
  const std::vector<LocalMixture>& local = ensemble_of(group, view).local;
  const bool linear = local.empty() || lot > 1 - of_linear;
  const PreparedMixture mixture(linear ? group.plain.global : local[random.below(local.size())]);
  return {group.columns,
          cells,
          PreparedMixture(group.plain.global),
          PreparedMixture(perturbed(group.plain.global, cells, random)),
          view,
          mixture,
          linear && model.groups.size() == 1};
}

// The row's own errors, each with a mean of 0 and a variance of about 1.
std::vector<double> own_errors(const Columns& columns, const Source& source,
                               const std::vector<Index>& holes,
                               const std::vector<ComponentPosterior>& posteriors, Random& random) {
  std::vector<double> errors, variances;
  hole_moments(columns, source.view, source.group, holes, posteriors, errors, variances);
  auto chosen = posteriors.begin();
  for (double lot = random.uniform();
       chosen + 1 != posteriors.end() && (lot -= chosen->responsibility) > 0;)
    ++chosen;
  const Index m = holes.size();
  Matrix covariance(m, m), noise(1, m);
  for (Index a = 0; a < m; ++a) {
    noise[a] = draw_gaussian(random);
    for (Index b = 0; b < m; ++b) covariance(a, b) = chosen->scale * chosen->covariance(a, b);
  }
  noise = product_transposed(noise, cholesky(covariance));
  for (Index a = 0; a < m; ++a) {
    const double z =
        from_view(columns, source.view, source.group[holes[a]], chosen->mean(a) + noise[a]);
    errors[a] = variances[a] > 0 ? (z - errors[a]) / std::sqrt(variances[a]) : 0.0;
  }
  return errors;
}

// A low-rank fit drops weak relations between columns, which costs a fill little but biases a
// regression on the draws. So where one covariance spans the table, it takes over that fit's share.
double shift_of_mean(const Fills& fills, Index cell, double of_global) {
  if (fills.linear.empty() || fills.model.groups.size() > 1) return 0.0;
  return fills.model.weights(cell % fills.cells.columns(), predictor::linear) *
         (of_global - fills.linear[cell]);
}

double calibrated(const Fills& fills, Index cell, double error) {
  const Imputer& model = fills.model;
  return model.calibration.error_deviation * error *
         error_unit(model.calibration, model.columns, cell % fills.cells.columns(),
                    fills.blend.variance[cell]);
}

void draw_group(const Fills& fills, const Source& source, std::vector<Random>& randoms,
                double* out) {
  const Columns& columns = fills.model.columns;
  const Cells plain = in_view(columns, View::plain, fills.screened, source.group);
  const Cells seen = source.view == View::plain
                         ? plain
                         : in_view(columns, source.view, fills.screened, source.group);
  Conditional global(source.global), drawn_global(source.drawn_global), mixture(source.mixture);
  for (Index i = 0; i < plain.rows(); ++i) {
    const double* row = plain.values.row(i);
    if (std::none_of(row, row + plain.columns(), is_hole)) continue;
    const ComponentPosterior usual = global.given(row, plain.bounds_of(i)).front();
    const ComponentPosterior drawn = drawn_global.given(row, plain.bounds_of(i)).front();
    const std::vector<Index>& holes = global.holes();
    const std::vector<double> own = own_errors(
        columns, source, holes, mixture.given(seen.values.row(i), seen.bounds_of(i)), randoms[i]);
    for (std::size_t a = 0; a < holes.size(); ++a) {
      const Index j = source.group[holes[a]], cell = i * fills.cells.columns() + j;
      if (!is_hole(fills.cells.values[cell])) continue;
      const double spread = std::sqrt(drawn.scale * drawn.covariance(a, a)),
                   z = drawn.mean(a) + own[a] * spread;
      // The calibrated deviation already holds the parameters' share of the variance.
      const double share = (1.0 + plain.columns() - holes.size()) / source.cells[holes[a]];
      const double error =
          (z - usual.mean(a)) / std::sqrt(usual.scale * usual.covariance(a, a) * (1 + share));
      if (fills.is_skewed(cell)) {
        out[cell] = fills.skewed_value(cell, error);
        continue;
      }
      const double x = fills.value(
          cell, source.is_global
                    ? z - fills.blend.mean[cell]
                    : shift_of_mean(fills, cell, usual.mean(a)) + calibrated(fills, cell, error));
      out[cell] = columns.whole[j] != 0 ? std::round(x) + 0.0 : x;  // the sum makes -0 into 0
    }
  }
}

}  // namespace
}  // namespace bayesmf::detail::imputer

namespace bayesmf {

Matrix sample(const Imputer& model, const MatrixView& X, Index n_draws, std::uint32_t seed,
              const SideData& sides, int threads, const Callbacks& callbacks) {
  using namespace detail;
  using namespace detail::imputer;
  imputer::check(model, X, sides);
  const Shape shape = shape_of(X);
  const Index most = (Index{1} << 56) / (shape.rows * shape.columns);
  require(n_draws >= 1 && n_draws <= most, "n_draws is ", n_draws, ", but must be from 1 to ", most,
          ".");
  Matrix draws = Matrix::uninitialized(n_draws * shape.rows, shape.columns);
  const std::vector<std::uint64_t> keys = row_keys(X);
  constexpr Index kDrawsAtOnce = 50;  // so that an interrupt is seen soon
  for (Index first = 0; first < n_draws; first += kDrawsAtOnce) {
    for_each_run(
        model, {X, sides}, {available_threads(threads), callbacks.poll}, [&](const Fills& fills) {
          for (Index draw = first; draw < std::min(n_draws, first + kDrawsAtOnce); ++draw) {
            double* out = draws.row(draw * shape.rows + fills.first_row);
            std::copy_n(fills.cells.values.data(), fills.cells.values.size(), out);
            std::vector<Random> randoms;
            for (Index i = 0; i < fills.cells.rows(); ++i)
              randoms.emplace_back(static_cast<std::uint64_t>(draw) << 32 | seed,
                                   keys[fills.first_row + i]);
            for (std::size_t g = 0; g < model.groups.size(); ++g)
              draw_group(fills, source_of(model, g, draw, seed), randoms, out);
          }
        });
  }
  return draws;
}

}  // namespace bayesmf
