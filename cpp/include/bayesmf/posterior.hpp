// What a fit returns, in the data's units unless a comment says otherwise.
#pragma once

#include <optional>
#include <vector>

#include "bayesmf/matrix.hpp"
#include "bayesmf/options.hpp"

namespace bayesmf {

enum class Covariance { none, diagonal, full };

// Independent posteriors of one vector for each sample, or for each feature.
struct Factor {
  Matrix mean;  // items x coordinates
  // A row for each item, or one row that all share: nothing, the variances, or the lower triangle
  // row by row, as `form` says.
  Matrix covariance;
  Covariance form = Covariance::none;
  // Of samples, if each has its own noise scale: items x 1. Otherwise empty.
  Matrix noise_scales = {};
  // If the observed cells fall into unconnected groups, items x 1: the item's group, counted from
  // 1, or 0 for an item of several. Otherwise empty.
  Matrix groups = {};

  double variance(Index item, Index coordinate) const;
};

enum class NoiseKind { gaussian, alamf, asymmetric_laplace };

// An `alamf` component is, in effect, a Gaussian with this mean and deviation.
struct NoiseComponent {
  NoiseKind kind = NoiseKind::gaussian;
  double weight = 1.0;
  double mean = 0.0;
  double deviation = 1.0;
  double asymmetry = 0.5;
  bool outlier = false;  // far wider than the bulk of the noise
};

// One of the noise models that were compared, on a sample of the matrix with cells held out.
struct NoiseCandidate {
  NoiseFamily family = NoiseFamily::gaussian;
  double asymmetry = 0.5;
  double held_out_error = 0.0;  // mean absolute error about its median
  double lower_bound = 0.0;     // for each cell
  Index n_components = 0;
  bool vetoed = false;
};

struct Noise {
  NoiseFamily family = NoiseFamily::gaussian;
  std::vector<NoiseComponent> components;
  Matrix feature_scales;  // 1 x features: the noise of column j is the mixture times this
  std::vector<NoiseCandidate> candidates;
  Matrix sample_scales = {};  // 1 x training rows: and that of row i is that times this
};

// The Gamma prior of the inverse squares of noise scales.
struct ScalePrior {
  double degrees_of_freedom = 4.0;  // how many cells it is worth
  double mean = 1.0;
};

// A value x of column j goes missing with the probability
//   random_share + (1 - random_share) Phi((thresholds[j] - x) / widths[j]).
struct MissingCurve {
  Matrix thresholds, widths;  // 1 x features, in the data's units; NaN for no curve; or empty
  double random_share = 0.0;
};

// A row's brightness, the sum of its scores, has Student's t distribution.
struct BrightnessPrior {
  double mean = 1.0;       // in the data's units
  double deviation = 1.0;  // as a share of the mean
};

// The next three are the parts of a model that new rows need. They are described in
// docs/model-file.md, and are not meant to be read or set by callers.

// The prior of a new row's scores, in working units.
struct ScorePrior {
  Matrix units;            // 1 x coordinates: a working unit of each score, in the data's
  Matrix mean, precision;  // 1 x coordinates
  Matrix axes;  // coordinates x coordinates, or empty: from the prior's coordinates to scores
  std::optional<BrightnessPrior> brightness = {};  // of a fit of fractions
};

// The likelihood of a new row's measurements, besides `Noise`. In working units.
struct CellLikelihood {
  Matrix feature_units;    // 1 x features: a working unit of each, in the data's
  Matrix error_quantiles;  // of standardized leave-one-out errors; empty for Gaussian ones
  double variance_floor = 0.0;
  Matrix feature_floors;  // 1 x features, or empty: added to variance_floor
  std::optional<ScalePrior> sample_scale_prior;
  std::optional<OutlierGrid> outlier_grid;
  // These are in the data's units, and empty unless the fit needed them.
  Matrix deviation_units = {};     // 1 x features: the deviation of a cell of weight 1
  Matrix typical_deviations = {};  // 1 x features
  DetectionLimits detection_limits = {};
  MissingCurve missing_curve = {};
  Matrix tie_slack = {};  // 1 x features, in working units, or empty: see ColumnUnits
};

// A learned component can take in some of a known one. That doubt adds (scores axes)^2 variances
// to the variances of the known ones' scores. Both are empty if there is no such doubt.
struct Mixing {
  Matrix axes, variances;
};

// The features' own moments, which are all that is known of a cell between unconnected groups.
struct Marginals {
  Matrix means, variances;  // 1 x features; empty if the cells are connected
};

// Facts about the input that a caller may want to warn of.
struct DataSummary {
  Index n_samples = 0;
  Index n_missing = 0;
  Index empty_rows = 0;
  Index empty_columns = 0;
  double negative_share = 0.0;  // of the sum of absolute values
  double spread_ratio = 1.0;    // of the widest columns to the narrowest
  // The observed cells form groups that share too few rows or columns to determine the others.
  bool disconnected = false;
  Index n_censored = 0;
  Index censored_columns = 0;  // that have cells, but no exact one
};

// The parts of a model of counts. A count of mean m has the variance m + d m^2, where d is its
// feature's dispersion. The rest is what `transform` needs, and is described in docs/model-file.md.
struct CountModel {
  double dispersion = 0.0;         // the typical one
  Matrix dispersions;              // 1 x features
  Matrix weight_dispersions;       // 1 x features: those by which the fit weighs cells
  Matrix geometric;                // features x components: exp E[log v]
  Matrix shares;                   // 1 x features: of the counts of a typical row
  Matrix levels;                   // 1 x features: the mean of the cell that holds a typical count
  Matrix cellwise;                 // 1 x features: 1 if each cell has its own weight, or else 0
  Matrix prior_shape, prior_mean;  // 1 x components: of a score over its row's depth
  double mean_depth = 1.0;
  double depth_spread = 0.0;      // the depths' deviation over their mean
  double fractional_share = 0.0;  // of the cells that are not zero
  double largest_count = 0.0;
};

// X ~ scores.mean * components.mean'. The first n_components coordinates are the components,
// ordered by explained variance. `center` adds one after them for the features' offsets (its score
// is 1), and Center::both another for the samples' offsets. Then there is one for each covariate.
struct Posterior {
  Index n_components = 0;
  Factor scores;      // of the training rows; a stream keeps none
  Factor components;  // a row for each feature
  // Multiply a variance by this to calibrate it; `predict` does.
  double variance_scale = 1.0;
  std::vector<double> explained_variance_ratio;
  Noise noise;
  std::vector<double> lower_bounds;  // the best bound after each iteration
  bool converged = false;
  DataSummary data;
  bool nonnegative = false;
  Center center = Center::none;
  bool screens = false;  // wild cells are left out
  Mixing mixing;
  Marginals marginals;
  // Components x components, or empty. Non-negative component k fits as well with t times
  // component l added to it, and entry (k, l) is the mean square of t.
  Matrix rotation_variances;
  Matrix row_quantiles;  // of the training rows' unusualness, which calibrate p-values; or empty
  Index n_known = 0;  // of the components: the first, which keep the order that they were given in
  Matrix covariate_effects = {}, covariate_effect_deviations = {};  // covariates x features
  // Components x views, or empty: the share of the variance of the view's standardised columns.
  Matrix explained_variance_by_view = {};
  Matrix inclusion_probability = {};  // components x features, or empty: that a loading is not zero
  // A model of measurements has the first two, and one of counts the third.
  std::optional<ScorePrior> score_prior = {};
  std::optional<CellLikelihood> likelihood = {};
  std::optional<CountModel> counts = {};
};

struct RobustPosterior : Posterior {};
struct NmfPosterior : Posterior {};

// The posterior of new rows under fixed components and noise.
struct Scores {
  Factor scores;
  Index empty_rows = 0;  // with no observed cell, which get the prior
};

struct Fractions {
  Matrix fractions;   // rows x components; each row sums to 1
  Matrix brightness;  // rows x 1
};

// For each row. The matrices are rows x 1.
struct SampleDiagnostics {
  Matrix score_distance;     // Hotelling's T^2: the scores' squared distance under their prior
  Matrix residual_distance;  // Q: the sum of the squared residuals, in units of the noise
  Matrix n_observed;
  Matrix n_outliers;  // cells whose outlier probability is over a half
  Matrix p_value;     // the share of ordinary rows that are at least as unusual
};

struct RowBound {
  double total = 0.0;
  Index n_observed = 0;
};

struct Prediction {
  Matrix mean;
  Matrix deviation;  // of the low-rank part, without noise; empty unless asked for
};

struct Interval {
  Matrix lower;
  Matrix upper;
};

}  // namespace bayesmf
