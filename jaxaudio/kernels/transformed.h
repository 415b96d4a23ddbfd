// Takes a strip to Winograd's points and back. There, a row of each matrix is one tile.
//
//   forward:   x -> v     m -> y
//   backward:  dy -> dm   dv -> dx
#pragma once

#include "pool.h"
#include "scratch.h"
#include "winograd.h"

namespace conv_pool {

using namespace winograd;

template <int KernelH>
NOINLINE void TransformInputs(const Shape s, const Strip strip, const float* x,
                              const Matrices<Floats> v) {
  for (int tile = 0; tile < strip.tiles; ++tile) {
    const Reach reach(s, strip, tile);
    auto transform = [&](auto is_inside) ALWAYS {
      for (int q = 0; q < s.x_vectors; ++q) {
        const int count = is_inside ? LANES : s.x_floats - q * LANES;
        Floats* to = v.At(0, strip.first + tile) + q;
        int64_t at = reach.corner + q * LANES;
        auto get = [&](int r, int c) ALWAYS {  // It is called row by row.
          at = InRegister(at + (c ? s.x_floats : r ? reach.row - 5 * s.x_floats : 0));
          if (r >= 2 && c < 4) Prefetch(x, at + 4 * reach.row);  // What is new to the tile below.
          if (!is_inside && !reach.Has(s, r, c)) return Floats{};
          return Load(x + at, count);
        };
        auto put = [&](int r, int c, Floats value) ALWAYS { to[(6 * r + c) * v.point] = value; };
        Apply<KernelH>(Inputs, get, put);
      }
    };
    reach.IsInside(s) ? transform(std::true_type()) : transform(std::false_type());
  }
}

// Adds to dx, since tiles overlap there.
template <int KernelH>
NOINLINE void TransformInputsBack(const Shape s, const Strip strip, const Matrices<Floats> dv,
                                  float* dx) {
  for (int q = 0; q < s.x_vectors; ++q) {
    const int count = s.x_floats - q * LANES;
    for (int tile = 0; tile < strip.tiles; ++tile) {
      const Reach reach(s, strip, tile);
      const Floats* from = dv.At(0, strip.first + tile) + q;
      auto transform = [&](auto is_inside) ALWAYS {
        auto get = [&](int r, int c) ALWAYS { return from[(6 * r + c) * dv.point]; };
        int64_t at = reach.corner + q * LANES;
        auto put = [&](int r, int c, Floats value) ALWAYS {  // It is called column by column.
          at = InRegister(at + (r ? reach.row : c ? s.x_floats - (s.read_h - 1) * reach.row : 0));
          if (is_inside || reach.Has(s, r, c)) Store(dx + at, count, Load(dx + at, count) + value);
        };
        Apply<KernelH>(InputsTransposed, get, put);
      };
      reach.IsInside(s) ? transform(std::true_type()) : transform(std::false_type());
    }
  }
}

template <int KernelH>
NOINLINE void PoolProducts(const Shape& s, const Strip& strip, const Scratch& own, float* y,
                           Bytes* winners) {
  constexpr int kRows = TileRows(KernelH);
  const Matrices<Floats> m = own.m;
  for (int q = 0; q < s.y_vectors; ++q) {
    const Floats* first = m.At(0, strip.first) + q;
    auto convolve = [=](int tile, Tile<kRows>& z) ALWAYS {
      const Floats* from = first + tile * m.row;
      Apply<KernelH>(
          Outputs, [=](int r, int c) ALWAYS { return from[(6 * r + c) * m.point]; },
          [&](int r, int c, Floats value) ALWAYS { z[r][c] = value; });
    };
    Pool<kRows>(s, strip, own.bias.data[q], {s, q, y, winners}, own.strip, convolve);
  }
}

// It also adds to the gradient of the bias.
template <int KernelH>
NOINLINE void UnpoolProducts(const Shape& s, const Strip& strip, const float* dy,
                             const Bytes* winners, const Scratch& own) {
  constexpr int kRows = TileRows(KernelH);
  const Matrices<Floats> dm = own.m;
  for (int q = 0; q < s.y_vectors; ++q) {
    Floats *first = dm.At(0, strip.first) + q, total = {};
    auto transform = [=, &total](int tile, const Tile<kRows>& dz) ALWAYS {
      Floats* to = first + tile * dm.row;
      Apply<KernelH>(
          OutputsTransposed, [&](int r, int c) ALWAYS { return dz[r][c]; },
          [&](int r, int c, Floats value) ALWAYS {
            to[(6 * r + c) * dm.point] = value;
            if (r == KernelH / 2 && c == 1) total += value;  // This point is the tile's sum.
          });
    };
    Unpool<kRows>(s, strip, {s, q, dy, winners}, own.strip, transform);
    own.bias.data[q] += total;
  }
}

}  // namespace conv_pool
