#pragma once
#include <cstdio>
#include <cstdlib>
#define KNOB(n, v) (std::getenv(n) ? std::atof(std::getenv(n)) : (v))
