// Vectors as wide as this CPU's: loads, stores, transposes and sums. All else is portable.
#pragma once

#include <algorithm>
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
typedef float Quad __attribute__((vector_size(16)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));

template <int N>
using Constant = std::integral_constant<int, N>;

constexpr int CeilDiv(int a, int b) { return (a + b - 1) / b; }

template <class T = Floats>
INLINE T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
INLINE void Store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// Stops GCC from loading v again for each instruction that uses it.
INLINE Floats InRegister(Floats v) {
#if LANES > 4
  asm("" : "+v"(v));
#endif
  return v;
}

// These two touch only the first `count` floats, and none if it is negative. The rest load as zero.
INLINE Floats LoadSome(const float* from, int count) {
  if (__builtin_expect(count >= LANES, 1)) return Load(from);
  Floats value = {};
  if (count <= 0) return value;
#if LANES == 16
  value = _mm512_maskz_loadu_ps((1 << count) - 1, from);
#elif LANES == 8
  value = _mm256_maskload_ps(from, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count));
#else
  for (int i = 0; i < count; ++i) value[i] = from[i];
#endif
  return value;
}

INLINE void StoreSome(float* to, int count, Floats value) {
  if (__builtin_expect(count >= LANES, 1)) return Store(to, value);
  if (count <= 0) return;
#if LANES == 16
  _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
#elif LANES == 8
  _mm256_maskstore_ps(to, __m256i(Ints{0, 1, 2, 3, 4, 5, 6, 7} < count), value);
#else
  for (int i = 0; i < count; ++i) to[i] = value[i];
#endif
}

// Where lane i of a transpose's step comes from, counting a's lanes and then b's. Steps 1 and 2
// zip within groups of four lanes and larger ones swap whole groups, each in one instruction.
constexpr int Source(int step, int half, int i) {
  if (step < 4) return i / 4 * 4 + half * 2 + i % 4 / 2 + i % 2 * LANES;
  return (i & ~step) + half * step + (i & step ? LANES : 0);
}

template <int Step, int Half, int... I>
INLINE Floats Shuffle(Floats a, Floats b, std::integer_sequence<int, I...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Source(Step, Half, I)...);
#else
  return __builtin_shuffle(a, b, Ints{Source(Step, Half, I)...});
#endif
}

template <int Step = LANES / 2>
INLINE void Transpose(Floats (&v)[LANES]) {
  constexpr auto lanes = std::make_integer_sequence<int, LANES>();
  UNROLL for (int i = 0; i < LANES; ++i) {
    if (i & Step) continue;
    const Floats a = v[i], b = v[i + Step];
    v[i] = Shuffle<Step, 0>(a, b, lanes), v[i + Step] = Shuffle<Step, 1>(a, b, lanes);
  }
  if constexpr (Step > 1) Transpose<Step / 2>(v);
}

template <int Step>
INLINE Floats Fold(Floats a, Floats b) {
  constexpr auto lanes = std::make_integer_sequence<int, LANES>();
  return Shuffle<Step, 0>(a, b, lanes) + Shuffle<Step, 1>(a, b, lanes);
}

// The sums of the lanes of four vectors.
INLINE Quad Totals(const Floats (&v)[4]) {
  const Floats sums = Fold<1>(Fold<2>(v[0], v[2]), Fold<2>(v[1], v[3]));
#if LANES == 16
  const auto high = __m256(_mm512_extractf64x4_pd(__m512d(sums), 1));
  const __m256 half = _mm512_castps512_ps256(sums) + high;
  return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
#elif LANES == 8
  return _mm256_castps256_ps128(sums) + _mm256_extractf128_ps(sums, 1);
#else
  return sums;
#endif
}

inline float Total(Floats v) { return Totals({v, v, v, v})[0]; }

}  // namespace simd
