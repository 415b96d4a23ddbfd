// Vectors as wide as this CPU's, and their loads and stores. All else is portable.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

#if defined(__AVX512F__)
#include <immintrin.h>
#define LANES 16
#elif defined(__AVX2__)
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif

#define ALWAYS __attribute__((always_inline))
#define INLINE inline ALWAYS
#define NOINLINE inline __attribute__((noinline))
#define UNROLL _Pragma("GCC unroll 16")

namespace simd {

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(LANES), aligned(1)));

#if defined(__AVX512F__) || defined(__aarch64__)
constexpr int kRegisters = 32;
#else
constexpr int kRegisters = 16;
#endif

template <int N>
using Constant = std::integral_constant<int, N>;

constexpr int CeilDiv(int a, int b) { return (a + b - 1) / b; }

// Calls f with n as a compile-time constant, if it is from 1 to Most.
template <int Most, class F>
INLINE void WithConstant(int n, F f) {
  if (n == Most) return f(Constant<Most>());
  if constexpr (Most > 1) WithConstant<Most - 1>(n, f);
}

// Stops GCC from loading v again for each instruction that uses it.
INLINE Floats InRegister(Floats v) {
#if LANES > 4
  asm("" : "+v"(v));
#endif
  return v;
}

// Returns b if either is NaN. GCC does not always see that this is one instruction.
INLINE Floats Max(Floats a, Floats b) {
#if LANES == 16
  return _mm512_max_ps(a, b);
#elif LANES == 8
  return _mm256_max_ps(a, b);
#else
  return a > b ? a : b;
#endif
}

// Stops GCC from working out all of a tile's offsets beforehand, and keeping them on the stack.
INLINE int64_t InRegister(int64_t offset) {
  asm("" : "+r"(offset));
  return offset;
}

// Fills a vector with copies of 1 or 4 floats. Either costs no more than a plain load.
template <int Count>
INLINE Floats Repeat(const float* from) {
  if constexpr (Count == 1) return *from - Floats{};
#if LANES == 16
  return _mm512_broadcast_f32x4(_mm_loadu_ps(from));
#elif LANES == 8
  return _mm256_broadcast_ps((const __m128*)from);
#else
  return Floats{from[0], from[1], from[2], from[3]};
#endif
}

// These two touch only the first `count` floats, or a whole vector. The rest load as zero.
INLINE Floats Load(const float* from, int count) {
  Floats value = {};
  if (count >= LANES) return std::memcpy(&value, from, sizeof value), value;
#if LANES == 16
  value = _mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif LANES == 8
  value = _mm256_maskload_ps(from, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
  for (int i = 0; i < count; ++i) value[i] = from[i];
#endif
  return value;
}

INLINE void Store(float* to, int count, Floats value) {
  if (count >= LANES) return void(std::memcpy(to, &value, sizeof value));
#if LANES == 16
  _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
#elif LANES == 8
  _mm256_maskstore_ps(to, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count), value);
#else
  for (int i = 0; i < count; ++i) to[i] = value[i];
#endif
}

// Starts to fetch an item into the cache. It need not be within the array.
template <class T>
INLINE void Prefetch(const T* array, int64_t item) {
  __builtin_prefetch((const void*)(uintptr_t(array) + item * sizeof(T)), 0, 2);
}

// GCC would convert these lane by lane.
INLINE Ints Widen(const Bytes* from) {
#if LANES == 16
  return Ints(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i*)from)));
#elif LANES == 8
  return Ints(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)from)));
#else
  return __builtin_convertvector(*from, Ints);
#endif
}

INLINE Bytes Narrow(Ints v) {
#if LANES == 8
  const __m128i high = _mm256_extracti128_si256(__m256i(v), 1);
  const __m128i half = _mm_packs_epi32(_mm256_castsi256_si128(__m256i(v)), high);
  return Bytes(_mm_cvtsi128_si64(_mm_packus_epi16(half, half)));
#else
  return __builtin_convertvector(v, Bytes);
#endif
}

}  // namespace simd
