// The public structs as records. The names under Posterior are the model file's format: changing
// one needs a new format version and a migration (docs/model-file.md).
#pragma once

#include <array>

#include "bayesmf/options.hpp"
#include "bayesmf/posterior.hpp"
#include "support/record.hpp"

namespace bayesmf {

std::vector<const char*> names(NoiseFamily);  // from the list of families
inline auto names(NoiseKind) { return std::array{"gaussian", "alamf", "asymmetric_laplace"}; }
inline auto names(Center) { return std::array{"none", "features", "both"}; }
inline auto names(Scale) { return std::array{"global", "features", "both", "auto", "samples"}; }
inline auto names(Screen) { return std::array{"auto", "on", "off"}; }
inline auto names(Inference) { return std::array{"variational", "map"}; }
inline auto names(StreamUpdate) { return std::array{"statistics", "posterior"}; }
inline auto names(Missingness) { return std::array{"random", "low"}; }
inline auto names(Covariance) { return std::array{"none", "diagonal", "full"}; }
inline auto names(Unstored) { return std::array{"zero", "missing"}; }

BAYESMF_RECORD(CommonOptions, s.n_components, s.max_components, s.n_init, s.max_iter, s.tol,
               s.threads, s.seed, s.screen, s.a0, s.b0, s.a1, s.b1)
BAYESMF_RECORD(DetectionLimits, s.low, s.high)
BAYESMF_DERIVED_RECORD(BatchOptions, CommonOptions, s.noise, s.asymmetry, s.n_noise_components,
                       s.alpha, s.scale, s.detection_limits, s.missingness, s.known_components)
BAYESMF_RECORD(OutlierGrid, s.whole_matrix, s.height, s.width)
BAYESMF_DERIVED_RECORD(RobustOptions, BatchOptions, s.center, s.outlier_grid, s.trim, s.views,
                       s.sparse)
BAYESMF_RECORD(TruncatedPrior, s.mean, s.precision)
BAYESMF_DERIVED_RECORD(NmfOptions, BatchOptions, s.inference, s.component_prior, s.score_prior,
                       s.fractions)
BAYESMF_DERIVED_RECORD(StreamOptions, CommonOptions, s.update, s.forgetting, s.warm_up,
                       s.component_prior, s.score_prior)

BAYESMF_RECORD(Factor, s.mean, s.covariance, s.form, s.noise_scales, s.groups)
BAYESMF_RECORD(NoiseComponent, s.kind, s.weight, s.mean, s.deviation, s.asymmetry, s.outlier)
BAYESMF_RECORD(NoiseCandidate, s.family, s.asymmetry, s.held_out_error, s.lower_bound,
               s.n_components, s.vetoed)
BAYESMF_RECORD(Noise, s.family, s.components, s.feature_scales, s.candidates, s.sample_scales)
BAYESMF_RECORD(ScalePrior, s.degrees_of_freedom, s.mean)
BAYESMF_RECORD(MissingCurve, s.thresholds, s.widths, s.random_share)
BAYESMF_RECORD(BrightnessPrior, s.mean, s.deviation)
BAYESMF_RECORD(ScorePrior, s.units, s.mean, s.precision, s.axes, s.brightness)
BAYESMF_RECORD(CellLikelihood, s.feature_units, s.error_quantiles, s.variance_floor,
               s.feature_floors, s.sample_scale_prior, s.outlier_grid, s.deviation_units,
               s.typical_deviations, s.detection_limits, s.missing_curve, s.tie_slack)
BAYESMF_RECORD(Marginals, s.means, s.variances)
BAYESMF_RECORD(Mixing, s.axes, s.variances)
BAYESMF_RECORD(DataSummary, s.n_samples, s.n_missing, s.empty_rows, s.empty_columns,
               s.negative_share, s.spread_ratio, s.disconnected, s.n_censored, s.censored_columns)
BAYESMF_RECORD(CountModel, s.dispersion, s.dispersions, s.weight_dispersions, s.geometric, s.shares,
               s.levels, s.cellwise, s.prior_shape, s.prior_mean, s.mean_depth, s.depth_spread,
               s.fractional_share, s.largest_count)
BAYESMF_RECORD(Posterior, s.n_components, s.scores, s.components, s.variance_scale,
               s.explained_variance_ratio, s.noise, s.lower_bounds, s.converged, s.data,
               s.nonnegative, s.center, s.screens, s.mixing, s.marginals, s.rotation_variances,
               s.row_quantiles, s.n_known, s.covariate_effects, s.covariate_effect_deviations,
               s.explained_variance_by_view, s.inclusion_probability, s.score_prior, s.likelihood,
               s.counts)
BAYESMF_RECORD(Scores, s.scores, s.empty_rows)

}  // namespace bayesmf
