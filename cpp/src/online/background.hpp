// Learns the background of a video as its frames arrive, in steps of equal cost and with no refit.
// The foreground is moved onto the fit before a frame is learned, so all pixels share one Gram
// matrix. New factors are the leading directions of a batch's residuals.
#pragma once

#include "online/running_model.hpp"

namespace bayesmf::detail {

// How many frames the first background is made from: 50, or as few as 10 if they are large.
Index first_frames(Index columns);

inline constexpr Index kFramesAtOnce = 10;

// The most factors by default. On three labelled clips the masks are as good with 5 and no better
// with 50, and each one costs time.
inline constexpr Index kBackgroundRank = 10;

// The frames as doubles, with NaN where a cell is missing.
Matrix dense_frames(const MatrixView& X);

inline MatrixView view_of(const Matrix& frames) {
  return DenseView<double>{frames.data(), frames.rows(), frames.columns()};
}

// Both of these leave `frames` with their foreground replaced by the background, and return the
// frames' part of the ELBO. The first starts from their median.
double begin_background(RunningModel& model, Matrix& frames, const OutlierGrid& grid,
                        const StreamOptions& options);
// With `fades`, earlier frames lose weight.
double learn_background(RunningModel& model, Matrix& frames, bool fades,
                        const StreamOptions& options);

}  // namespace bayesmf::detail
