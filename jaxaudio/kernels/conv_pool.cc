// Binds conv_pool.h to XLA's foreign function interface.
//
// Under vmap every array gains the same leading axes; each index into them is one independent call.
#include "conv_pool.h"

#include "xla/ffi/api/ffi.h"

namespace ffi = xla::ffi;

namespace {

using In = ffi::Buffer<ffi::F32>;
using Out = ffi::ResultBuffer<ffi::F32>;

struct Calls {
  conv_pool::Shape shape;
  size_t count, x, w, y;  // How many calls, and the size of one call's arrays.
};

Calls CallsFor(const In& x, const In& w, int pool_h, int pool_w) {
  const auto xs = x.dimensions().last(4), ws = w.dimensions().last(4);
  const conv_pool::Shape s{int(xs[0]), int(xs[1]), int(xs[2]), int(xs[3]), int(ws[0]),
                           int(ws[1]), int(ws[3]), pool_h,     pool_w};
  const size_t weights = size_t(s.taps) * s.out;
  return {s, w.element_count() / weights, size_t(s.batch) * s.size, weights,
          size_t(s.batch) * s.outputs * s.out};
}

ffi::Error Forward(In x, In w, In b, Out y, ffi::ResultBuffer<ffi::U8> winner, int32_t pool_h,
                   int32_t pool_w) {
  const Calls n = CallsFor(x, w, pool_h, pool_w);
  for (size_t i = 0; i < n.count; ++i)
    conv_pool::Forward(n.shape, x.typed_data() + i * n.x, w.typed_data() + i * n.w,
                       b.typed_data() + i * n.shape.out, y->typed_data() + i * n.y,
                       winner->typed_data() + i * n.y);
  return ffi::Error::Success();
}

// An empty dx asks for the gradients of w and b alone.
ffi::Error Backward(In x, In w, ffi::Buffer<ffi::U8> winner, In dy, Out dx, Out dw, Out db,
                    int32_t pool_h, int32_t pool_w) {
  const Calls n = CallsFor(x, w, pool_h, pool_w);
  for (size_t i = 0; i < n.count; ++i) {
    const float *input = x.typed_data() + i * n.x, *gradient = dy.typed_data() + i * n.y;
    const uint8_t* where = winner.typed_data() + i * n.y;
    if (dx->element_count() == 0) {
      conv_pool::BackwardWeights(n.shape, input, where, gradient, dw->typed_data() + i * n.w);
    } else {
      conv_pool::Backward(n.shape, input, w.typed_data() + i * n.w, where, gradient,
                          dx->typed_data() + i * n.x, dw->typed_data() + i * n.w);
    }
    conv_pool::BackwardBias(n.shape, where, gradient, db->typed_data() + i * n.shape.out);
  }
  return ffi::Error::Success();
}

}  // namespace

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxaudio_conv_pool_forward, Forward,
                              ffi::Ffi::Bind()
                                  .Arg<In>().Arg<In>().Arg<In>()
                                  .Ret<In>().Ret<ffi::Buffer<ffi::U8>>()
                                  .Attr<int32_t>("pool_h").Attr<int32_t>("pool_w"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jaxaudio_conv_pool_backward, Backward,
                              ffi::Ffi::Bind()
                                  .Arg<In>().Arg<In>().Arg<ffi::Buffer<ffi::U8>>().Arg<In>()
                                  .Ret<In>().Ret<In>().Ret<In>()
                                  .Attr<int32_t>("pool_h").Attr<int32_t>("pool_w"));
