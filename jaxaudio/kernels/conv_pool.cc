// Binds conv_pool.h to XLA's foreign function interface.
//
// Under vmap every array gains the same leading axes; each index into them is one independent call.
#include "conv_pool.h"

#include <cmath>

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;
using Winners = ffi::Buffer<ffi::U8>;
using Layout = ffi::Span<const int32_t>;  // pool_h, pool_w, padded and relu.

// Calls f(shape, at) for each call, where at(array) points to that call's part of an array, or is
// null if the array is empty.
template <class F>
ffi::Error ForEachCall(const In& x, const In& w, const In& y, const Winners& winners, Layout layout,
                       F f) {
  const auto xs = x.dimensions().last(5), ws = w.dimensions().last(4), ys = y.dimensions().last(5);
  const conv_pool::Shape s{int(xs[0]), int(xs[1]), int(xs[2]), int(xs[3]),      int(xs[4]),
                           int(ws[0]), int(ws[3]), layout[0],  layout[1],       int(ys[1]),
                           int(ys[2]), bool(layout[2]),        layout[3] ? 0.f : -INFINITY};
  if (const int64_t bytes = winners.dimensions().back(); bytes && bytes != s.winner_bytes)
    return ffi::Error::InvalidArgument("The winners do not fit this build of conv_pool.");
  const size_t calls = w.element_count() / (3 * s.kernel_h * s.in * s.out);
  for (size_t i = 0; i < calls; ++i) {
    f(s, [&](const auto& array) {
      const size_t size = array.element_count() / calls;
      return size ? array.typed_data() + size * i : nullptr;
    });
  }
  return ffi::Error::Success();
}

// Empty winners ask for y alone.
ffi::Error Forward(In x, In w, In b, Out y, ffi::Result<Winners> winners, Layout layout) {
  return ForEachCall(x, w, *y, *winners, layout, [&](const auto& shape, auto at) {
    conv_pool::Forward(shape, at(x), at(w), at(b), at(*y), at(*winners));
  });
}

// An empty dx asks for the gradients of w and b alone.
ffi::Error Backward(In x, In w, Winners winners, In dy, Out dx, Out dw, Out db, Layout layout) {
  return ForEachCall(x, w, dy, winners, layout, [&](const auto& shape, auto at) {
    conv_pool::Backward(shape, at(x), at(w), at(winners), at(dy), at(*dx), at(*dw), at(*db));
  });
}

}  // namespace

extern "C" int jaxaudio_lanes() { return LANES; }

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxaudio_conv_pool_forward, Forward,
                              ffi::Ffi::Bind()
                                  .Arg<In>().Arg<In>().Arg<In>()
                                  .Ret<In>().Ret<Winners>()
                                  .Attr<Layout>("layout"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxaudio_conv_pool_backward, Backward,
                              ffi::Ffi::Bind()
                                  .Arg<In>().Arg<In>().Arg<Winners>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<Layout>("layout"));
