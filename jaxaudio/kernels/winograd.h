// Winograd's F(4, 3): four outputs of a three-tap filter from six products, in place of twelve.
//
//   outputs = Outputs(Filter(taps) * Inputs(six inputs))
//
// The transforms evaluate and interpolate polynomials at 0, 1, -1, 2, -2 and infinity. They are
// linear, so channels are summed between them, and the gradient of each is its transpose. Along
// both axes of an image, they make 16 outputs from 36 products, in place of 144.
#pragma once

#include <array>

#include "simd.h"

namespace winograd {

using simd::Floats;
using Three = std::array<Floats, 3>;
using Four = std::array<Floats, 4>;
using Six = std::array<Floats, 6>;

// Written in differences, so that a constant input gives four exactly equal outputs.
INLINE Six Inputs(const Six& x) {
  const Floats p = x[4] - x[2], q = x[3] - x[1], r = x[4] - 4 * x[2], s = x[3] - 4 * x[1];
  return {4 * (x[0] - x[2]) + p, r + s, r - s, p + 2 * q, p - 2 * q, x[5] - x[3] - 4 * q};
}

INLINE Six InputsTransposed(const Six& v) {
  const Floats p = v[1] + v[2], q = v[1] - v[2], r = v[3] + v[4], s = v[3] - v[4];
  return {4 * v[0], 4 * (v[5] - q) - 2 * s, -r - 5 * v[0] - 4 * p,
          q + 2 * s - 5 * v[5], v[0] + p + r, v[5]};
}

INLINE Six Filter(const Three& w) {
  const Floats p = w[0] + w[2], q = w[0] + 4 * w[2];
  return {w[0] * 0.25f, (p + w[1]) * (-1.f / 6), (p - w[1]) * (-1.f / 6),
          (q + 2 * w[1]) * (1.f / 24), (q - 2 * w[1]) * (1.f / 24), w[2]};
}

INLINE Three FilterTransposed(const Six& u) {
  const Floats p = u[1] + u[2], q = u[3] + u[4];
  return {(6 * u[0] - 4 * p + q) * (1.f / 24), (u[3] - u[4] + 2 * (u[2] - u[1])) * (1.f / 12),
          (q - p + 6 * u[5]) * (1.f / 6)};
}

INLINE Four Outputs(const Six& m) {
  const Floats p = m[1] + m[2], q = m[1] - m[2], r = m[3] + m[4], s = m[3] - m[4];
  return {m[0] + p + r, q + 2 * s, p + 4 * r, q + 8 * s + m[5]};
}

INLINE Six OutputsTransposed(const Four& z) {
  const Floats p = z[0] + z[2], q = z[1] + z[3], r = z[0] + 4 * z[2], s = z[1] + 4 * z[3];
  return {z[0], p + q, p - q, r + 2 * s, r - 2 * s, z[3]};
}

// Transforms the values get(row, column) along the width, and for a kernel with a height along
// that too. It calls put(row, column, value) with each result.
template <int KernelH, size_t From, size_t To, class Get, class Put>
INLINE void Apply(std::array<Floats, To> transform(const std::array<Floats, From>&), Get get,
                  Put put) {
  constexpr int kRows = KernelH == 1 ? 1 : From;
  std::array<Floats, From> line;
  std::array<Floats, To> rows[kRows];
  UNROLL for (int r = 0; r < kRows; ++r) {
    UNROLL for (int c = 0; c < From; ++c) line[c] = simd::InRegister(get(r, c));
    rows[r] = transform(line);
  }
  UNROLL for (int c = 0; c < To; ++c) {
    if constexpr (KernelH == 1) {
      put(0, c, rows[0][c]);
    } else {
      UNROLL for (int r = 0; r < From; ++r) line[r] = rows[r][c];
      const auto column = transform(line);
      UNROLL for (int r = 0; r < To; ++r) put(r, c, column[r]);
    }
  }
}

}  // namespace winograd
