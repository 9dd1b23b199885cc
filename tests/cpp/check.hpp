#pragma once

#include <doctest/doctest.h>

#include <stdexcept>

// The call throws std::invalid_argument with these words in its message.
#define CHECK_REFUSED(call, words) \
  CHECK_THROWS_WITH_AS(call, doctest::Contains(words), std::invalid_argument)
