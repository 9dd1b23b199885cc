// The whole public interface.
#pragma once

#include "bayesmf/counts.hpp"
#include "bayesmf/fit.hpp"
#include "bayesmf/imputer.hpp"
#include "bayesmf/machine.hpp"
#include "bayesmf/special.hpp"
#include "bayesmf/stream.hpp"
#include "bayesmf/transformer.hpp"
