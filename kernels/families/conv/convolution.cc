#include "kernels/families/conv/convolution.h"

#include <algorithm>

#include "base/numbers.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::conv {

int Convolution::element_bytes() const { return ElementBytes(x.dtype); }

v1::ConvolutionAxis AxisMessage(const Axis& axis) {
  v1::ConvolutionAxis message;
  message.set_taps(axis.taps);
  message.set_stride(axis.stride);
  message.set_pad(axis.pad);
  message.set_dilation(axis.dilation);
  return message;
}

Layout DenseLayout(const Window& window, int Axis::* field, int64_t channels) {
  Layout layout{channels, {}, 1};
  for (int i = kAxes - 1; i >= 0; --i)
    layout.axes[i] = std::exchange(layout.outer, layout.outer * (window.axes[i].*field));
  return layout;
}

std::optional<int64_t> PointStride(const Window& window, const Layout& layout, int Axis::* field,
                                   int64_t outer) {
  std::optional<int64_t> stride;
  int64_t covered = 1;
  for (int i = kAxes - 1; i >= -1; --i) {
    const int64_t size = i < 0 ? outer : window.axes[i].*field;
    const int64_t step = i < 0 ? layout.outer : layout.axes[i];
    if (size <= 1) continue;
    if (!stride) stride = step;
    if (step % covered != 0 || step / covered != *stride) return std::nullopt;
    covered *= size;
  }
  return stride.value_or(0);
}

int PointAlignment(const Buffer& buffer, const Layout& layout, int64_t channels) {
  if (channels > 1 && layout.channel != 1) return 0;
  const int64_t strides = layout.outer | layout.axes[0] | layout.axes[1] | layout.axes[2];
  return AlignmentOf(16 | buffer.alignment | strides * ElementBytes(buffer.dtype));
}

product::Product OutlineOf(const Convolution& conv) {
  const Window& v = conv.window;
  const int64_t taps = v.Count(&Axis::taps);
  const int64_t outputs = v.images * v.Count(&Axis::out);
  const int64_t inputs = v.images * v.Count(&Axis::in);
  product::Shape s{v.groups, outputs, v.out_channels, taps * v.in_channels, {}, {}, {}};
  if (conv.pass == Pass::kDataGradient)
    s = {v.groups, inputs, v.in_channels, taps * v.out_channels, {}, {}, {}};
  if (conv.pass == Pass::kWeightGradient) s = {v.groups, s.n, s.k, s.m, {}, {}, {}};
  const int64_t pitch = RoundUp(s.k, kMaxAlignment);
  s.a = {kMaxAlignment, pitch, 1};
  s.b = {kMaxAlignment, 1, pitch};
  s.c = {s.n, s.batch * s.n, 1};

  product::Product product;
  product.shape = s;
  product.a = {conv.x.slot, conv.x.dtype, kMaxAlignment};
  product.b = {conv.w.slot, conv.w.dtype, kMaxAlignment};
  product.c = conv.y;
  product.fusion = conv.fusion;
  for (auto* terms : {&product.fusion.terms, &product.fusion.further}) {
    for (product::Term& term : *terms)
      term.strides.batch = v.groups > 1 ? s.n * term.strides.column : 0;
  }
  product.tf32 = conv.numerics.tf32();
  product.workspace_slot = conv.workspace_slot;
  product.a_bytes = static_cast<double>(inputs) * v.groups * v.in_channels * conv.element_bytes();
  return product;
}

std::optional<product::Product> WindowProduct(const Convolution& conv) {
  const Window& v = conv.window;
  const std::optional<int64_t> tap = PointStride(v, v.w, &Axis::taps, 1);
  const std::optional<int64_t> pixel = PointStride(v, v.y, &Axis::out, v.images);
  if (conv.pass != Pass::kForward || !tap || !pixel) return std::nullopt;
  const int64_t element = v.in_channels > 1 ? v.w.channel : *tap;
  if (v.Count(&Axis::taps) > 1 && *tap != v.in_channels * element) return std::nullopt;

  product::Product product = OutlineOf(conv);
  const int64_t grouped = v.groups > 1 ? v.out_channels : 0;
  product.b = conv.w;
  product.shape.b = {grouped * v.w.outer, element, v.out_channels > 1 ? v.w.outer : 0};
  product.shape.c = {grouped * v.y.channel, *pixel, v.out_channels > 1 ? v.y.channel : 0};
  return product;
}

std::optional<product::Product> PointwiseProduct(const Convolution& conv) {
  const Window& v = conv.window;
  std::optional<product::Product> product = WindowProduct(conv);
  const std::optional<int64_t> pixel = PointStride(v, v.x, &Axis::in, v.images);
  const auto is_plain = [](const Axis& axis) {
    return axis.taps == 1 && axis.stride == 1 && axis.pad == 0;
  };
  if (!product || !pixel || !std::ranges::all_of(v.axes, is_plain)) return std::nullopt;
  product->a = conv.x;
  product->shape.a = {v.groups > 1 ? v.in_channels * v.x.channel : 0, *pixel, v.x.channel};
  product->a_bytes.reset();
  return product;
}

}  // namespace hone::kernels::conv
