// What a stream is told, and all that it remembers. The names in its memory are part of the model
// file's format.
#pragma once

#include "bayesmf/stream.hpp"
#include "online/running_model.hpp"
#include "stream/kept_rows.hpp"

namespace bayesmf::detail {

// The options of either kind of stream.
struct StreamSettings : StreamOptions {
  bool nonnegative = true;
  std::optional<OutlierGrid> outlier_grid;
  bool fades = false;            // earlier rows lose weight row by row, besides `forgetting`
  bool warm_up_by_size = false;  // and not by `warm_up`

  // Whether the priors tell the factors apart, so that none may be replaced or mixed with another.
  bool names_components() const {
    return std::max({component_prior.mean.size(), component_prior.precision.size(),
                     score_prior.mean.size(), score_prior.precision.size()}) > 1;
  }
};
BAYESMF_DERIVED_RECORD(StreamSettings, StreamOptions, s.noise, s.scale, s.nonnegative,
                       s.outlier_grid, s.fades, s.warm_up_by_size)

StreamPosterior learn_batch(const StreamPosterior& model, const MatrixView& batch,
                            StreamSettings settings, const Callbacks& callbacks);

struct StreamMemory : RunningModel {
  // Rows that will be scored again: all of them during the warm-up, and later a few that may show
  // a new factor. A stream that is saved without its rows has lost them, and keeps their sums.
  KeptRows held;
  Matrix frames;  // a video holds only these, during its warm-up

  // From the warm-up's latest fit.
  bool converged = true;
  Matrix row_quantiles, error_quantiles;
  double usual_error = 1.0;  // of a cell, over the variance of the noise's bulk

  Index rows_seen = 0;
  Index warm_rows = 0;        // those that the warm-up has had
  Index suspects = 0;         // rows that have been held toward the next fit of the held rows
  Index suspects_needed = 1;  // for that fit
  bool watchful = false;      // after a change, rows are held even if they fit well
};
BAYESMF_DERIVED_RECORD(StreamMemory, RunningModel, s.held, s.frames, s.converged, s.row_quantiles,
                       s.error_quantiles, s.usual_error, s.rows_seen, s.warm_rows, s.suspects,
                       s.suspects_needed, s.watchful)

// Throws std::invalid_argument unless its arrays fit together.
void check(const StreamMemory& memory);

}  // namespace bayesmf::detail
