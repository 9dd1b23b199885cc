#include "model/checks.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "likelihoods/cells.hpp"
#include "support/linalg.hpp"

namespace bayesmf::detail {
namespace {

void check_positive(const char* name, double value) {
  require(value > 0 && std::isfinite(value), name, " is ", value,
          ", but must be positive and finite.");
}

void check_common(const CommonOptions& o, Index most_rank, const Shape& shape) {
  if (o.n_components) {
    require(*o.n_components >= 0, "n_components is ", *o.n_components, ", but cannot be negative.");
    require(*o.n_components <= most_rank, "n_components is ", *o.n_components, ", but a matrix of ",
            shape.rows, " sample(s) and ", shape.columns, " feature(s) has room for at most ",
            most_rank, ". Lower it, or leave the rank to be learned.");
  }
  check_positive("max_components", static_cast<double>(o.max_components.value_or(1)));
  check_positive("n_init", static_cast<double>(o.n_init));
  check_positive("max_iter", static_cast<double>(o.max_iter));
  require(o.tol >= 0, "tol is ", o.tol, ", but cannot be negative.");
  require(o.threads >= 0, "threads is ", o.threads, ", but cannot be negative.");
  check_positive("a0", o.a0);
  check_positive("b0", o.b0);
  check_positive("a1", o.a1);
  check_positive("b1", o.b1);
}

void check_known(const Matrix& known, Index columns, bool nonnegative) {
  require(known.rows() == 0 || known.columns() == columns, "known_components has ", known.columns(),
          " columns, but X has ", columns, ". Give a row for each component, as in components_.");
  for (Index k = 0; k < known.rows(); ++k) {
    for (Index j = 0; j < columns; ++j) {
      const double value = known(k, j);
      require(std::isfinite(value), "known_components holds ", value, " at row ", k, ", column ", j,
              ". Give it a number, or leave that column out of X.");
      require(value >= 0 || !nonnegative, "known_components holds ", value, " at row ", k,
              ", column ", j,
              ", but this model's components cannot be negative. Clip it at 0, or use RobustMF.");
    }
    require(std::any_of(known.row(k), known.row(k) + columns, [](double v) { return v != 0; }),
            "Row ", k, " of known_components is all zeros. Leave it out.");
  }
}

void check_rank(const CommonOptions& o, const Matrix& known_components, const Shape& shape,
                bool nonnegative) {
  const Index known = known_components.rows();
  check_known(known_components, shape.columns, nonnegative);
  require(known == 0 || o.n_components.value_or(known) >= known, "n_components is ",
          o.n_components.value_or(0), ", but counts the ", known,
          " known components too. Raise it, or leave the rank to be learned.");
  check_common(o, known + std::min(shape.rows, shape.columns), shape);
}

void check_batch(const BatchOptions& o, const Shape& shape, bool nonnegative) {
  check_rank(o, o.known_components, shape, nonnegative);
  check_limits(o.detection_limits, shape.columns);
  const double tau = o.asymmetry.value_or(0.5);
  require(tau > 0 && tau < 1, "asymmetry is ", tau, ", but must lie strictly between 0 and 1.");
  require(o.n_noise_components >= 1 && o.n_noise_components <= kMostNoiseComponents,
          "n_noise_components is ", o.n_noise_components, ", but must lie between 1 and ",
          kMostNoiseComponents, ".");
  check_positive("alpha", o.alpha);
}

void check_prior(const TruncatedPrior& prior, const std::string& prefix, Index items,
                 const CommonOptions& o) {
  for (const bool precision : {false, true}) {
    const Matrix& values = precision ? prior.precision : prior.mean;
    const std::string name = prefix + (precision ? "prior_precision" : "prior_mean");
    require(values.size() <= 1 || o.n_components, name,
            " has a value for each element, so n_components must be given.");
    require(values.size() <= 1 || (values.columns() == o.n_components &&
                                   (values.rows() == 1 || values.rows() == items)),
            name, " is for ", values.columns(), " component(s) of length ", values.rows(),
            ", but the fit has ", o.n_components.value_or(0), " of length ", items, ".");
    for (Index i = 0; i < values.size(); ++i) {
      if (precision) check_positive(name.c_str(), values[i]);
      require(values[i] >= 0 && std::isfinite(values[i]), name, " holds ", values[i],
              ", but must be finite and not negative.");
    }
  }
}

}  // namespace

void check_grid(const std::optional<OutlierGrid>& grid, Index columns) {
  if (!grid || grid->whole_matrix) return;
  const double pixels = 1.0 * grid->height * grid->width;  // of each of one or three planes
  require(grid->height > 0 && grid->width > 0 && (pixels == columns || 3 * pixels == columns),
          "outlier_grid is ", grid->height, " x ", grid->width, ", but each row has ", columns,
          " cells. Give the height and the width of the image that a row holds.");
}

void check_limits(const DetectionLimits& limits, Index columns) {
  for (const Matrix* limit : {&limits.low, &limits.high}) {
    require(limit->size() <= 1 || limit->size() == columns, "detection_limits has ", limit->size(),
            " values, but X has ", columns, " columns. Give one limit, or one for each column.");
  }
  for (Index j = 0; j < columns && !limits.low.empty() && !limits.high.empty(); ++j) {
    const double low = limits.low[j % limits.low.size()],
                 high = limits.high[j % limits.high.size()];
    require(!(low >= high), "detection_limits cross in column ", j, ": the low one is ", low,
            " and the high one ", high, ". Give them as (low, high).");
  }
}

void check(const RobustOptions& options, const Shape& shape) {
  check_batch(options, shape, false);
  check_grid(options.outlier_grid, shape.columns);
  const std::set<Index> views(options.views.begin(), options.views.end());
  require(views.empty() ||
              (static_cast<Index>(options.views.size()) == shape.columns && *views.begin() == 0 &&
               *views.rbegin() + 1 == static_cast<Index>(views.size())),
          "views must give each of the ", shape.columns,
          " columns a number from 0 up, and skip none.");
  require(options.trim >= 0 && options.trim < 0.5, "trim is ", options.trim,
          ", but must be at least 0 and below 0.5. It is the largest share of foreign rows.");
  require(!options.outlier_grid || options.noise != NoiseFamily::gaussian,
          "outlier_grid needs noise that has outliers, which 'gaussian' has not. Choose another "
          "noise.");
}

void check(const NmfOptions& options, const Shape& shape) {
  check_batch(options, shape, true);
  for (const TruncatedPrior* prior : {&options.component_prior, &options.score_prior}) {
    require(options.known_components.empty() ||
                (prior->precision.empty() && dot(prior->mean, prior->mean) == 0),
            "known_components cannot go with priors that are set. Leave the priors to be learned, "
            "or give the known ones as a narrow prior.");
  }
  for (const TruncatedPrior* prior : {&options.component_prior, &options.score_prior}) {
    require(!options.fractions || (prior->precision.empty() && dot(prior->mean, prior->mean) == 0),
            "fractions has priors of its own. Leave the priors out, and give what is known as "
            "known_components.");
  }
  check_prior(options.component_prior, "", shape.columns, options);
  check_prior(options.score_prior, "score_", shape.rows, options);
}

void check(const CountOptions& options, const Shape& shape) {
  check_rank(options, options.known_components, shape, true);
  const double dispersion = options.dispersion.value_or(0.0);
  require(dispersion >= 0 && dispersion <= 1e6, "dispersion is ", dispersion,
          ", but must lie between 0, which is Poisson, and 1e6.");
}

void check(const StreamOptions& options, const Shape& shape) {
  check_common(options, shape.columns, shape);
  require(options.forgetting > 0 && options.forgetting <= 1, "forgetting is ", options.forgetting,
          ", but must be above 0 and at most 1, which forgets nothing.");
  check_positive("warm_up", static_cast<double>(options.warm_up));
  check_prior(options.component_prior, "", shape.columns, options);
  check_prior(options.score_prior, "score_", 1, options);
}

}  // namespace bayesmf::detail
