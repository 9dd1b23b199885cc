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
};
BAYESMF_DERIVED_RECORD(StreamSettings, StreamOptions, s.noise, s.scale, s.nonnegative,
                       s.outlier_grid, s.fades, s.warm_up_by_size)

StreamPosterior learn_batch(const StreamPosterior& model, const MatrixView& batch,
                            StreamSettings settings, const Callbacks& callbacks);

struct StreamMemory : RunningModel {
  // Rows that the next refit will score again: all of them while the stream is young, and later
  // those that fit badly.
  KeptRows held;
  KeptRows sample;  // a uniform sample of the stream, which speaks for the past in a refit
  Matrix frames;    // a video has no refits, and holds only these, while it is young
  // A stream that was saved without its kept rows has these in their place: a row for each
  // component that it had then, and its typical noise at that time, both in the data's units.
  Matrix stand_ins;
  double stand_in_noise = 0.0;

  // From the latest refit.
  bool converged = true;
  Matrix row_quantiles, error_quantiles;
  double usual_error = 1.0;  // of a cell, over the variance of the noise's bulk

  Index rows_seen = 0;
  Index suspects = 0;         // rows held since the last refit, whether or not there was room
  Index suspects_needed = 1;  // for the next
};
BAYESMF_DERIVED_RECORD(StreamMemory, RunningModel, s.held, s.sample, s.frames, s.stand_ins,
                       s.stand_in_noise, s.converged, s.row_quantiles, s.error_quantiles,
                       s.usual_error, s.rows_seen, s.suspects, s.suspects_needed)

// Rows that tell a refit what `total` knows of the components, and nothing of any real row.
// Together they count for at most `most_rows` rows.
Matrix stand_ins_for(const StreamMemory& memory, Index most_rows);

// Throws std::invalid_argument unless its arrays fit together.
void check(const StreamMemory& memory);

}  // namespace bayesmf::detail
