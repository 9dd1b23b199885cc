// The whole public interface.
#pragma once

#include "bayesmf/fit.hpp"
#include "bayesmf/special.hpp"
#include "bayesmf/stream.hpp"
