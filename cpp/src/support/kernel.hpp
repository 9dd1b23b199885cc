// How a kernel source is built for each instruction set, and how the rest of the core reaches it.
//
// A kernel source or header puts all of its code between BAYESMF_BEGIN_KERNELS and
// BAYESMF_END_KERNELS, after its includes. That code gets a namespace of the set's own, and it
// alone may use the set's instructions. No flag such as -mavx2 is given: the inline functions of
// the standard library and of our other headers would then be wide too, the linker would keep any
// one copy of each, and an older processor could meet a wide one.
//
// Such a function can be inlined into a kernel, but not the other way round. So a template outside
// the kernels that calls a kernel's lambda for every cell should be BAYESMF_INLINE. Implicit
// constructors count as outside too: a class with a pack as a member must declare those that it
// needs, if only as `= default`, or GCC fails with an internal error.
#pragma once

#include "support/instruction_set.hpp"

#ifndef BAYESMF_SET
#error "Only the kernel sources that cpp/cmake/Core.cmake lists may include this."
#endif

#if defined(__SSE2__) && (defined(__GNUC__) || defined(__clang__))
#include <immintrin.h>
#endif

#if defined(BAYESMF_SET_avx512)
#define BAYESMF_FEATURES "avx2,fma,bmi,bmi2,avx512f,avx512vl,avx512dq,avx512bw,avx512cd"
#elif defined(BAYESMF_SET_avx2)
#define BAYESMF_FEATURES "avx2,fma,bmi,bmi2"
#endif

#if defined(BAYESMF_FEATURES) && defined(_MSC_VER)
// With clang-cl, <immintrin.h> leaves out what no flag asks for. The order matters.
// clang-format off
#include <pmmintrin.h>
#include <tmmintrin.h>
#include <smmintrin.h>
#include <avxintrin.h>
#include <avx2intrin.h>
#include <f16cintrin.h>
#include <fmaintrin.h>
#include <avx512fintrin.h>
#include <avx512vlintrin.h>
#include <avx512bwintrin.h>
#include <avx512dqintrin.h>
// clang-format on
#endif

// What the flags would have defined. Our packs and Eigen's take their width from these.
#if defined(BAYESMF_FEATURES) && !defined(__AVX2__)
#define __AVX__ 1
#define __AVX2__ 1
#define __FMA__ 1
#endif
#if defined(BAYESMF_SET_avx512) && !defined(__AVX512F__)
#define __AVX512F__ 1
#define __AVX512DQ__ 1
#endif

#define BAYESMF_PRAGMA_OF(...) _Pragma(#__VA_ARGS__)
#define BAYESMF_PRAGMA(...) BAYESMF_PRAGMA_OF(__VA_ARGS__)
#if !defined(BAYESMF_FEATURES)
#define BAYESMF_BEGIN_WIDE
#define BAYESMF_END_WIDE
#elif defined(__clang__)
#define BAYESMF_BEGIN_WIDE \
  BAYESMF_PRAGMA(          \
      clang attribute push(__attribute__((target(BAYESMF_FEATURES))), apply_to = function))
#define BAYESMF_END_WIDE BAYESMF_PRAGMA(clang attribute pop)
#else
#define BAYESMF_BEGIN_WIDE \
  BAYESMF_PRAGMA(GCC push_options) BAYESMF_PRAGMA(GCC target(BAYESMF_FEATURES))
#define BAYESMF_END_WIDE BAYESMF_PRAGMA(GCC pop_options)
#endif

#define BAYESMF_BEGIN_KERNELS \
  BAYESMF_BEGIN_WIDE          \
  namespace BAYESMF_SET {
#define BAYESMF_END_KERNELS \
  }                         \
  BAYESMF_END_WIDE

// Begins the definition of a function that an ordinary header declares, for any source to call:
//
//   BAYESMF_KERNEL(double, total, (const Matrix& a, int threads), (a, threads)) { ... }
//
// Each set gets the body as `total_kernel`. The narrowest set also gets `total`, which chooses.
#ifndef BAYESMF_NARROWEST_SET
#define BAYESMF_KERNEL(Result, name, parameters, arguments) Result name##_kernel parameters
#else
// clang-format off
#define BAYESMF_KERNEL(Result, name, parameters, arguments)                                 \
  Result name##_kernel parameters;                                                          \
  BAYESMF_END_KERNELS                                                                       \
  namespace avx2 { Result name##_kernel parameters; }                                       \
  namespace avx512 { Result name##_kernel parameters; }                                     \
  Result name parameters {                                                                  \
    [[maybe_unused]] static const InstructionSet chosen_set = chosen_instruction_set();     \
    if constexpr (BAYESMF_BUILDS_AVX512) {                                                  \
      if (chosen_set == InstructionSet::avx512) return avx512::name##_kernel arguments;     \
    }                                                                                       \
    if constexpr (BAYESMF_BUILDS_AVX2) {                                                    \
      if (chosen_set == InstructionSet::avx2) return avx2::name##_kernel arguments;         \
    }                                                                                       \
    return BAYESMF_SET::name##_kernel arguments;                                            \
  }                                                                                         \
  BAYESMF_BEGIN_KERNELS                                                                     \
  Result name##_kernel parameters
// clang-format on
#endif
