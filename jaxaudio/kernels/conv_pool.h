// max_pool(relu(convolution + bias)) and its gradients, for one CPU core and a kernel 3 wide.
//
// Three ideas make it fast:
// - The unpooled output exists only a tile at a time, in registers (pool.h).
// - A vector holds adjacent channels, just as the arrays do (tiles.h). So no value ever changes
//   lanes, within a block or from one block to the next.
// - Winograd's transform saves half of the products of a waveform, and three quarters of those of
//   an image (winograd.h). Each pass is then one matrix product at each of 6 or 36 points:
//     forward:   m [tile][out]  = v [tile][in]   x u [in][out]
//     backward:  du [in][out]  += v transposed   x dm [tile][out]
//                dv [tile][in]  = dm [tile][out] x u transposed
#pragma once

#include "direct.h"
#include "filters.h"
#include "scratch.h"
#include "transformed.h"

namespace conv_pool {

// So many tiles are multiplied together. Their values should stay in the second-level cache.
template <int KernelH>
constexpr int kBlockTiles = KernelH == 1 ? 24 : 16;

template <int KernelH, int Pack>
void ForwardOf(const Shape s, const float* x, const float* w, const float* b, float* y,
               Bytes* winners) {
  const Scratch own(s, kBlockTiles<KernelH>);
  const auto v = own.v, u = own.u, m = own.m;
  Spread<Pack>({b, 0, 0}, 1, 1, s.out, own.bias);
  Spread<Pack>({w, s.in * s.out, s.out}, 3 * KernelH, s.in, s.out, u);
  TransformFilter<KernelH>(u, s.in);
  ForEachBlock(s, kBlockTiles<KernelH>, [&](const std::vector<Strip>& strips, int tiles) {
    for (const Strip& strip : strips) TransformInputs<KernelH>(s, strip, x, v);
    Multiply<Pack>({Packs<Pack>(v), u, m, s.points, tiles, s.y_vectors, s.in, kReplace});
    for (const Strip& strip : strips) PoolProducts<KernelH>(s, strip, own, y, winners);
  });
}

template <int KernelH, int Pack>
void BackwardOf(const Shape s, const float* x, const float* w, const Bytes* winners,
                const float* dy, float* dx, float* dw, float* db) {
  const Scratch own(s, kBlockTiles<KernelH>);
  const auto v = own.v, dv = own.v, dm = own.m, du = own.u;
  own.ClearGradients();
  if (dx) {
    Spread<Pack>({w, s.in * s.out, 1, s.out}, 3 * KernelH, s.out, s.in, own.u_transposed);
    TransformFilter<KernelH>(own.u_transposed, s.out);
  }
  int64_t cleared = 0;  // dx is cleared just ahead of its use, so that it is still in cache.
  auto clear_until = [&](int64_t end) {
    if (end > cleared) std::fill(dx + std::exchange(cleared, end), dx + end, 0.f);
  };
  ForEachBlock(s, kBlockTiles<KernelH>, [&](const std::vector<Strip>& strips, int tiles) {
    for (const Strip& strip : strips) {
      TransformInputs<KernelH>(s, strip, x, v);
      UnpoolProducts<KernelH>(s, strip, dy, winners, own);
    }
    Multiply<Pack>({Packs<Pack>(v).Transposed(), dm, du, s.points, s.in, s.y_vectors, tiles, kAdd});
    if (!dx) return;
    Multiply<Pack>(
        {Packs<Pack>(dm), own.u_transposed, dv, s.points, tiles, s.x_vectors, s.out, kReplace});
    for (const Strip& strip : strips) {
      clear_until(std::min(Reach(s, strip, strip.tiles - 1).End(s), s.x_size));
      TransformInputsBack<KernelH>(s, strip, dv, dx);
    }
  });
  if (dx) clear_until(s.x_size);
  TransformFilterBack<KernelH>(du, s.in);
  Gather<Pack>(du, 3 * KernelH, s.in, s.out, dw);
  Gather<Pack>(own.bias, 1, 1, s.out, db);
}

// Calls f(kernel_h, pack) with constants.
template <class F>
INLINE void WithLayout(const Shape& s, F f) {
  auto with_pack = [&](auto kernel_h) {
    s.pack == 1 ? f(kernel_h, Constant<1>()) : f(kernel_h, Constant<4>());
  };
  s.kernel_h == 1 ? with_pack(Constant<1>()) : with_pack(Constant<3>());
}

// `winners` may be null.
inline void Forward(const Shape s, const float* x, const float* w, const float* b, float* y,
                    uint8_t* winners) {
  WithLayout(s, [&](auto kernel_h, auto pack) {
    const bool is_direct = s.in <= kMostDirect<pack>;
    const auto forward = is_direct ? ForwardDirect<kernel_h, pack> : ForwardOf<kernel_h, pack>;
    forward(s, x, w, b, y, (Bytes*)winners);
  });
}

// dx may be null.
inline void Backward(const Shape s, const float* x, const float* w, const uint8_t* winners,
                     const float* dy, float* dx, float* dw, float* db) {
  WithLayout(s, [&](auto kernel_h, auto pack) {
    if (s.in <= kMostDirect<pack> && !dx)
      return BackwardDirect<kernel_h, pack>(s, x, (const Bytes*)winners, dy, dw, db);
    BackwardOf<kernel_h, pack>(s, x, w, (const Bytes*)winners, dy, dx, dw, db);
  });
}

}  // namespace conv_pool
