#include "kernels/families/conv/staging.h"

#include <algorithm>

#include "base/numbers.h"
#include "kernels/families/conv/transposition.h"
#include "kernels/product/arguments.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::conv {
namespace {

// x, w or y, wherever it is.
struct Placed {
  Buffer buffer;
  Layout layout;
  int channels;
};

class Copier {
 public:
  Copier(const Convolution& conv, int Axis::* field, int outer)
      : conv_(conv), field_(field), outer_(outer) {}

  Placed Reserve(v1::Plan& plan, int channels) const {
    const Layout layout = DenseLayout(conv_.window, field_, channels);
    const int64_t offset = ReserveWorkspace(plan, outer_ * layout.outer * conv_.element_bytes());
    return {{conv_.workspace_slot, conv_.x.dtype, kMaxAlignment, offset}, layout, channels};
  }

  Status Copy(v1::Plan& plan, const Placed& from, const Placed& to) const {
    const int64_t points = outer_ * conv_.window.Count(field_);
    const int64_t tiles = CeilDiv(to.channels, kTransposedSide);
    const int64_t blocks = CeilDiv(points, kTransposedSide) * tiles;
    if (blocks < 1 || blocks > INT32_MAX)
      return Ineligible("a tensor is empty, or too large to transpose");
    v1::Argument copy = RecordArgument(
        Transposition{nullptr, nullptr, from.layout, to.layout, conv_.window.RasterOf(field_),
                      static_cast<int>(points), from.channels, to.channels, Divisor::Of(tiles)});
    BindAddress(copy, offsetof(Transposition, from), from.buffer.slot, from.buffer.offset);
    BindAddress(copy, offsetof(Transposition, to), to.buffer.slot, to.buffer.offset);
    v1::KernelStep kernel = KernelNamed("conv", "transpose");
    (*kernel.mutable_module()->mutable_constants())["ELEMENT"] =
        fmt::format("u{}", 8 * conv_.element_bytes());
    kernel.mutable_grid()->set_x(blocks);
    kernel.mutable_block()->set_x(256);
    AddKernel(plan, std::move(kernel), std::move(copy));
    return OkStatus();
  }

 private:
  const Convolution& conv_;
  int Axis::* field_;
  int outer_;
};

bool WantsPadding(const Convolution& conv) {
  return conv.window.groups == 1 &&
         conv.window.in_channels * int64_t{conv.element_bytes()} % 16 != 0;
}

}  // namespace

int TensorsToPack(const Convolution& conv) {
  const Window& v = conv.window;
  const int wanted = AlignmentOf(16 | static_cast<uint64_t>(v.in_channels) * conv.element_bytes());
  const std::optional<int64_t> tap = PointStride(v, v.w, &Axis::taps, 1);
  const bool dense = PointAlignment(conv.w, v.w, v.in_channels) >= wanted && v.w.outer >= 0 &&
                     (v.Count(&Axis::taps) == 1 || tap == v.in_channels);
  const int x =
      PointAlignment(conv.x, v.x, int64_t{v.groups} * v.in_channels) >= wanted ? 0 : kPackX;
  const int y = v.y.channel == 1 && PointStride(v, v.y, &Axis::out, v.images) ? 0 : kPackY;
  return y | (WantsPadding(conv) ? kPackX | kPackW : x | (dense ? 0 : kPackW));
}

Status WithPacking(v1::Plan& plan, Convolution conv, int tensors,
                   const std::function<Status(const Convolution&)>& convolve) {
  Window& v = conv.window;
  const int given = v.in_channels;
  if ((tensors & kPackX) != 0 && (tensors & kPackW) != 0 && WantsPadding(conv))
    v.in_channels = static_cast<int>(RoundUp(given, 16 / conv.element_bytes()));
  const auto pack = [&](const Copier& copier, Buffer& buffer, Layout& layout, int groups) {
    const Placed packed = copier.Reserve(plan, groups * v.in_channels);
    const Placed from{std::exchange(buffer, packed.buffer), std::exchange(layout, packed.layout),
                      groups * given};
    return copier.Copy(plan, from, packed);
  };
  const int filters = v.groups * v.out_channels;
  if ((tensors & kPackW) != 0)
    HONE_RETURN_IF_ERROR(pack({conv, &Axis::taps, filters}, conv.w, v.w, 1));
  if ((tensors & kPackX) != 0)
    HONE_RETURN_IF_ERROR(pack({conv, &Axis::in, v.images}, conv.x, v.x, v.groups));
  if ((tensors & kPackY) == 0) return convolve(conv);

  const Copier copier(conv, &Axis::out, v.images);
  const Placed packed = copier.Reserve(plan, filters);
  const Placed output{std::exchange(conv.y, packed.buffer), std::exchange(v.y, packed.layout),
                      filters};
  HONE_RETURN_IF_ERROR(convolve(conv));
  return copier.Copy(plan, packed, output);
}

Convolution AsForward(Convolution conv) {
  Window& v = conv.window;
  const auto mirrors = [](const Axis& axis) {
    return axis.stride == 1 && axis.pad <= (axis.taps - 1) * axis.dilation;
  };
  if (conv.pass != Pass::kDataGradient || v.groups > 1 || !std::ranges::all_of(v.axes, mirrors))
    return conv;
  conv.pass = Pass::kForward;
  std::swap(conv.x, conv.y);
  std::swap(v.x, v.y);
  std::swap(v.in_channels, v.out_channels);
  std::swap(v.w.outer, v.w.channel);
  for (int i = 0; i < kAxes; ++i) {
    Axis& axis = v.axes[i];
    std::swap(axis.in, axis.out);
    axis.pad = (axis.taps - 1) * axis.dilation - axis.pad;
    conv.w.offset += (axis.taps - 1) * v.w.axes[i] * conv.element_bytes();
    v.w.axes[i] = -v.w.axes[i];
  }
  conv.w.alignment = AlignmentOf(conv.w.alignment | conv.w.offset);
  return conv;
}

}  // namespace hone::kernels::conv
