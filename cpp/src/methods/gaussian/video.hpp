// A batch fit of a video. Its factors would take in slow objects, so a pass of the stream first
// replaces each frame's foreground by its background, and the fit is to those frames.
#pragma once

#include "methods/gaussian/fit.hpp"

namespace bayesmf::detail {

// Nothing if the options or the data need what only a noise mixture with a grid can do.
std::optional<Fitted> video_fit(Executor& executor, const RobustOptions& options,
                                const Callbacks& callbacks);

}  // namespace bayesmf::detail
