// The two inner loops: small matrix products whose sums stay in registers.
#pragma once

#include "simd.h"

namespace simd {

constexpr int kWidest = LANES == 16 ? 6 : 3;  // Four times as many sums leave a few registers free.

template <int Most, class F>
INLINE void WithConstant(int n, F f) {
  if (n == Most) return f(Constant<Most>());
  if constexpr (Most > 1) WithConstant<Most - 1>(n, f);
}

// Cuts 0..total into even blocks of at most Most, and calls f(start, size) on each. The size is a
// compile-time constant, so that arrays of that size can live in registers.
template <int Most, class F>
INLINE void InBlocks(int total, F f) {
  const int blocks = CeilDiv(total, Most), small = blocks == 1 ? total : total / blocks;
  for (int start = 0, larger = total - small * blocks; start < total; --larger) {
    const int size = small + (larger > 0);
    WithConstant<Most>(size, [&](auto constant) { f(start, constant); });
    start += size;
  }
}

// Steps between rows, and between the `repeats` sets of rows that a product runs through.
template <class T>
struct Rows {
  T* data;
  long step, repeat = 0;
};

// c[i][j] = the sum over rows k < depth of a[k][i * a_item] * b[k][j], for i < M and j < N.
// With `add`, c keeps what it held.
template <int M, int N, class Item>
NOINLINE void Multiply(const Rows<const float>& a, Item a_item, const Rows<Floats>& b,
                       const Rows<Floats>& c, int depth, int repeats, bool add) {
  Floats sum[M][N] = {};
  long r = 0;
  do {
    const float* left = a.data + r * a.repeat;
    const Floats* right = b.data + r * b.repeat;
    int k = depth;
    do {
      Floats row[N];
      UNROLL for (int j = 0; j < N; ++j) row[j] = InRegister(right[j]);
      UNROLL for (int i = 0; i < M; ++i)
        UNROLL for (int j = 0; j < N; ++j) sum[i][j] += left[i * a_item] * row[j];
      left += a.step, right += b.step;
    } while (--k);
  } while (++r < repeats);
  Floats* to = c.data;
  UNROLL for (int i = 0; i < M; ++i, to += c.step) {
    if (add) UNROLL for (int j = 0; j < N; ++j) sum[i][j] += to[j];
    UNROLL for (int j = 0; j < N; ++j) to[j] = sum[i][j];
  }
}

// c[i][j] += the dot product of a[i] and b[j] over `length` vectors, lanes and all, for i < M and
// j < columns, which is a multiple of four.
template <int M>
NOINLINE void Correlate(const Floats* a, long a_step, const Floats* b, int length, float* c,
                        long columns) {
  for (int first = 0; first < columns; first += 4, b += 4 * length) {
    Floats sum[M][4] = {};
    const Floats *left = a, *right = b;
    int k = length;
    do {
      Floats column[M];
      UNROLL for (int i = 0; i < M; ++i) column[i] = InRegister(left[i * a_step]);
      UNROLL for (int j = 0; j < 4; ++j) {
        const Floats other = InRegister(right[j * long(length)]);
        UNROLL for (int i = 0; i < M; ++i) sum[i][j] += column[i] * other;
      }
      ++left, ++right;
      asm("" : "+r"(left), "+r"(right));  // Or GCC keeps a pointer for each row, and runs out.
    } while (--k);
    UNROLL for (int i = 0; i < M; ++i) {
      float* to = c + i * columns + first;
      Store(to, Load<Quad>(to) + Totals(sum[i]));
    }
  }
}

}  // namespace simd
