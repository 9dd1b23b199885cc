// A fit of fractions. Its start finds the components (fit/start/fractions.hpp). The loop then holds
// them, and learns the rows and the noise: its own steps would creep toward unlike components,
// which a posterior of independent coordinates favours whatever the data say.
#pragma once

#include "factors/family.hpp"

namespace bayesmf::detail {

struct Simplex {
  Brightness brightness;
  double mean_brightness = 1.0;        // in the data's units, which known components set
  Matrix score_mean, score_precision;  // 1 x coordinates: the rest of the rows' prior
  double component_precision = 1.0;    // of the elements' half normal prior
  double volume_cost = 0.0;            // minus the log of the minimum-volume prior
};
BAYESMF_RECORD(Simplex, s.brightness, s.mean_brightness, s.score_mean, s.score_precision,
               s.component_precision, s.volume_cost)

}  // namespace bayesmf::detail
