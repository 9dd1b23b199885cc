// Tells a light from an object. A light multiplies the background by a gain that is smooth apart
// from a few edges, and so leaves its texture in place.
#pragma once

#include <cstdint>

#include "online/running_model.hpp"

namespace bayesmf::detail {

// What a light adds to each cell of a frame's foreground, also behind objects. It is empty unless
// such a light covers a large part of the picture. All are in working units.
std::vector<double> added_light(const RunningModel& model, const double* background,
                                const double* residuals, const std::uint8_t* foreground);

}  // namespace bayesmf::detail
