// max_pool(relu(convolution + bias)) and its gradients, for one CPU core and a kernel 3 wide.
//
// Three ideas make it fast:
// - The unpooled output exists only a few patches at a time, in cache (pool.h).
// - Each vector lane works on a patch of its own (patches.h). So any number of channels fills the
//   vectors, and pooling never looks across lanes.
// - Along the width, Winograd's transform halves the products of all three passes (winograd.h).
#pragma once

#include <vector>

#include "pool.h"
#include "products.h"

namespace conv_pool {

// Arrays of the given sizes and any content, in memory that this thread keeps between calls.
template <class... Sizes>
inline std::array<Floats*, sizeof...(Sizes)> Scratch(Sizes... sizes) {
  thread_local std::vector<Floats> memory;
  if (const size_t total = (size_t(sizes) + ...); memory.size() < total) memory.resize(total);
  Floats* next = memory.data();
  return {std::exchange(next, next + sizes)...};
}

// With one input channel, the transforms would cost more than the products that they save.
template <int KernelH>
inline void ForwardDirect(const Shape s, const float* x, const float* w, const float* b, float* y,
                          int32_t* winners) {
  const auto scratch = Scratch(s.x_rows * s.x_row, s.y_rows * s.y_row);
  Floats *xs = scratch[0], *ys = scratch[1];
  ForEachGroup(s, [&](const Places& in_x, const Places& in_y) {
    Move<kToLanes>(x, in_x, xs, s.x_rows, s.x_row);
    for (int c = 0; c < s.out; ++c) {
      Floats taps[KernelH * 3], bias = Floats{} + b[c];
      for (int t = 0; t < KernelH * 3; ++t) taps[t] = Floats{} + w[t * s.out + c];
      Pool(s, c, ys, winners, [=](int row, int column) ALWAYS {
        Four z = {bias, bias, bias, bias};
        UNROLL for (int i = 0; i < KernelH; ++i) {
          const Six inputs = Take<6>(xs + (row + i) * s.x_row + 4 * column, 1);
          UNROLL for (int t = 0; t < 3; ++t)
            UNROLL for (int j = 0; j < 4; ++j) z[j] += taps[3 * i + t] * inputs[j + t];
        }
        return z;
      });
    }
    Move<kFromLanes>(y, in_y, ys, s.y_rows, s.y_row);
    winners += s.words;
  });
}

template <int KernelH>
inline void BackwardDirect(const Shape s, const float* x, const int32_t* winners, const float* dy,
                           float* dw, float* db) {
  constexpr int kTaps = KernelH * 3;  // The bias is one more.
  const auto scratch = Scratch(s.x_rows * s.x_row, s.y_rows * s.y_row, (kTaps + 1) * s.out);
  Floats *xs = scratch[0], *dys = scratch[1], *sums = scratch[2];
  std::fill_n(sums, (kTaps + 1) * s.out, Floats{});
  ForEachGroup(s, [&](const Places& in_x, const Places& in_y) {
    Move<kToLanes>(x, in_x, xs, s.x_rows, s.x_row);
    Move<kToLanes>(dy, in_y, dys, s.y_rows, s.y_row);
    for (int c = 0; c < s.out; ++c) {
      auto sum = Take<kTaps + 1>(sums + c, s.out);
      Unpool(s, c, dys, winners, [&](int row, int column, const Four& dz) ALWAYS {
        UNROLL for (int i = 0; i < KernelH; ++i) {
          const Six inputs = Take<6>(xs + (row + i) * s.x_row + 4 * column, 1);
          UNROLL for (int t = 0; t < 3; ++t)
            UNROLL for (int j = 0; j < 4; ++j) sum[3 * i + t] += dz[j] * inputs[j + t];
        }
        sum[kTaps] += (dz[0] + dz[1]) + (dz[2] + dz[3]);
      });
      Put(sums + c, s.out, sum);
    }
    winners += s.words;
  });
  std::transform(sums, sums + kTaps * s.out, dw, Total);
  std::transform(sums + kTaps * s.out, sums + (kTaps + 1) * s.out, db, Total);
}

// After the transforms, the convolution is one matrix product at each of six points:
//   filter u [point][kernel_h][in, out] x inputs v [point][in][x_rows, across]
//     = products m [point][out][rows, across]
// Sizes are in vectors. A matrix of u is floats, padded at its end to whole vectors.
struct Sizes {
  long matrix, u, v_row, v, lanes;

  explicit Sizes(const Shape& s)
      : matrix(CeilDiv(s.in * s.out, LANES)), u(s.kernel_h * matrix), v_row(s.x_rows * s.across),
        v(s.in * v_row), lanes(std::max(s.x_rows * s.x_row, s.y_rows * s.y_row)) {}
};

inline void TransformFilter(const Shape& s, const Sizes& n, const float* w, Floats* u) {
  const int size = s.in * s.out;
  for (int row = 0; row < s.kernel_h; ++row, w += 3 * size) {
    for (int i = 0; i < size; i += LANES) {
      auto tap = [&](long t) { return LoadSome(w + t * size + i, size - i); };
      Put(u++, n.u, Filter({tap(0), tap(1), tap(2)}));
    }
  }
}

// In these two, a cell's last two inputs are the next one's first two.
NOINLINE void TransformInputs(const Shape s, const Sizes n, const Floats* xs, Floats* v) {
  for (int i = 0; i < s.in; ++i) {
    for (int row = 0; row < s.x_rows; ++row) {
      const Floats* from = xs + row * s.x_row + i;
      Six x = {{{}, {}, {}, {}, from[0], from[s.in]}};
      for (int column = 0; column < s.across; ++column, from += 4 * s.in) {
        const Four next = Take<4>(from + 2 * s.in, s.in);
        x = {x[4], x[5], next[0], next[1], next[2], next[3]};
        Put(v++, n.v, Inputs(x));
      }
    }
  }
}

NOINLINE void TransformInputsBack(const Shape s, const Sizes n, const Floats* dv, Floats* dxs) {
  for (int i = 0; i < s.in; ++i) {
    for (int row = 0; row < s.x_rows; ++row) {
      Floats* to = dxs + row * s.x_row + i;
      Six last = {};
      for (int column = 0; column < s.across; ++column, to += 4 * s.in) {
        const Six dx = InputsTransposed(Take<6>(dv++, n.v));
        Put(to, s.in, Four{dx[0] + last[4], dx[1] + last[5], dx[2], dx[3]});
        last = dx;
      }
      to[0] = last[4], to[s.in] = last[5];
    }
  }
}

inline void Forward(const Shape s, const float* x, const float* w, const float* b, float* y,
                    int32_t* winners) {
  if (s.in == 1 && s.kernel_h == 1) return ForwardDirect<1>(s, x, w, b, y, winners);
  if (s.in == 1 && s.kernel_h == 3) return ForwardDirect<3>(s, x, w, b, y, winners);
  const Sizes n(s);
  const long m_size = 4 * s.cells;  // Only four channels at a time, to stay in the nearest cache.
  const auto scratch = Scratch(n.lanes, 6 * n.u, 6 * n.v, 6 * m_size);
  Floats *lanes = scratch[0], *u = scratch[1], *v = scratch[2], *m = scratch[3];
  TransformFilter(s, n, w, u);
  ForEachGroup(s, [&](const Places& in_x, const Places& in_y) {
    Move<kToLanes>(x, in_x, lanes, s.x_rows, s.x_row);
    TransformInputs(s, n, lanes, v);
    InBlocks<4>(s.out, [&](int first, auto M) {
      InBlocks<kWidest>(s.cells, [&](int cell, auto N) {
        for (int point = 0; point < 6; ++point)
          Multiply<decltype(M)::value, N>(
              {(const float*)(u + point * n.u) + first, s.out, n.matrix * LANES}, Constant<1>(),
              {v + point * n.v + cell, n.v_row, s.across}, {m + point * m_size + cell, s.cells},
              s.in, s.kernel_h, false);
      });
      for (int c = 0; c < M; ++c) {
        const float bias = b[first + c];
        Pool(s, first + c, lanes, winners, [=](int row, int column) ALWAYS {
          Six products = Take<6>(m + c * s.cells + row * s.across + column, m_size);
          products[1] += bias;  // This one counts once in each of the four outputs.
          return Outputs(products);
        });
      }
    });
    Move<kFromLanes>(y, in_y, lanes, s.y_rows, s.y_row);
    winners += s.words;
  });
}

// At one point, the gradient of v: each row of the kernel sends dm to a lower row of the patch.
inline void InputGradient(const Shape& s, const Sizes& n, const Floats* u, Floats* dm, Floats* dv) {
  InBlocks<4>(s.in, [&](int first, auto M) {
    Floats* to = dv + first * n.v_row;
    for (int i = 0; i < M; ++i)
      std::fill(to + i * n.v_row + s.cells, to + (i + 1) * n.v_row, Floats{});
    for (int row = 0; row < s.kernel_h; ++row) {
      InBlocks<kWidest>(s.cells, [&](int cell, auto N) {
        Multiply<decltype(M)::value, N>(
            {(const float*)(u + row * n.matrix) + first * s.out, 1}, long(s.out),
            {dm + cell, s.cells}, {to + row * s.across + cell, n.v_row}, s.out, 1, row > 0);
      });
    }
  });
}

// dx may be null.
inline void Backward(const Shape s, const float* x, const float* w, const int32_t* winners,
                     const float* dy, float* dx, float* dw, float* db) {
  if (!dx && s.in == 1 && s.kernel_h == 1) return BackwardDirect<1>(s, x, winners, dy, dw, db);
  if (!dx && s.in == 1 && s.kernel_h == 3) return BackwardDirect<3>(s, x, winners, dy, dw, db);
  const Sizes n(s);
  const int columns = CeilDiv(s.out, 4) * 4;  // du is [point][kernel_h, in, columns], in floats.
  const long du_size = CeilDiv(s.kernel_h * s.in * columns, LANES), dm_size = columns * s.cells;
  const auto scratch = Scratch(n.lanes, 6 * n.u, 6 * n.v, 6 * dm_size, 6 * du_size, s.out);
  Floats *lanes = scratch[0], *u = scratch[1], *v = scratch[2], *dm = scratch[3], *du = scratch[4];
  Floats* dbs = scratch[5];
  std::fill(du, dbs + s.out, Floats{});
  TransformFilter(s, n, w, u);
  long cleared = 0;  // dx is cleared just ahead of its use, so that it is still in cache.
  auto clear_until = [&](long end) {
    if (dx && end > cleared) std::fill(dx + std::exchange(cleared, end), dx + end, 0.f);
  };

  ForEachGroup(s, [&](const Places& in_x, const Places& in_y) {
    Move<kToLanes>(dy, in_y, lanes, s.y_rows, s.y_row);
    for (int c = 0; c < s.out; ++c) {
      Floats sum = dbs[c], *to = dm + c * s.cells;
      Unpool(s, c, lanes, winners, [=, &sum](int row, int column, const Four& dz) ALWAYS {
        const Six products = OutputsTransposed(dz);
        Put(to + row * s.across + column, dm_size, products);
        sum += products[1];
      });
      dbs[c] = sum;
    }
    winners += s.words;
    Move<kToLanes>(x, in_x, lanes, s.x_rows, s.x_row);
    TransformInputs(s, n, lanes, v);
    for (int point = 0; point < 6; ++point) {
      Floats *inputs = v + point * n.v, *products = dm + point * dm_size;
      float* sums = (float*)(du + point * du_size);
      InBlocks<kWidest>(s.in, [&](int first, auto M) {
        for (int row = 0; row < s.kernel_h; ++row)
          Correlate<M>(inputs + first * n.v_row + row * s.across, n.v_row, products, s.cells,
                       sums + (row * s.in + first) * columns, columns);
      });
      if (dx) InputGradient(s, n, u + point * n.u, products, inputs);  // v has done its part.
    }
    if (!dx) return;
    TransformInputsBack(s, n, v, lanes);
    clear_until(in_x.end);
    Move<kAddFromLanes>(dx, in_x, lanes, s.x_rows, s.x_row);  // Patches of x overlap.
  });

  clear_until(long(s.batch) * s.height * s.width * s.in);
  std::transform(dbs, dbs + s.out, db, Total);
  for (Floats* at = du; at < du + du_size; ++at)
    Put(at, du_size, FilterTransposed(Take<6>(at, du_size)));
  for (int row = 0; row < s.kernel_h; ++row)
    for (int t = 0; t < 3; ++t)
      for (int i = 0; i < s.in; ++i)
        dw = std::copy_n((const float*)(du + t * du_size) + (row * s.in + i) * columns, s.out, dw);
}

}  // namespace conv_pool
