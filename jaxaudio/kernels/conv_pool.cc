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
using Winners = ffi::Buffer<ffi::S32>;
using Layout = ffi::Span<const int32_t>;  // pool_h, pool_w, a patch's rows and across, and relu.

// Calls f(shape, at) for each call, where at(array) points to that call's part of an array.
template <class F>
ffi::Error ForEachCall(const In& x, const In& w, const Winners& winners, Layout layout, F f) {
  const auto xs = x.dimensions().last(4), ws = w.dimensions().last(4);
  const conv_pool::Shape s{int(xs[0]), int(xs[1]), int(xs[2]), int(xs[3]), int(ws[0]),
                           int(ws[3]), layout[0],  layout[1],  layout[2],  layout[3],
                           layout[4] ? 0.f : -INFINITY};
  if (winners.dimensions().back() != s.all_words)
    return ffi::Error::InvalidArgument("The winners do not fit this build of conv_pool.");
  const size_t calls = winners.element_count() / s.all_words;
  for (size_t i = 0; i < calls; ++i)
    f(s, [&](const auto& array) { return array.typed_data() + array.element_count() / calls * i; });
  return ffi::Error::Success();
}

ffi::Error Forward(In x, In w, In b, Out y, ffi::Result<Winners> winners, Layout layout) {
  return ForEachCall(x, w, *winners, layout, [&](const auto& shape, auto at) {
    conv_pool::Forward(shape, at(x), at(w), at(b), at(*y), at(*winners));
  });
}

// An empty dx asks for the gradients of w and b alone.
ffi::Error Backward(In x, In w, Winners winners, In dy, Out dx, Out dw, Out db, Layout layout) {
  return ForEachCall(x, w, winners, layout, [&](const auto& shape, auto at) {
    conv_pool::Backward(shape, at(x), at(w), at(winners), at(dy),
                        dx->element_count() ? at(*dx) : nullptr, at(*dw), at(*db));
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
