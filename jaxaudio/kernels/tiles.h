// The arrays' layout, and how the convolution is cut into tiles.
//
// Arrays are row-major with channels last. A waveform is an image of height 1.
//   x [images, height, width, in, pack]    y [images, pooled_h, pooled_w, out, pack]
//   w [kernel_h, 3, in, out]
// An image holds a pack of 1 or 4 clips. A vector holds part of one pixel, so ten channels of one
// clip would leave a third of 16 lanes idle, where ten channels of four clips nearly fill 48.
#pragma once

#include <array>
#include <vector>

#include "simd.h"

namespace conv_pool {

using namespace simd;

// A tile is the convolution at 1 x 4 or 4 x 4 positions, for one vector of channels.
template <int Rows>
using Tile = Floats[Rows][4];

constexpr int TileRows(int kernel_h) { return kernel_h == 1 ? 1 : 4; }

struct Shape {
  int images, height, width, in, pack, kernel_h, out, pool_h, pool_w, pooled_h, pooled_w;
  bool padded;  // Whether the kernel's middle, and not its corner, starts at the first pixel.
  float floor;  // Of the output: 0 for ReLU, or minus infinity for none.
  int x_floats = in * pack, x_vectors = CeilDiv(x_floats, LANES);  // Of a pixel.
  int y_floats = out * pack, y_vectors = CeilDiv(y_floats, LANES);
  int tile_h = TileRows(kernel_h);
  int read_h = tile_h + kernel_h - 1, points = 6 * read_h;  // A tile reads rows of 6 pixels.
  int down = CeilDiv(pooled_h * pool_h, tile_h), across = CeilDiv(pooled_w * pool_w, 4);  // Tiles.
  int64_t x_size = int64_t(images) * height * width * x_floats;
  int64_t winner_bytes = int64_t(images) * pooled_h * pooled_w * y_vectors * LANES;
};

// Adjacent tiles of one row. The corner is a position of the convolution.
struct Strip {
  int64_t image;
  int top, left, tiles;
  int first;  // The place of its first tile in its block.
};

// Calls f(strips, tiles) for each block of up to `most` tiles, which may be of several images.
template <class F>
INLINE void ForEachBlock(const Shape& s, int most, F f) {
  std::vector<Strip> strips;
  int held = 0;
  for (int64_t image = 0; image < s.images; ++image) {
    for (int top = 0; top < s.down * s.tile_h; top += s.tile_h) {
      for (int column = 0; column < s.across;) {
        const int tiles = std::min(s.across - column, most - held);
        strips.push_back({image, top, 4 * column, tiles, held});
        column += tiles, held += tiles;
        if (held == most) f(strips, held), strips.clear(), held = 0;
      }
    }
  }
  if (held) f(strips, held);
}

// The pixels of x that a tile reads. Some may lie beyond its edges, and count as zeros.
struct Reach {
  int top, left;
  int64_t corner, row;  // In floats: where the first pixel is, or would be, and the step of a row.

  INLINE Reach(const Shape& s, const Strip& strip, int tile)
      : top(strip.top - s.padded * (s.kernel_h / 2)), left(strip.left + 4 * tile - s.padded),
        corner(((strip.image * s.height + top) * s.width + left) * s.x_floats),
        row(int64_t(s.width) * s.x_floats) {}

  INLINE int64_t At(const Shape& s, int r, int c) const {
    return corner + r * row + c * s.x_floats;
  }

  INLINE int64_t End(const Shape& s) const { return At(s, s.read_h - 1, 6); }

  INLINE bool Has(const Shape& s, int r, int c) const {
    return unsigned(top + r) < unsigned(s.height) && unsigned(left + c) < unsigned(s.width);
  }

  // Says whether it has them all, and a whole vector can be read at any of their channels.
  INLINE bool IsInside(const Shape& s) const {
    return Has(s, 0, 0) && Has(s, s.read_h - 1, 5) && End(s) + LANES <= s.x_size;
  }
};

}  // namespace conv_pool
