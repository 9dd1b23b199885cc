// The options of a fit, as the `parameters` of the estimator that they are in Python.
#pragma once

#include "archive.hpp"
#include "bayesmf/model_file.hpp"

namespace bayesmf::detail {

// Sets what the file has. Python's lists of columns may hold labels, so those are left alone.
void read_parameters(const Archive& archive, AnyOptions& options);

// A parameter that the header has already stays as it is, unless the option has been changed.
void write_parameters(AnyOptions options, const AnyOptions& unchanged, Archive& archive);

}  // namespace bayesmf::detail
