// Bias, ReLU and max-pool of a strip, for one vector of its channels, and their gradient.
//
// Each window keeps a byte that says which position won: 0 if ReLU cut them all, else k for the
// k-th. The first of equals wins.
//   winners [images, pooled_h, pooled_w, y_vectors]
//
// The usual window, 1 x 4 or 2 x 2, lies within a tile, and so does no pooling at all. These are
// worked out in registers. For any other window, the whole strip is first written out.
#pragma once

#include "tiles.h"

namespace conv_pool {

// The best of the positions that a window has seen.
struct Contest {
  Floats best, total;
  Ints winner;

  INLINE Contest(Floats value, int k) : best(value), total(value), winner(k - Ints{}) {}

  INLINE void Enter(Floats value, int k) {
    winner = value > best ? k - Ints{} : winner;
    best = Max(best, value), total += value;
  }

  INLINE void Close(Floats bias, Floats floor) {
    best += 0 * total + bias;  // Keeps NaN, or divergence would pass for silence.
    winner = best > floor ? winner : Ints{};
    best = Max(floor, best);
  }
};

// The q-th vector of each pixel of y or of dy, and of the winners, which may be null.
template <class T, class B>
struct Pooled {
  T* values;
  B* winners;
  int64_t floats, vectors;  // Of a pixel.
  int count;

  INLINE Pooled(const Shape& s, int q, T* y, B* all)
      : values(y + q * LANES), winners(all ? all + q : nullptr), floats(s.y_floats),
        vectors(s.y_vectors), count(s.y_floats - q * LANES) {}

  INLINE Floats Value(int64_t pixel) const { return Load(values + pixel * floats, count); }
  INLINE Ints Winner(int64_t pixel) const { return Widen(winners + pixel * vectors); }
  INLINE void Set(int64_t pixel, Floats value, Ints winner) const {
    Store(values + pixel * floats, count, value);
    if (winners) winners[pixel * vectors] = Narrow(winner);
  }
};

using Output = Pooled<float, Bytes>;
using Gradient = Pooled<const float, const Bytes>;

// Calls f(pixel, top, left) for each window of a tile that is in y. The corner is within the tile.
template <int Rows, int PoolH, int PoolW, class F>
INLINE void ForEachWholeWindow(const Shape& s, const Strip& strip, int tile, F f) {
  const int row = unsigned(strip.top) / PoolH, column = (unsigned(strip.left) + 4 * tile) / PoolW;
  const int64_t first = (strip.image * s.pooled_h + row) * s.pooled_w + column;
  UNROLL for (int i = 0; i < Rows / PoolH; ++i)
    UNROLL for (int j = 0; j < 4 / PoolW; ++j)
      if (__builtin_expect((!i || row + i < s.pooled_h) && (!j || column + j < s.pooled_w), 1))
        f(first + i * s.pooled_w + j, i * PoolH, j * PoolW);
}

// Calls f(pixel, whether it starts in this strip, each) for each window that reaches into a strip.
// each(g) calls g(place, k) for those of its positions that are in the strip [tile_h][4 * tiles].
template <class F>
INLINE void ForEachWindow(const Shape& s, const Strip& strip, F f) {
  const int width = 4 * strip.tiles, first_column = strip.left / s.pool_w;
  const int rows = std::min(CeilDiv(strip.top + s.tile_h, s.pool_h), s.pooled_h);
  const int columns = std::min(CeilDiv(strip.left + width, s.pool_w), s.pooled_w);
  for (int row = strip.top / s.pool_h; row < rows; ++row) {
    for (int column = first_column; column < columns; ++column) {
      const int top = row * s.pool_h - strip.top, left = column * s.pool_w - strip.left;
      const int64_t pixel = (strip.image * s.pooled_h + row) * s.pooled_w + column;
      f(pixel, top >= 0 && left >= 0, [&](auto g) ALWAYS {
        for (int i = std::max(-top, 0); i < std::min(s.tile_h - top, s.pool_h); ++i)
          for (int j = std::max(-left, 0); j < std::min(width - left, s.pool_w); ++j)
            g((top + i) * width + left + j, i * s.pool_w + j + 1);
      });
    }
  }
}

NOINLINE void PoolStrip(const Shape s, const Strip strip, const Floats* z, Floats bias,
                        const Output y) {
  ForEachWindow(s, strip, [&](int64_t pixel, bool starts, auto each) ALWAYS {
    Contest own(-INFINITY - Floats{}, 0);
    own.total = Floats{};
    each([&](int place, int k) ALWAYS { own.Enter(z[place], k); });
    own.Close(bias, s.floor - Floats{});
    if (starts) return y.Set(pixel, own.best, own.winner);
    // An earlier strip had a part of this window.
    const Floats old = y.Value(pixel);
    const Ints was = y.winners ? y.Winner(pixel) : Ints{};
    const Ints stays = (old > own.best) | (old != old) | ((old == own.best) & (was < own.winner));
    y.Set(pixel, stays ? old : own.best, stays ? was : own.winner);
  });
}

NOINLINE void UnpoolStrip(const Shape s, const Strip strip, const Gradient dy, Floats* dz) {
  std::fill_n(dz, s.tile_h * 4 * strip.tiles, Floats{});
  ForEachWindow(s, strip, [&](int64_t pixel, bool, auto each) ALWAYS {
    const Floats gradient = dy.Value(pixel);
    const Ints winner = dy.Winner(pixel);
    each([&](int place, int k) ALWAYS { dz[place] = winner == k ? gradient : Floats{}; });
  });
}

// Calls whole(pool_h, pool_w) with constants if windows lie within tiles, and else other().
template <int Rows, class Whole, class Other>
INLINE void ByWindow(const Shape& s, Whole whole, Other other) {
  constexpr int kHeight = Rows == 1 ? 1 : 2, kWidth = 4 / kHeight;
  if (__builtin_expect(s.pool_h == kHeight && s.pool_w == kWidth, 1))
    return whole(Constant<kHeight>(), Constant<kWidth>());
  s.pool_h == 1 && s.pool_w == 1 ? whole(Constant<1>(), Constant<1>()) : other();
}

// Pools a strip, where convolve(tile) gives a `Tile`. `spare` has room for the whole strip.
template <int Rows, class Convolve>
INLINE void Pool(const Shape s, const Strip strip, const Floats bias, const Output y, Floats* spare,
                 Convolve convolve) {
  const Floats floor = s.floor - Floats{};
  for (int tile = 0; tile < strip.tiles; ++tile) {
    Tile<Rows> z;
    convolve(tile, z);
    auto whole = [&](auto pool_h, auto pool_w) ALWAYS {
      auto pool = [&](int64_t pixel, int top, int left) ALWAYS {
        Contest own(z[top][left], 1);
        UNROLL for (int k = 1; k < pool_h * pool_w; ++k)
          own.Enter(z[top + k / pool_w][left + k % pool_w], k + 1);
        own.Close(bias, floor);
        y.Set(pixel, own.best, own.winner);
      };
      ForEachWholeWindow<Rows, pool_h, pool_w>(s, strip, tile, pool);
    };
    ByWindow<Rows>(s, whole, [&]() ALWAYS {
      UNROLL for (int k = 0; k < 4 * Rows; ++k)
        spare[4 * (k / 4 * strip.tiles + tile) + k % 4] = z[k / 4][k % 4];
    });
  }
  ByWindow<Rows>(s, [](auto...) {}, [&]() ALWAYS { PoolStrip(s, strip, spare, bias, y); });
}

// Calls take(tile, its gradient) for each tile of a strip.
template <int Rows, class Take>
INLINE void Unpool(const Shape s, const Strip strip, const Gradient dy, Floats* spare, Take take) {
  ByWindow<Rows>(s, [](auto...) {}, [&]() ALWAYS { UnpoolStrip(s, strip, dy, spare); });
  for (int tile = 0; tile < strip.tiles; ++tile) {
    Tile<Rows> dz;
    UNROLL for (int k = 0; k < 4 * Rows; ++k) dz[k / 4][k % 4] = Floats{};
    auto whole = [&](auto pool_h, auto pool_w) ALWAYS {
      auto unpool = [&](int64_t pixel, int top, int left) ALWAYS {
        const Floats gradient = dy.Value(pixel);
        const Ints winner = dy.Winner(pixel);
        UNROLL for (int k = 0; k < pool_h * pool_w; ++k)
          dz[top + k / pool_w][left + k % pool_w] = winner == k + 1 ? gradient : Floats{};
      };
      ForEachWholeWindow<Rows, pool_h, pool_w>(s, strip, tile, unpool);
    };
    ByWindow<Rows>(s, whole, [&]() ALWAYS {
      UNROLL for (int k = 0; k < 4 * Rows; ++k)
        dz[k / 4][k % 4] = spare[4 * (k / 4 * strip.tiles + tile) + k % 4];
    });
    take(tile, dz);
  }
}

}  // namespace conv_pool
