// The memory that a call works in. Each thread keeps its own between calls.
#pragma once

#include "products.h"
#include "tiles.h"

namespace conv_pool {

// Matrices with any content. Their names are those of conv_pool.h.
struct Scratch {
  Matrices<Floats> bias, u, u_transposed, v, m;  // A gradient takes the place of its value.
  Floats *edge, *strip;  // Room for the pixels that a strip reads, and for its convolution.

  Scratch(const Shape& s, int tiles) {
    Matrices<Floats> of_edge, of_strip;
    const struct {
      Matrices<Floats>& part;
      int64_t count, rows, vectors;
      int64_t step() const { return rows * vectors | 1; }  // Odd, to spread over a cache's sets.
    } parts[] = {{bias, 1, 1, s.y_vectors},
                 {u, s.points, s.in, s.y_vectors},
                 {u_transposed, s.points, s.out, s.x_vectors},
                 {v, s.points, tiles, s.x_vectors},
                 {m, s.points, tiles, s.y_vectors},
                 {of_edge, 1, 1, s.read_h * (4 * tiles + 2) * s.x_vectors},
                 {of_strip, 1, s.tile_h, 4 * tiles}};
    thread_local std::vector<Floats> memory;
    size_t total = 0;
    for (const auto& own : parts) total += own.count * own.step();
    if (memory.size() < total) memory.resize(total);
    Floats* next = memory.data();
    for (const auto& own : parts) {
      own.part = {next, own.step(), own.vectors};
      next += own.count * own.step();
    }
    edge = of_edge.data, strip = of_strip.data;
  }

  void ClearGradients() const { std::fill(bias.data, u_transposed.data, Floats{}); }  // And u.
};

}  // namespace conv_pool
