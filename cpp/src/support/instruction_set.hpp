// Which build of the kernels runs. support/kernel.hpp says how they are built.
#pragma once

namespace bayesmf::detail {

enum class InstructionSet { baseline, avx2, avx512 };

// The same for the whole life of the process.
InstructionSet chosen_instruction_set();

}  // namespace bayesmf::detail
