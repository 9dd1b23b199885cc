// The rotational ambiguity of non-negative factors. U V' is also (U T^-1) (T V'), and that fits
// equally well for every T under which both stay non-negative (Lawton and Sylvestre 1971).
#pragma once

#include <cstdint>

#include "support/record.hpp"

namespace bayesmf::detail {

// One factor, with a row for each component. Noise lets an element fall to -slack.
struct SlackFactor {
  Matrix values, slack;
};
BAYESMF_RECORD(SlackFactor, s.values, s.slack)

// `count` such maps T from near the edge of their set, each a rank x rank block of the result's
// rows. The values must not be below -slack to begin with. The first `known` components stay as
// they are.
Matrix feasible_rotations(const SlackFactor& scores, const SlackFactor& components, Index known,
                          Index count, std::uint32_t seed);

// Posterior::rotation_variances, given the means of a sample of the scores and of the components,
// each with a column for each component. A shear t is taken to be uniform over its feasible range.
Matrix rotation_variances(const Matrix& scores, const Matrix& components, Index known);

}  // namespace bayesmf::detail
