// A first block has so few input channels that transforms would cost more than they save. Its
// products are summed as they are, and u keeps a matrix for each tap.
#pragma once

#include "filters.h"
#include "pool.h"
#include "scratch.h"

namespace conv_pool {

template <int Pack>
constexpr int kMostDirect = Pack == 1 ? 2 : 1;  // Input channels.
constexpr int kDirectTiles = 128;               // Of a strip.

// Rows of pixels, `row` floats apart.
struct Pixels {
  const float* data;
  int64_t row;
};

// Returns the pixels that a strip reads. If they reach beyond x, they are a copy with zeros there.
inline Pixels PixelsOf(const Shape& s, const Strip& strip, const float* x, float* spare) {
  const Reach reach(s, strip, 0);
  const int width = 4 * strip.tiles + 2;
  if (reach.Has(s, 0, 0) && reach.Has(s, s.read_h - 1, width - 1))
    return {x + reach.corner, reach.row};
  const int first = std::max(-reach.left, 0), end = std::min(s.width - reach.left, width);
  std::fill_n(spare, s.read_h * width * s.x_floats, 0.f);
  for (int r = 0; r < s.read_h; ++r) {
    if (reach.Has(s, r, first))
      std::copy_n(x + reach.At(s, r, first), (end - first) * s.x_floats,
                  spare + (r * width + first) * s.x_floats);
  }
  return {spare, width * s.x_floats};
}

// Calls f(tap, row, column, input) for each product of one input channel in a tile.
template <int KernelH, int Pack, int In, class F>
INLINE void ForEachProduct(Pixels x, int64_t tile, int channel, F f) {
  constexpr int kRows = TileRows(KernelH);
  const float* corner = x.data + (4 * tile * In + channel) * Pack;
  UNROLL for (int r = 0; r < kRows + KernelH - 1; ++r) {
    UNROLL for (int c = 0; c < 6; ++c) {
      const Floats input = InRegister(Repeat<Pack>(corner + r * x.row + c * In * Pack));
      UNROLL for (int tap = 0; tap < 3 * KernelH; ++tap) {
        const int row = r - tap / 3, column = c - tap % 3;
        if (0 <= row && row < kRows && 0 <= column && column < 4) f(tap, row, column, input);
      }
    }
  }
}

template <int KernelH, int Pack, int In>
NOINLINE void ConvolveStrip(const Shape& s, const Strip& strip, Pixels x,
                            const Scratch& own, float* y, Bytes* winners) {
  constexpr int kRows = TileRows(KernelH), kTaps = 3 * KernelH;
  for (int q = 0; q < s.y_vectors; ++q) {
    Floats taps[In][kTaps];
    UNROLL for (int i = 0; i < In; ++i)
      UNROLL for (int tap = 0; tap < kTaps; ++tap) taps[i][tap] = own.u.At(tap, i)[q];
    auto convolve = [&](int tile, Tile<kRows>& z) ALWAYS {
      UNROLL for (int i = 0; i < In; ++i) {
        auto add = [&](int tap, int r, int c, Floats input) ALWAYS {
          z[r][c] = i || tap ? z[r][c] + input * taps[i][tap] : input * taps[i][tap];
        };
        ForEachProduct<KernelH, Pack, In>(x, tile, i, add);
      }
    };
    Pool<kRows>(s, strip, own.bias.data[q], {s, q, y, winners}, own.strip, convolve);
  }
}

template <int KernelH, int Pack, int In>
NOINLINE void CorrelateStrip(const Shape& s, const Strip& strip, Pixels x,
                             const float* dy, const Bytes* winners, const Scratch& own) {
  constexpr int kRows = TileRows(KernelH), kTaps = 3 * KernelH;
  constexpr int kSets = KernelH == 1 ? 2 : 1;  // With only three sums, each product would wait.
  for (int q = 0; q < s.y_vectors; ++q) {
    for (int i = 0; i < In; ++i) {
      Floats sums[kSets][kTaps], total = {};
      UNROLL for (int k = 0; k < kSets * kTaps; ++k) sums[k % kSets][k / kSets] = Floats{};
      auto correlate = [&](int tile, const Tile<kRows>& dz) ALWAYS {
        UNROLL for (const auto& row : dz) total += (row[0] + row[1]) + (row[2] + row[3]);
        auto add = [&](int tap, int r, int c, Floats input) ALWAYS {
          sums[c % kSets][tap] += input * dz[r][c];
        };
        ForEachProduct<KernelH, Pack, In>(x, tile, i, add);
      };
      Unpool<kRows>(s, strip, {s, q, dy, winners}, own.strip, correlate);
      if (i == 0) own.bias.data[q] += total;
      UNROLL for (int k = 0; k < kSets * kTaps; ++k)
        own.u.At(k / kSets, i)[q] += sums[k % kSets][k / kSets];
    }
  }
}

// Calls f(strip, its pixels, the number of input channels as a constant) for each strip.
template <int Pack, class F>
INLINE void ForEachStrip(const Shape& s, const float* x, const Scratch& own, F f) {
  WithConstant<kMostDirect<Pack>>(s.in, [&](auto in) {
    ForEachBlock(s, kDirectTiles, [&](const std::vector<Strip>& strips, int) {
      for (const Strip& strip : strips) f(strip, PixelsOf(s, strip, x, (float*)own.edge), in);
    });
  });
}

template <int KernelH, int Pack>
void ForwardDirect(const Shape s, const float* x, const float* w, const float* b, float* y,
                   Bytes* winners) {
  const Scratch own(s, kDirectTiles);
  Spread<Pack>({b, 0, 0}, 1, 1, s.out, own.bias);
  Spread<Pack>({w, s.in * s.out, s.out}, 3 * KernelH, s.in, s.out, own.u);
  ForEachStrip<Pack>(s, x, own, [&](const Strip& strip, Pixels pixels, auto in) {
    ConvolveStrip<KernelH, Pack, in>(s, strip, pixels, own, y, winners);
  });
}

template <int KernelH, int Pack>
void BackwardDirect(const Shape s, const float* x, const Bytes* winners, const float* dy, float* dw,
                    float* db) {
  const Scratch own(s, kDirectTiles);
  own.ClearGradients();
  ForEachStrip<Pack>(s, x, own, [&](const Strip& strip, Pixels pixels, auto in) {
    CorrelateStrip<KernelH, Pack, in>(s, strip, pixels, dy, winners, own);
  });
  Gather<Pack>(own.u, 3 * KernelH, s.in, s.out, dw);
  Gather<Pack>(own.bias, 1, 1, s.out, db);
}

}  // namespace conv_pool
