// Packs of numbers as wide as the instruction set's registers. They are the vector extension of GCC
// and Clang; with another compiler a pack is one number, and the same code runs unvectorised.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>
#include <new>
#include <type_traits>
#include <vector>

#include "support/kernel.hpp"
#include "support/numbers.hpp"

#if (defined(__GNUC__) || defined(__clang__)) && !defined(BAYESMF_NO_SIMD)
#define BAYESMF_SIMD 1
#endif

namespace bayesmf::detail {
BAYESMF_BEGIN_KERNELS
namespace simd {

#if defined(__AVX512F__)
inline constexpr int kBytes = 64, kRegisters = 32;
#elif defined(__AVX__)
inline constexpr int kBytes = 32, kRegisters = 16;
#elif defined(__aarch64__)
inline constexpr int kBytes = 16, kRegisters = 32;
#else
inline constexpr int kBytes = 16, kRegisters = 16;
#endif

template <class T>
struct PackOf {
#ifdef BAYESMF_SIMD
  // Unless it is spelled out, GCC tells the standard library of the baseline's alignment.
  typedef T type __attribute__((vector_size(kBytes), aligned(kBytes)));
#else
  using type = T;
#endif
};
template <class T>
using Pack = typename PackOf<T>::type;
template <class T>
inline constexpr Index kLanes = sizeof(Pack<T>) / sizeof(T);

template <class P>
struct AlignedAllocator {
  using value_type = P;
  AlignedAllocator() = default;
  template <class Other>
  AlignedAllocator(const AlignedAllocator<Other>&) {}
  P* allocate(std::size_t n) {
    return static_cast<P*>(operator new(n * sizeof(P), std::align_val_t{kBytes}));
  }
  void deallocate(P* packs, std::size_t) { operator delete(packs, std::align_val_t{kBytes}); }
  bool operator==(const AlignedAllocator&) const { return true; }
  bool operator!=(const AlignedAllocator&) const { return false; }
};
// Use this for std::vector<Pack<T>>, which would lose the alignment, as GCC warns.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"
template <class T>
using PackVector = std::vector<Pack<T>, AlignedAllocator<Pack<T>>>;
#pragma GCC diagnostic pop

template <class To, class From>
BAYESMF_INLINE To bit_cast(From from) {
  To to;
  std::memcpy(&to, &from, sizeof to);
  return to;
}

template <class T>
BAYESMF_INLINE Pack<T> load(const T* from) {
  Pack<T> pack;
  std::memcpy(&pack, from, sizeof pack);
  return pack;
}

template <class T>
BAYESMF_INLINE void store(T* to, Pack<T> pack) {
  std::memcpy(to, &pack, sizeof pack);
}

template <class T>
BAYESMF_INLINE Pack<T> splat(T value) {
  return value - Pack<T>{};
}

template <class P>
BAYESMF_INLINE P max(P a, P b) {
  return a > b ? a : b;
}

template <class T>
BAYESMF_INLINE double sum(Pack<T> pack) {
  T lanes[kLanes<T>];
  store(lanes, pack);
  double total = 0.0;
  for (const T lane : lanes) total += lane;
  return total;
}

template <class T>
BAYESMF_INLINE Pack<T> sqrt(Pack<T> x) {
#if defined(BAYESMF_SIMD) && defined(__AVX512F__)
  // The masked forms spare GCC 12 a false warning about an uninitialised value.
  if constexpr (sizeof(T) == 8) return _mm512_maskz_sqrt_pd(0xff, x);
  if constexpr (sizeof(T) == 4) return _mm512_maskz_sqrt_ps(0xffff, x);
#elif defined(BAYESMF_SIMD) && defined(__AVX__)
  if constexpr (sizeof(T) == 8) return _mm256_sqrt_pd(x);
  if constexpr (sizeof(T) == 4) return _mm256_sqrt_ps(x);
#else
  T lanes[kLanes<T>];
  store(lanes, x);
  for (T& lane : lanes) lane = std::sqrt(lane);
  return load(lanes);
#endif
}

template <class T>
struct Format {
  using Bits = std::conditional_t<sizeof(T) == 8, std::uint64_t, std::uint32_t>;
  static constexpr int kMantissa = sizeof(T) == 8 ? 52 : 23;
  static constexpr Bits kBias = sizeof(T) == 8 ? 1023 : 127;
  // Adding this leaves a small number's nearest integer in the sum's low bits.
  static constexpr T kRounder = T(1.5) * T(Bits{1} << kMantissa);
};

inline constexpr double kLogTwo = 0.69314718055994530942;

// exp(x) for x <= 0, as 2^k exp(r) with |r| <= log(2) / 2 and a Taylor series. The absolute error
// is below 1e-14 (2e-7 in float), and the result is exactly 0 where it would be subnormal.
template <class T>
BAYESMF_INLINE Pack<T> exp_nonpositive(Pack<T> x) {
  using F = Format<T>;
  constexpr int kDegree = sizeof(T) == 8 ? 11 : 6;
  constexpr T kInverseFactorial[] = {
      T(1.0),      T(1.0),       T(1. / 2),     T(1. / 6),      T(1. / 24),      T(1. / 120),
      T(1. / 720), T(1. / 5040), T(1. / 40320), T(1. / 362880), T(1. / 3628800), T(1. / 39916800)};
  x = max(x, splat(T(-kLogTwo * F::kBias)));
  const Pack<T> shifted = x * T(1 / kLogTwo) + F::kRounder;
  const Pack<T> r = x - (shifted - F::kRounder) * T(kLogTwo);
  Pack<T> series = splat(kInverseFactorial[kDegree]);
  for (int i = kDegree - 1; i >= 0; --i) series = series * r + kInverseFactorial[i];
  const auto power = (bit_cast<Pack<typename F::Bits>>(shifted) + F::kBias) << F::kMantissa;
  return series * bit_cast<Pack<T>>(power);
}

// log(x) for a positive normal x = 2^k f, with f near 1 and log f = 2 atanh((f - 1) / (f + 1)).
template <class T>
BAYESMF_INLINE Pack<T> log(Pack<T> x) {
  using F = Format<T>;
  using Bits = typename F::Bits;
  constexpr int kTerms = sizeof(T) == 8 ? 10 : 5;
  const auto exponent = bit_cast<Pack<Bits>>(x * T(1.4142135623730951)) >> F::kMantissa;
  const auto f =
      bit_cast<Pack<T>>(bit_cast<Pack<Bits>>(x) - ((exponent - F::kBias) << F::kMantissa));
  const Pack<T> k =
      bit_cast<Pack<T>>(exponent + bit_cast<Bits>(F::kRounder)) - (F::kRounder + T(F::kBias));
  const Pack<T> z = (f - T(1)) / (f + T(1));
  Pack<T> series{};
  for (int i = kTerms - 1; i >= 0; --i) series = series * (z * z) + T(2.0 / (2 * i + 1));
  return k * T(kLogTwo) + z * series;
}

}  // namespace simd
BAYESMF_END_KERNELS

namespace simd = BAYESMF_SET::simd;

}  // namespace bayesmf::detail
