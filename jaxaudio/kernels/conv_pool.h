// max_pool(relu(convolution + bias)) and its gradients, for one CPU core.
//
// With few channels, a convolution's cost is the memory traffic of its unpooled output. Here that
// output exists one small tile at a time: the forward pass keeps only each window's maximum and
// which position won, and the backward pass visits only the winners.
//
// Arrays are row-major with channels last. A waveform is an image of height 1.
//   x [batch, height, width, in]      w [kernel_h, kernel_w, in, out]      b [out]
//   y, winner [batch, pooled_h, pooled_w, out]
// A winner of 0 means that ReLU cut the whole window; k > 0 names its k-th position.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <vector>

#ifndef LANES
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX__)
#define LANES 8
#else
#define LANES 4
#endif
#endif

namespace conv_pool {

typedef float Floats __attribute__((vector_size(4 * LANES)));
typedef int32_t Ints __attribute__((vector_size(4 * LANES)));
typedef int16_t Shorts __attribute__((vector_size(2 * LANES)));
typedef uint8_t Bytes __attribute__((vector_size(LANES)));

template <class T = Floats>
inline T Load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
inline void Store(void* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

// By way of Shorts, because GCC converts between Ints and Bytes lane by lane.
template <class To, class From>
inline To Convert(From v) {
  return __builtin_convertvector(__builtin_convertvector(v, Shorts), To);
}

// Stops the compiler from loading v again for each instruction that uses it.
inline Floats InRegister(Floats v) {
#if (defined(__AVX__) && LANES == 8) || (defined(__AVX512F__) && LANES == 16)
  asm("" : "+v"(v));
#endif
  return v;
}

inline int VectorsFor(int floats) { return (floats + LANES - 1) / LANES; }

// Returns `count` values from an array that has only `have`: in place if it can, else padded.
template <class T>
inline const T* Padded(const T* from, size_t have, size_t count, std::vector<T>& spare) {
  if (have >= count) return from;
  spare.assign(from, from + have);
  spare.resize(count);
  return spare.data();
}

template <int Most, class F>
inline void WithConstant(int n, F f) {
  if (n == Most) return f(std::integral_constant<int, Most>());
  if constexpr (Most > 1) WithConstant<Most - 1>(n, f);
}

// Cuts 0..total into even blocks of at most Most, and calls f(start, size) on each. The size is a
// compile-time constant, so that arrays of that size can live in registers.
template <int Most, class F>
inline void InBlocks(int total, F f) {
  for (int start = 0, left = (total + Most - 1) / Most; left > 0; --left) {
    const int size = left == 1 ? total - start : (total - start + left - 1) / left;
    WithConstant<Most>(size, [&](auto constant) { f(start, constant); });
    start += size;
  }
}

struct Shape {
  int batch, height, width, in, kernel_h, kernel_w, out, pool_h, pool_w;
  int stride = width * in, size = height * stride;  // Floats in a row of x, and in an example.
  int run = kernel_w * in, taps = kernel_h * run;   // A patch is kernel_h runs of adjacent floats.
  int pooled_w = (width - kernel_w + 1) / pool_w;
  int outputs = (height - kernel_h + 1) / pool_h * pooled_w, window = pool_h * pool_w;
};

// A few consecutive outputs of one example. Position k of output r's window is position
// p = r * window + k of the tile, and its patch starts at x[start[p]].
struct Tile {
  static constexpr int kSlack = 12;  // So many entries follow the last position, repeating it.
  int most, count = 0, positions = 0;
  std::vector<int> start, shift;

  Tile(const Shape& s, int most) : most(most), start(most * s.window + kSlack) {
    for (int r = 0; r < most; ++r)
      for (int i = 0; i < s.pool_h; ++i)
        for (int j = 0; j < s.pool_w; ++j)
          shift.push_back(i * s.stride + (r * s.pool_w + j) * s.in);
  }

  void MoveTo(const Shape& s, int first) {
    count = std::min(most, s.outputs - first), positions = count * s.window;
    int* to = start.data();
    for (int row = first / s.pooled_w, column = first % s.pooled_w, left = count; left > 0;) {
      const int origin = row * s.pool_h * s.stride + column * s.pool_w * s.in;
      const int in_row = std::min(left, s.pooled_w - column);
      to = std::transform(shift.data(), shift.data() + in_row * s.window, to,
                          [origin](int offset) { return origin + offset; });
      left -= in_row, ++row, column = 0;
    }
    std::fill_n(to, kSlack, to[-1]);
  }
};

// The convolution at a tile's positions, for V vectors of channels. Rows of w are `vectors` long.
template <int V>
inline void Convolve(const Shape& s, const Tile& tile, const float* x, const Floats* w,
                     const Floats* b, int vectors, Floats* to) {
  constexpr int P = V == 1 ? 8 : 12 / V;  // Positions at a time: 16 registers hold 12 sums.
  for (int p = 0; p < tile.positions; p += P) {
    Floats sum[P][V];
    const float* patch[P];
    for (int q = 0; q < P; ++q) {
      patch[q] = x + tile.start[p + q];
      for (int v = 0; v < V; ++v) sum[q][v] = b[v];
    }
    const Floats* tap = w;
    for (std::ptrdiff_t row = 0; row < s.kernel_h; ++row) {
      for (std::ptrdiff_t i = row * s.stride, end = i + s.run; i < end; ++i, tap += vectors) {
        Floats weight[V];
        for (int v = 0; v < V; ++v) weight[v] = InRegister(tap[v]);
        for (int q = 0; q < P; ++q)
          for (int v = 0; v < V; ++v) sum[q][v] += patch[q][i] * weight[v];
      }
    }
    for (int q = 0; q < P; ++q)
      for (int v = 0; v < V; ++v) to[(p + q) * vectors + v] = sum[q][v];
  }
}

// The maximum of `window` vectors that lie `step` apart, and its place. The first of equals wins.
inline Floats Pool(const Floats* sums, int window, int step, Bytes& winner) {
  Floats best = {}, total = {};  // ReLU is one more candidate: place 0, of value 0.
  Ints where = {}, place = {};
  for (int k = 0; k < window; ++k) {
    const Floats sum = sums[k * step];
    place += 1;
    where = sum > best ? place : where;
    best = best > sum ? best : sum;
    total += sum;
  }
  winner = Convert<Bytes>(where);
  return total == total ? best : total;  // NaN must survive, or divergence would pass for silence.
}

inline void Forward(const Shape s, const float* x, const float* w, const float* b, float* y,
                    uint8_t* winner) {
  const int vectors = VectorsFor(s.out);
  Tile tile(s, std::max(96 / s.window, 1));
  std::vector<Floats> weights(size_t(s.taps) * vectors), bias(vectors);
  std::vector<Floats> sums(tile.start.size() * vectors);
  for (size_t t = 0; t < size_t(s.taps); ++t)
    std::memcpy(&weights[t * vectors], w + t * s.out, sizeof(float) * s.out);
  std::memcpy(bias.data(), b, sizeof(float) * s.out);

  const float* y_end = y + size_t(s.batch) * s.outputs * s.out;
  for (int n = 0; n < s.batch; ++n, x += s.size) {
    for (int first = 0; first < s.outputs; first += tile.most) {
      tile.MoveTo(s, first);
      InBlocks<3>(vectors, [&](int v, auto V) {
        Convolve<V>(s, tile, x, &weights[v], &bias[v], vectors, &sums[v]);
      });
      const Floats* window = sums.data();
      for (int r = tile.count; r > 0; --r, window += s.window * vectors) {
        for (int v = 0; v < vectors; ++v) {
          Bytes where;
          // With the usual window as a constant, the compiler unrolls the loop over it.
          const Floats best = s.window == 4 ? Pool(window + v, 4, vectors, where)
                                            : Pool(window + v, s.window, vectors, where);
          const int c = v * LANES;
          if (y_end - y >= c + LANES) {  // Spare lanes spill into outputs that are yet to come.
            Store(y + c, best), Store(winner + c, where);
          } else {
            for (int i = 0; i < y_end - y - c; ++i) y[c + i] = best[i], winner[c + i] = where[i];
          }
        }
        y += s.out, winner += s.out;
      }
    }
  }
}

// A window that ReLU did not cut: its winning position in the tile, and the gradient it receives.
struct Hit {
  int position;
  float gradient;
};

// For V vectors of one channel's patches: dw += gradient * x, and dpatch += gradient * w.
template <int V>
inline void BackwardHits(const Hit* hit, const Hit* end, const int* start, const float* x,
                         const Floats* w, Floats* dw, Floats* dpatch) {
  Floats weight[V], sum[V];
  for (int v = 0; v < V; ++v) weight[v] = w[v], sum[v] = dw[v];
  for (; hit != end; ++hit) {
    const float gradient = hit->gradient, *from = x + start[hit->position];
    Floats* to = dpatch + hit->position * V;
    for (int v = 0; v < V; ++v) {
      sum[v] += gradient * Load(from + v * LANES);
      to[v] += gradient * weight[v];
    }
  }
  for (int v = 0; v < V; ++v) dw[v] = sum[v];
}

// Adds V vectors for each position of a tile to dx, which has `size` floats, and clears them.
template <int V>
inline void MoveToInput(const Tile& tile, int window, Floats* dpatch, float* dx, int size) {
  const int positions = tile.positions, *start = tile.start.data();
  for (int k = 0; k < window; ++k) {  // Window by window, so that consecutive patches lie apart.
    for (int p = k; p < positions; p += window) {
      Floats* from = dpatch + p * V;
      float* to = dx + start[p];
      const int room = size - start[p];
      if (room >= V * LANES) {
        for (int v = 0; v < V; ++v) Store(to + v * LANES, Load(to + v * LANES) + from[v]);
      } else {
        for (int i = 0; i < room; ++i) to[i] += from[i / LANES][i % LANES];
      }
      for (int v = 0; v < V; ++v) from[v] = InRegister(Floats{});
    }
  }
}

// The gradients of x and w, from the winners alone, with vectors along the patch.
inline void Backward(const Shape s, const float* x, const float* w, const uint8_t* winner,
                     const float* dy, float* dx, float* dw) {
  constexpr int kBlock = 6;
  const int vectors = VectorsFor(s.run);
  // Weights and their gradients as [out, kernel_h, vectors], so that a run is whole vectors.
  std::vector<Floats> weights(size_t(s.out) * s.kernel_h * vectors), sums(weights.size());
  auto each_weight = [&](auto f) {
    for (size_t row = 0, theirs = 0; row < size_t(s.kernel_h); ++row)
      for (int i = 0; i < s.run; ++i)
        for (size_t c = 0; c < size_t(s.out); ++c)
          f(theirs++, (c * s.kernel_h + row) * vectors + i / LANES, i % LANES);
  };
  each_weight([&](size_t theirs, size_t ours, int lane) { weights[ours][lane] = w[theirs]; });

  Tile tile(s, std::max(128 / s.window, 8));
  // Patches overlap, and adding to overlapping vectors stalls the processor. So each position
  // gathers its gradient apart, and is added to dx once.
  std::vector<Floats> dpatch(tile.start.size() * kBlock);
  std::vector<Hit> hits(size_t(tile.most) * s.out);
  std::vector<Hit*> ends(s.out);
  std::vector<float> spare;

  for (int n = 0; n < s.batch; ++n, x += s.size, dx += s.size) {
    std::fill_n(dx, s.size, 0.f);
    for (int first = 0; first < s.outputs; first += tile.most) {
      tile.MoveTo(s, first);
      for (int c = 0, count = tile.count; c < s.out; ++c) {
        Hit* hit = &hits[size_t(c) * tile.most];
        for (int r = 0; r < count; ++r) {
          const int k = winner[r * s.out + c];
          *hit = {r * s.window + k - 1, dy[r * s.out + c]};
          hit += k != 0;  // No branch: ReLU's cuts are unpredictable.
        }
        ends[c] = hit;
      }
      winner += tile.count * s.out, dy += tile.count * s.out;

      // From here on, starts count from the tile's first patch.
      const int base = tile.start[0];
      for (int& start : tile.start) start -= base;
      const int reach = tile.start[tile.positions - 1] + (s.kernel_h - 1) * s.stride;
      const float* patches = Padded(x + base, s.size - base, reach + vectors * LANES, spare);
      for (int row = 0; row < s.kernel_h; ++row) {
        InBlocks<kBlock>(vectors, [&](int v, auto V) {
          const int offset = row * s.stride + v * LANES;
          for (size_t c = 0; c < size_t(s.out); ++c) {
            const size_t i = (c * s.kernel_h + row) * vectors + v;
            BackwardHits<V>(&hits[c * tile.most], ends[c], tile.start.data(), patches + offset,
                            &weights[i], &sums[i], dpatch.data());
          }
          MoveToInput<V>(tile, s.window, dpatch.data(), dx + base + offset, s.size - base - offset);
        });
      }
    }
  }
  each_weight([&](size_t theirs, size_t ours, int lane) { dw[theirs] = sums[ours][lane]; });
}

// For T adjacent taps and V vectors of channels: dw += x * gradient, over a tile's positions.
template <int T, int V>
inline void Correlate(const Tile& tile, const float* x, const Floats* gradients, int vectors,
                      Floats* dw) {
  Floats sum[T][V] = {};
  for (int p = 0; p < tile.positions; ++p, gradients += vectors) {
    const float* patch = x + tile.start[p];
    for (int v = 0; v < V; ++v) {
      const Floats gradient = InRegister(gradients[v]);
      for (int t = 0; t < T; ++t) sum[t][v] += patch[t] * gradient;
    }
  }
  for (int t = 0; t < T; ++t)
    for (int v = 0; v < V; ++v) dw[t * vectors + v] += sum[t][v];
}

// The gradient of w alone, from every position, with vectors along the output channels. This suits
// a first layer: it needs no dx, and its patch is too short to fill a vector.
inline void BackwardWeights(const Shape s, const float* x, const uint8_t* winner, const float* dy,
                            float* dw) {
  const int vectors = VectorsFor(s.out);
  Tile tile(s, std::max(256 / s.window, 1));
  std::vector<Floats> sums(size_t(s.taps) * vectors), unpooled(tile.start.size() * vectors);
  std::vector<float> spare_dy;
  std::vector<uint8_t> spare_winner;
  size_t left = size_t(s.batch) * s.outputs * s.out;

  for (int n = 0; n < s.batch; ++n, x += s.size) {
    for (int first = 0; first < s.outputs; first += tile.most) {
      tile.MoveTo(s, first);
      const int used = tile.count * s.out;
      const float* gradients = Padded(dy, left, used + LANES, spare_dy);
      const uint8_t* winners = Padded(winner, left, used + LANES, spare_winner);
      dy += used, winner += used, left -= used;
      auto unpool = [&, count = tile.count, to = unpooled.data()](int window) {
        for (int v = 0; v < vectors; ++v) {
          for (int r = 0; r < count; ++r) {
            const Floats gradient = Load(gradients + r * s.out + v * LANES);
            const Ints where = Convert<Ints>(Load<Bytes>(winners + r * s.out + v * LANES));
            for (int k = 0; k < window; ++k)
              to[(r * window + k) * vectors + v] = where == k + 1 ? gradient : Floats{};
          }
        }
      };
      s.window == 4 ? unpool(4) : unpool(s.window);

      for (int row = 0; row < s.kernel_h; ++row) {
        InBlocks<3>(s.run, [&](int i, auto T) {
          InBlocks<3>(vectors, [&](int v, auto V) {
            Correlate<decltype(T)::value, V>(tile, x + row * s.stride + i, &unpooled[v], vectors,
                                             &sums[size_t(row * s.run + i) * vectors + v]);
          });
        });
      }
    }
  }
  for (size_t t = 0; t < size_t(s.taps); ++t)
    std::memcpy(dw + t * s.out, &sums[t * vectors], sizeof(float) * s.out);
}

// The gradient of b. Summing many outputs side by side lets any channel count fill the vectors.
inline void BackwardBias(const Shape s, const uint8_t* __restrict winner, const float* dy,
                         float* db) {
  std::vector<float> sums(size_t(s.out) * 32);
  const size_t total = size_t(s.batch) * s.outputs * s.out;
  for (size_t first = 0; first < total; first += sums.size()) {
    for (size_t i = 0, count = std::min(sums.size(), total - first); i < count; ++i)
      sums[i] += dy[first + i] * float(winner[first + i] != 0);
  }
  std::fill_n(db, s.out, 0.f);
  for (size_t first = 0; first < sums.size(); first += s.out)
    for (int c = 0; c < s.out; ++c) db[c] += sums[first + c];
}

}  // namespace conv_pool
