// Moves weights and their gradients between their arrays and the vectors that products use.
//
// In vectors, a weight is repeated for each clip of a pack, and a row ends in zeros.
#pragma once

#include "products.h"
#include "winograd.h"

namespace conv_pool {

using namespace simd;
using namespace winograd;

// Reads so many matrices. Their items need not be adjacent, so it can also transpose.
template <int Pack>
NOINLINE void Spread(Matrices<const float> from, int count, int rows, int columns,
                     Matrices<Floats> to) {
  for (int n = 0; n < count; ++n) {
    for (int q = 0, left = 0; left < columns; ++q, left += LANES / Pack) {
      const int items = std::min(columns - left, LANES / Pack);
      for (int row = 0; row < rows; ++row) {
        if (Pack == 1 && from.item == 1) {
          to.At(n, row)[q] = Load(from.At(n, row) + left, items);
          continue;
        }
        float* lanes = (float*)&(to.At(n, row)[q] = Floats{});
        for (int c = 0; c < items; ++c)
          std::fill_n(lanes + c * Pack, Pack, from.At(n, row)[(left + c) * from.item]);
      }
    }
  }
}

// Writes so many matrices, in which each item is the sum over a pack.
template <int Pack>
NOINLINE void Gather(Matrices<Floats> from, int count, int rows, int columns, float* to) {
  for (int n = 0; n < count; ++n) {
    for (int row = 0; row < rows; ++row) {
      const float* lanes = (const float*)from.At(n, row);
      for (int c = 0; c < columns; ++c, lanes += Pack)
        *to++ = Pack == 1 ? lanes[0] : (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
    }
  }
}

// These two work in place, from a matrix for each tap to one for each point, and back.
template <int KernelH>
NOINLINE void TransformFilter(Matrices<Floats> u, int rows) {
  for (Floats* at = u.data; at < u.At(0, rows); ++at)
    Apply<KernelH>(
        Filter, [=](int r, int c) ALWAYS { return at[(3 * r + c) * u.point]; },
        [=](int r, int c, Floats value) ALWAYS { at[(6 * r + c) * u.point] = value; });
}

template <int KernelH>
NOINLINE void TransformFilterBack(Matrices<Floats> du, int rows) {
  for (Floats* at = du.data; at < du.At(0, rows); ++at)
    Apply<KernelH>(
        FilterTransposed, [=](int r, int c) ALWAYS { return at[(6 * r + c) * du.point]; },
        [=](int r, int c, Floats value) ALWAYS { at[(3 * r + c) * du.point] = value; });
}

}  // namespace conv_pool
