// Checks conv_pool.h against naive loops on random shapes. Built with sanitizers, it
// also shows that nothing is read or written out of bounds. Prints how many cases passed.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <thread>

#include "conv_pool.h"

using Array = std::vector<float>;

int main(int, char** argv) {
  std::mt19937 random(0);
  auto between = [&](int low, int high) { return low + int(random() % (high - low + 1)); };
  // Whole numbers, and weights that the transform divides evenly, so windows are full of ties.
  auto integers = [&](long size, int unit) {
    Array values(size);
    for (float& value : values) value = unit * between(-2, 2);
    return values;
  };
  int passed = 0;
  for (; passed < std::atoi(argv[1]); ++passed) {
    const bool flat = between(0, 1), usual = between(0, 1), wants_dx = between(0, 1);
    const bool padded = between(0, 1);
    const int kernel_h = flat || !between(0, 4) ? 1 : 3, pack = between(0, 1) ? 4 : 1;
    const int pool_h = flat ? 1 : usual ? between(1, 2) : between(1, 6);
    const int pool_w = !usual ? between(1, 11) : flat ? 1 + 3 * between(0, 1) : pool_h;
    const int height = kernel_h - 1 + pool_h + (flat ? 0 : between(0, 9));
    const int width = 2 + pool_w + between(0, flat ? 600 : 80);
    const conv_pool::Shape s{
        between(1, 2), height, width, between(0, 1) ? between(3, 19) : between(1, 2), pack,
        kernel_h, between(1, 27), pool_h, pool_w,
        (padded ? height + pool_h - 1 : height - kernel_h + 1) / pool_h,
        (padded ? width + pool_w - 1 : width - 2) / pool_w, padded, between(0, 3) ? 0.f : -INFINITY};
    const Array x = integers(s.x_size, 1), b = integers(s.out, 576);
    const Array w = integers(kernel_h * 3 * s.in * s.out, 576);
    const Array dy = integers(s.images * s.pooled_h * s.pooled_w * s.y_floats, 1);
    Array y(dy.size(), NAN), dx(x.size(), NAN), dw(w.size(), NAN), db(b.size(), NAN), y_alone = y;
    std::vector<uint8_t> winners(s.winner_bytes);
    // A new thread has new scratch memory, no larger than this call asks for.
    std::thread(conv_pool::Forward, s, x.data(), w.data(), b.data(), y.data(), winners.data())
        .join();
    std::thread(conv_pool::Backward, s, x.data(), w.data(), winners.data(), dy.data(),
                wants_dx ? dx.data() : nullptr, dw.data(), db.data()).join();
    conv_pool::Forward(s, x.data(), w.data(), b.data(), y_alone.data(), nullptr);

    Array want_y(y.size(), s.floor), want_dx(x.size()), want_dw(w.size()), want_db(b.size());
    for (int o = 0; o < int(y.size()); ++o) {
      const int clip = o % pack, c = o / pack % s.out, pixel = o / s.y_floats;
      const int column = pixel % s.pooled_w, row = pixel / s.pooled_w % s.pooled_h;
      const int image = pixel / s.pooled_w / s.pooled_h;
      auto each_tap = [&](int k, auto f) {
        for (int tap = 0; tap < 3 * kernel_h; ++tap) {
          const int i = row * pool_h + k / pool_w + tap / 3 - padded * (kernel_h / 2);
          const int j = column * pool_w + k % pool_w + tap % 3 - padded;
          for (int in = 0; in < s.in && 0 <= i && i < height && 0 <= j && j < width; ++in)
            f((((image * height + i) * width + j) * s.in + in) * pack + clip,
              (tap * s.in + in) * s.out + c);
        }
      };
      int winner = -1;
      for (int k = 0; k < pool_h * pool_w; ++k) {
        float z = b[c];
        each_tap(k, [&](int i, int t) { z += x[i] * w[t]; });
        if (z > want_y[o]) want_y[o] = z, winner = k;
      }
      if (winner < 0) continue;
      each_tap(winner, [&](int i, int t) { want_dx[i] += dy[o] * w[t]; });
      each_tap(winner, [&](int i, int t) { want_dw[t] += dy[o] * x[i]; });
      want_db[c] += dy[o];
    }
    auto same = [](const Array& got, const Array& want) {
      auto close = [](float a, float b) { return std::abs(a - b) < 0.1; };
      return std::equal(got.begin(), got.end(), want.begin(), close);
    };
    if (!same(y, want_y) || y_alone != y || !same(dw, want_dw) || !same(db, want_db)) break;
    if (wants_dx && !same(dx, want_dx)) break;
  }
  std::printf("%d\n", passed);
}
