// The inner loop of all three passes: a matrix product whose sums stay in registers.
#pragma once

#include "simd.h"

namespace simd {

constexpr int kMostSums = kRegisters == 32 ? 25 : 12, kMostColumns = kRegisters == 32 ? 5 : 3;
constexpr int kMostRows = 8;  // Each takes a register for its address.

// Cuts 0..total into even blocks of at most Most, which have one or two sizes. For each size it
// calls f(start, blocks, size), with a constant so that arrays of that size can live in registers.
template <int Most, class F>
INLINE void InBlocks(int total, F f) {
  const int blocks = CeilDiv(total, Most), size = total / blocks, larger = total % blocks;
  if (larger) WithConstant<Most>(size + 1, [&](auto own) { f(0, larger, own); });
  WithConstant<Most>(size, [&](auto own) { f(larger * (size + 1), blocks - larger, own); });
}

// One matrix for each point. The steps are between points, rows, and the items of a row.
template <class T>
struct Matrices {
  T* data;
  int64_t point, row, item = 1;

  T* At(int64_t at_point, int64_t at_row) const { return data + at_point * point + at_row * row; }
  Matrices Transposed() const { return {data, point, item, row}; }
};

// The same values, with a pack of floats as each item.
template <int Pack>
INLINE Matrices<const float> Packs(Matrices<Floats> m) {
  return {(const float*)m.data, m.point * LANES, m.row * LANES, Pack};
}

enum Result { kReplace, kAdd };

// At each point, c[i][j] is the sum over k < depth of a[i][k] * b[k][j]. The items of a are packs
// of floats, and those of b and c are vectors.
struct Product {
  Matrices<const float> a;
  Matrices<Floats> b, c;
  int points, rows, columns, depth;
  Result result;
};

template <int Pack, int Rows, int Columns>
INLINE void MultiplyBlock(const Product& p, const float* a, const Floats* b, Floats* c) {
  Floats sum[Rows][Columns] = {};
  int k = p.depth;
  do {
    Floats row[Columns];
    UNROLL for (int j = 0; j < Columns; ++j) row[j] = InRegister(b[j]);
    UNROLL for (int i = 0; i < Rows; ++i) {
      const Floats factor = Repeat<Pack>(a + i * p.a.row);
      UNROLL for (int j = 0; j < Columns; ++j) sum[i][j] += factor * row[j];
    }
    a += p.a.item, b += p.b.row;
  } while (--k);
  UNROLL for (int i = 0; i < Rows; ++i, c += p.c.row) {
    if (p.result == kAdd) UNROLL for (int j = 0; j < Columns; ++j) sum[i][j] += c[j];
    UNROLL for (int j = 0; j < Columns; ++j) c[j] = sum[i][j];
  }
}

template <int Pack, int Rows, int Columns>
NOINLINE void MultiplyBlocks(const Product p, int64_t top, int down, int64_t left, int across) {
  for (int64_t point = 0; point < p.points; ++point)
    for (int64_t j = left; j < left + across * Columns; j += Columns)
      for (int64_t i = top; i < top + down * Rows; i += Rows)
        MultiplyBlock<Pack, Rows, Columns>(p, p.a.At(point, i), p.b.At(point, 0) + j,
                                           p.c.At(point, i) + j);
}

template <int Pack>
NOINLINE void Multiply(const Product& p) {
  InBlocks<kMostColumns>(p.columns, [&](int left, int across, auto columns) {
    constexpr int kColumns = decltype(columns)::value;
    InBlocks<std::min(kMostSums / kColumns, kMostRows)>(p.rows, [&](int top, int down, auto rows) {
      MultiplyBlocks<Pack, rows, kColumns>(p, top, down, left, across);
    });
  });
}

}  // namespace simd
