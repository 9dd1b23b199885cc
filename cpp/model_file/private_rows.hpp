// What a file leaves out of single training rows. A test holds these to Python's `save`.
#pragma once

#include "archive.hpp"
#include "bayesmf/model_file.hpp"

namespace bayesmf::detail {

// Their cells and covariates.
void drop_data(AnyModel& model, Json::Value& header);

// Their scores, labels, noise scales and priors.
void drop_scores(SavedModel& saved, Json::Value& header);

}  // namespace bayesmf::detail
