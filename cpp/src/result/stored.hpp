// A stored model in working units again. A loading (j, k) has the unit of feature j over that of
// score k.
#pragma once

#include "model/state.hpp"

namespace bayesmf::detail {

// The components after `map`, times the model's units to the given power, 1 or -1.
Factor in_units(const Factor& components, const Posterior& model, int power, Matrix map,
                int threads);

// `map`, and then into the data's units of scores.
Matrix to_score_units(const Matrix& map, const ScorePrior& prior);

std::vector<NoiseComponent> working_noise(const Posterior& model);

Likelihood held_likelihood(const Posterior& model);

// The model of measurements, with no rows, with nothing left to learn, and in the coordinates of
// its scores' prior. Known components count as free, since their scores are.
State held_state(const Posterior& model, int threads);

// Gives such a state the weighting that its rows have under Gaussian noise, if it can use that.
void choose_weighting(State& state, Weighting of_rows);

// From those coordinates to scores in the data's units.
Matrix score_map(const Posterior& model);

}  // namespace bayesmf::detail
