// Factorization of a stream of rows, in memory that does not grow with it.
#pragma once

#include <memory>

#include "bayesmf/matrix.hpp"
#include "bayesmf/options.hpp"
#include "bayesmf/posterior.hpp"

namespace bayesmf {

namespace detail {
struct StreamMemory;
}

// A default-constructed one is a stream that has seen no rows.
struct StreamPosterior : Posterior {
  std::shared_ptr<const detail::StreamMemory> memory;
};

// For real-valued factors, with an offset for each feature.
struct RobustStreamOptions : CommonOptions {
  NoiseFamily noise = NoiseFamily::automatic;
  Scale scale = Scale::features;
  std::optional<OutlierGrid> outlier_grid;  // of the image in each row
  // The weight that earlier rows keep at each batch. Unset: they fade row by row.
  std::optional<double> forgetting;
  std::optional<Index> warm_up;  // unset: 1000 rows, or fewer if they are long or are images
};

// The model after one more batch, of any size, with non-negative factors. `model` is left as it
// was.
StreamPosterior partial_fit(const StreamPosterior& model, const MatrixView& batch,
                            const StreamOptions& options, const Callbacks& callbacks = {});

// The same with real-valued factors.
StreamPosterior robust_partial_fit(const StreamPosterior& model, const MatrixView& batch,
                                   const RobustStreamOptions& options,
                                   const Callbacks& callbacks = {});

}  // namespace bayesmf
