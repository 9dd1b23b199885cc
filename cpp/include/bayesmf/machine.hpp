// What the library makes of the machine that it runs on.
#pragma once

#include <string>
#include <vector>

namespace bayesmf {

// The vector kernels that were built and can run here, the best last: of "baseline", "avx2" and
// "avx512". The baseline is SSE2 on x86-64, and NEON on ARM.
std::vector<std::string> usable_instruction_sets();

// The best of those, or the one that the environment variable BAYESMF_INSTRUCTION_SET names. Throws
// std::invalid_argument, as any fit then would, if that is not among them.
std::string instruction_set();

// The width of the kernels' vectors, or 0 if the compiler could build only scalar kernels.
int vector_bits();

// The threads that an option of 0 stands for: OMP_NUM_THREADS, or else one for each core.
int default_threads();

}  // namespace bayesmf
