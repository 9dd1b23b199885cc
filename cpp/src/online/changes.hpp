// Columns that change for good, as when a sensor shifts, dies or comes back. Both functions return
// whether any column has.
#pragma once

#include "online/running_model.hpp"

namespace bayesmf::detail {

// The rows of RunningModel::recent: the share of a column's recent cells that were wild, and the
// centre and the mean absolute deviation of their residuals.
namespace recent {
enum : Index { wild_share, drift, scatter, size };
}

// The past of a column whose cells have long been wild is moved to their level, and its noise is
// widened to their scatter. Each row counts `pace` times.
bool follow_wild_columns(RunningModel& model, const Scored& scored, const StreamOptions& options,
                         double pace = 1.0);

// A column forgets its past if the latest rows, fitted alone, show far less noise.
bool renew_stale_columns(RunningModel& model, const Scored& scored, const StreamOptions& options);

}  // namespace bayesmf::detail
