// What a fit can be told. Every default is meant to be left alone.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "bayesmf/matrix.hpp"

namespace bayesmf {

enum class NoiseFamily { automatic, gaussian, gaussian_mixture, alamf, asymmetric_laplace };
enum class Center { none, features, both };
enum class Scale { global, features, both, automatic, samples };
enum class Screen { automatic, on, off };
enum class Inference { variational, map };
enum class StreamUpdate { statistics, posterior };
enum class Missingness { random, low };

struct Progress {
  std::string stage;  // "noise", "start" or "fit"
  Index iteration = 0;
  Index n_components = 0;
  double lower_bound = 0.0;  // NaN until there is one
};

// Called on the caller's thread. Either may throw, which abandons the work.
struct Callbacks {
  // After each iteration. Returning true ends the fit with what it has.
  std::function<bool(const Progress&)> progress;
  // Several times a second, also inside long iterations: the place to look for an interrupt.
  std::function<void()> poll;
};

struct CommonOptions {
  std::optional<Index> n_components;    // unset: learned
  std::optional<Index> max_components;  // unset: min(50, rows, columns)
  Index n_init = 1;
  Index max_iter = 500;
  double tol = 1e-5;  // on the bound's gain for each observed cell
  int threads = 0;    // 0: default_threads()
  std::uint32_t seed = 0;
  // Whether wild cells are left out, in the fit and for new rows. Automatic is on, unless the noise
  // is named as Gaussian.
  Screen screen = Screen::automatic;
  // Gamma priors, for data divided by its robust scale.
  double a0 = 1e-4, b0 = 1e-10;  // of a noise component's precision
  double a1 = 1e-3, b1 = 1e-6;   // of a factor's precision
};

// A cell at or beyond a limit is censored there. Each is empty, 1 x 1, or 1 x features with NaN for
// a feature that has none.
struct DetectionLimits {
  Matrix low, high;
};

struct BatchOptions : CommonOptions {
  NoiseFamily noise = NoiseFamily::automatic;
  std::optional<double> asymmetry;  // tau in (0, 1); unset: learned
  Index n_noise_components = 4;     // at the start; they are pruned and merged
  double alpha = 1.0;               // concentration of the stick-breaking prior
  Scale scale = Scale::automatic;
  DetectionLimits detection_limits = {};
  Missingness missingness = Missingness::random;
  // A row for each. They lead the components, and n_components counts them.
  Matrix known_components = {};
};

// The neighbourhood of cells in which outliers come as patches.
struct OutlierGrid {
  bool whole_matrix = false;    // the matrix is one image
  Index height = 0, width = 0;  // otherwise each row is an image of this size, or 3 planes
};

struct RobustOptions : BatchOptions {
  Center center = Center::none;
  std::optional<OutlierGrid> outlier_grid;
  // The largest share of the rows that may be foreign, below 0.5. Those do not shape the model.
  double trim = 0.0;
  // Empty, or the view of each column, counted from 0. A component has its own strength in each.
  std::vector<Index> views = {};
  bool sparse = false;  // the loadings have a spike-and-slab prior
};

// A truncated Gaussian prior in the data's units. Each matrix is empty, 1 x 1, 1 x n_components,
// or has a row for each feature (or sample) and a column for each component. An empty mean is
// zero. An empty precision is learned if the mean is zero, and is 1 / mean(mean^2) otherwise.
struct TruncatedPrior {
  Matrix mean;
  Matrix precision;
};

// With Gaussian noise and a global scale this is TG-NMF as published, or PMF for point estimates.
struct NmfOptions : BatchOptions {
  Inference inference = Inference::variational;
  TruncatedPrior component_prior;
  TruncatedPrior score_prior;
  // Each row is a brightness times fractions that sum to 1, and the components are the tightest set
  // that holds the rows. The scores are that product, which fractions_of takes apart.
  bool fractions = false;
};

struct StreamOptions : CommonOptions {
  StreamUpdate update = StreamUpdate::statistics;
  double forgetting = 1.0;  // the weight that earlier rows keep at each batch
  Index warm_up = 1000;     // rows that are held for the first fit
  TruncatedPrior component_prior;
  TruncatedPrior score_prior;  // the same for every row
  // Unset: automatic, except that StreamUpdate::posterior has Gaussian noise and a global scale.
  std::optional<NoiseFamily> noise;
  std::optional<Scale> scale;
};

}  // namespace bayesmf
