// ReLU and max-pool of one channel of a group of patches, and their gradient.
//
// Each window keeps a byte that says which position won: 0 if ReLU cut them all, else k for the
// k-th. The first of equals wins. Four channels share a word, so no byte ever changes lanes.
#pragma once

#include <numeric>

#include "patches.h"
#include "winograd.h"

namespace conv_pool {

using namespace winograd;

constexpr int kMostPositions = 4 * 255;  // In the fewest cells that hold whole windows.

// Calls f(pool_h, pool_w), with constants for the usual windows so that they stay in registers.
template <class F>
INLINE void WithPool(const Shape& s, F f) {
  if (s.pool_h == 1 && s.pool_w == 1) return f(Constant<1>(), Constant<1>());
  if (s.pool_h == 1 && s.pool_w == 4) return f(Constant<1>(), Constant<4>());
  if (s.pool_h == 2 && s.pool_w == 2) return f(Constant<2>(), Constant<2>());
  f(s.pool_h, s.pool_w);
}

// Pools channel c, where cell(row, column) gives four positions of its convolution.
template <class Cell>
NOINLINE void Pool(const Shape s, int c, Floats* y, int32_t* winners, Cell cell) {
  WithPool(s, [&](auto pool_h, auto pool_w) ALWAYS {
    const int span = std::lcm(4, int(pool_w)), shift = c % 4 * 8;
    int32_t* word = winners + c / 4 * s.y_rows * s.y_columns * LANES;
    for (int row = 0; row < s.rows; row += pool_h, y += s.y_row) {
      Floats* to = y + c;
      for (int column = 0; column < s.across; column += span / 4) {
        Floats z[kMostPositions];
        for (int i = 0; i < pool_h; ++i)
          for (int j = 0; j < span; j += 4) Put(z + i * span + j, 1, cell(row + i, column + j / 4));
        for (int left = 0; left < span; left += pool_w, to += s.out, word += LANES) {
          Floats best = Floats{} + s.floor, total = z[left];  // ReLU is candidate number 0.
          Ints where = {};
          for (int i = 0; i < pool_h; ++i) {
            for (int j = 0; j < pool_w; ++j) {
              const Floats value = z[i * span + left + j];
              where = value > best ? Ints{} + ((i * pool_w + j + 1) << shift) : where;
              best = best > value ? best : value;
              if (i + j) total += value;
            }
          }
          *to = total == total ? best : total;  // Keeps NaN, or divergence would pass for silence.
          Store(word, shift ? where | Load<Ints>(word) : where);
        }
      }
    }
  });
}

// Calls cell(row, column, the gradients of its four positions) for each cell of channel c.
template <class Cell>
INLINE void Unpool(const Shape s, int c, const Floats* dy, const int32_t* winners, Cell cell) {
  WithPool(s, [&](auto pool_h, auto pool_w) ALWAYS {
    const int span = std::lcm(4, int(pool_w)), shift = c % 4 * 8;
    const int32_t* word = winners + c / 4 * s.y_rows * s.y_columns * LANES;
    for (int row = 0; row < s.rows; row += pool_h, dy += s.y_row) {
      const Floats* from = dy + c;
      for (int column = 0; column < s.across; column += span / 4) {
        Floats dz[kMostPositions];
        for (int left = 0; left < span; left += pool_w, from += s.out, word += LANES) {
          const Ints where = Load<Ints>(word) & (255 << shift);
          for (int i = 0; i < pool_h; ++i)
            for (int j = 0; j < pool_w; ++j)
              dz[i * span + left + j] = where == (i * pool_w + j + 1) << shift ? *from : Floats{};
        }
        for (int i = 0; i < pool_h; ++i)
          for (int j = 0; j < span; j += 4)
            cell(row + i, column + j / 4, Take<4>(dz + i * span + j, 1));
      }
    }
  });
}

}  // namespace conv_pool
