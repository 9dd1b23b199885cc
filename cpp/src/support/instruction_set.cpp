#include "support/instruction_set.hpp"

#include <algorithm>
#include <cstdlib>
#include <iterator>

#include "bayesmf/machine.hpp"
#include "support/require.hpp"

#if BAYESMF_BUILDS_AVX2 || BAYESMF_BUILDS_AVX512
#include <cpuid.h>
#endif

namespace bayesmf {
namespace {

using detail::InstructionSet;

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
constexpr bool kIsBuilt[] = {BAYESMF_BUILDS_BASELINE, BAYESMF_BUILDS_AVX2, BAYESMF_BUILDS_AVX512};

// The widest set that the processor has, and whose registers the operating system saves.
InstructionSet widest_here() {
#if BAYESMF_BUILDS_AVX2 || BAYESMF_BUILDS_AVX512
  const auto has = [](unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; };
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0, saved = 0;
  if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !has(ecx, bit_OSXSAVE | bit_AVX | bit_FMA) ||
      !__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx)) {
    return InstructionSet::baseline;
  }
  __asm__("xgetbv" : "=a"(saved), "=d"(edx) : "c"(0));
  constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xe6;
  if (has(saved, kAvxRegisters) && has(ebx, bit_AVX2 | bit_BMI | bit_BMI2)) {
    const bool wide =
        has(saved, kAvx512Registers) &&
        has(ebx, bit_AVX512F | bit_AVX512VL | bit_AVX512DQ | bit_AVX512BW | bit_AVX512CD);
    return wide ? InstructionSet::avx512 : InstructionSet::avx2;
  }
#endif
  return InstructionSet::baseline;
}

InstructionSet choose() {
  const std::vector<std::string> usable = usable_instruction_sets();
  detail::require(
      !usable.empty(),
      "This processor can run none of the kernels that bayesmf was built with. Build it "
      "with 'baseline' among BAYESMF_INSTRUCTION_SETS.");
  const char* asked = std::getenv("BAYESMF_INSTRUCTION_SET");
  const std::string name = asked && *asked ? asked : usable.back();
  std::string listed;
  for (const std::string& one : usable) listed += (listed.empty() ? "" : ", ") + one;
  detail::require(std::count(usable.begin(), usable.end(), name) > 0,
                  "BAYESMF_INSTRUCTION_SET is '", name, "', but only these can run here: ", listed,
                  ".");
  return static_cast<InstructionSet>(std::find(kNames, std::end(kNames), name) - kNames);
}

}  // namespace

InstructionSet detail::chosen_instruction_set() {
  static const InstructionSet chosen = choose();
  return chosen;
}

std::vector<std::string> usable_instruction_sets() {
  std::vector<std::string> usable;
  for (int set = 0; set <= static_cast<int>(widest_here()); ++set) {
    if (kIsBuilt[set]) usable.emplace_back(kNames[set]);
  }
  return usable;
}

std::string instruction_set() { return kNames[static_cast<int>(detail::chosen_instruction_set())]; }

int vector_bits() {
#if (defined(__GNUC__) || defined(__clang__)) && !defined(BAYESMF_NO_SIMD)
  return 128 << static_cast<int>(detail::chosen_instruction_set());
#else
  return 0;
#endif
}

}  // namespace bayesmf
