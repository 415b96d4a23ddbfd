// Cuts a batch into patches, and moves LANES of them at a time between arrays and vector lanes.
//
// Arrays are row-major with channels last. A waveform is an image of height 1.
//   x [batch, height, width, in]    w [kernel_h, 3, in, out]    y [batch, pooled_h, pooled_w, out]
#pragma once

#include "simd.h"

namespace conv_pool {

using namespace simd;

// A cell is four adjacent positions of the convolution. A patch is `rows` rows of `across` cells,
// and holds whole pooling windows.
struct Shape {
  int batch, height, width, in, kernel_h, out, pool_h, pool_w, rows, across;
  float floor;  // Of the output: 0 for ReLU, or minus infinity for none.
  int pooled_h = (height - kernel_h + 1) / pool_h, pooled_w = (width - 2) / pool_w;
  int cells = rows * across;
  // What a patch reads of x and writes of y. In lanes, a row is padded to whole transposes.
  int x_rows = rows + kernel_h - 1, x_row = CeilDiv((4 * across + 2) * in, LANES) * LANES;
  int y_rows = rows / pool_h, y_columns = 4 * across / pool_w;
  int y_row = CeilDiv(y_columns * out, LANES) * LANES;
  // A group's winners: for each four channels and each window, one word in each lane.
  int words = CeilDiv(out, 4) * y_rows * y_columns * LANES;
  long patches = long(batch) * CeilDiv(pooled_h, y_rows) * CeilDiv(pooled_w, y_columns);
  long all_words = (patches + LANES - 1) / LANES * words;
};

// Where each lane's patch lies in one array. Patches at an edge are smaller; spare ones are empty.
struct Places {
  long stride, end = 0, start[LANES] = {};
  int rows[LANES] = {}, floats[LANES] = {};

  void Set(int lane, long row, long offset, int height, int width) {
    start[lane] = row * stride + offset, rows[lane] = height, floats[lane] = width;
    end = start[lane] + (height - 1) * stride + width;
  }
};

// Calls f(places in x, places in y) for each group of LANES patches.
template <class F>
INLINE void ForEachGroup(const Shape& s, F f) {
  for (long example = 0, top = 0, left = 0; example < s.batch;) {  // In pooled positions.
    Places x{long(s.width) * s.in}, y{long(s.pooled_w) * s.out};
    for (int lane = 0; lane < LANES && example < s.batch; ++lane) {
      const int rows = std::min<int>(s.y_rows, s.pooled_h - top);
      const int columns = std::min<int>(s.y_columns, s.pooled_w - left);
      x.Set(lane, example * s.height + top * s.pool_h, left * s.pool_w * s.in,
            rows * s.pool_h + s.kernel_h - 1, (columns * s.pool_w + 2) * s.in);
      y.Set(lane, example * s.pooled_h + top, left * s.out, rows, columns * s.out);
      if ((left += columns) == s.pooled_w) left = 0, top += rows;
      if (top == s.pooled_h) top = 0, ++example;
    }
    f(x, y);
  }
}

enum Direction { kToLanes, kFromLanes, kAddFromLanes };

// Moves the patches between their array and lanes[rows][length]. Beyond an edge, lanes get zeros.
template <Direction Way, class T>
NOINLINE void Move(T* array, const Places& places, Floats* lanes, int rows, int length) {
  for (int row = 0; row < rows; ++row) {
    int count[LANES];
    for (int l = 0; l < LANES; ++l) count[l] = row < places.rows[l] ? places.floats[l] : 0;
    for (int i = 0; i < length; i += LANES, lanes += LANES) {
      T* here = array + row * places.stride + i;
      Floats v[LANES];
      UNROLL for (int l = 0; l < LANES; ++l)
        v[l] = Way == kToLanes ? LoadSome(here + places.start[l], count[l] - i) : lanes[l];
      Transpose(v);
      UNROLL for (int l = 0; l < LANES; ++l) {
        if constexpr (Way == kToLanes) {
          lanes[l] = v[l];
        } else {
          if (Way == kAddFromLanes) v[l] += LoadSome(here + places.start[l], count[l] - i);
          StoreSome(here + places.start[l], count[l] - i, v[l]);
        }
      }
    }
  }
}

}  // namespace conv_pool
