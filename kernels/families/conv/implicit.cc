// The forward pass as a job for the product engine, whose A is the windows.
#include <algorithm>

#include "base/numbers.h"
#include "kernels/device/hopper/geometry.h"
#include "kernels/families/conv/im2col.h"
#include "kernels/families/conv/strategies.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::conv {
namespace {

using hopper::kSwizzleBytes;

// Of the start of each group's channels in every pixel of x.
int WindowAlignment(const Convolution& conv) {
  const Window& v = conv.window;
  const int pixels = PointAlignment(conv.x, v.x, int64_t{v.groups} * v.in_channels);
  return std::min(pixels, AlignmentOf(static_cast<uint64_t>(v.in_channels) * conv.element_bytes()));
}

Im2col Im2colOf(const Window& v, int64_t tap_length) {
  return {v.RasterOf(&Axis::out), v.RasterOf(&Axis::taps), Divisor::Of(tap_length),
          v.in_channels,          v.out_channels,          {v.axes[0], v.axes[1], v.axes[2]}};
}

int64_t StepsOfTap(const Convolution& conv) {
  return CeilDiv(int64_t{conv.window.in_channels} * conv.element_bytes(), kSwizzleBytes);
}

// An im2col map has 16 bits for the corners of all its axes, and as many for the offsets.
bool FitsMap(const Axis& axis, int rank) {
  const int limit = 1 << (16 / rank - 1);
  const int reach = (axis.taps - 1) * axis.dilation;
  return axis.stride <= 8 && axis.in > 0 && axis.pad < limit && reach - axis.pad <= limit &&
         reach < 2 * limit;
}

StatusOr<product::Product> HopperProduct(const Convolution& conv) {
  const Window& v = conv.window;
  std::optional<product::Product> product = WindowProduct(conv);
  if (!product || std::min(WindowAlignment(conv), PointAlignment(conv.w, v.w, v.in_channels)) < 16)
    return Ineligible(
        "TMA needs dense filters, and channels that adjoin and fill multiples of 16 bytes");
  if (v.groups > 1 && int64_t{v.in_channels} * conv.element_bytes() % kSwizzleBytes != 0)
    return Ineligible("a group's channels must fill multiples of 128 bytes");
  if (!std::ranges::all_of(v.axes, [&](const Axis& axis) { return FitsMap(axis, conv.rank); }))
    return Ineligible("its stride, padding or dilation is too large for an im2col map");
  product->a.alignment = AlignmentOf(conv.x.alignment | v.x.axes[kAxes - 1] * conv.element_bytes());
  product::Shape& s = product->shape;
  s.k = v.Count(&Axis::taps) * StepsOfTap(conv) * kSwizzleBytes / conv.element_bytes();
  s.a = {s.a.batch, s.k, 1};
  s.b = {s.a.batch, 1, s.k};
  return *std::move(product);
}

v1::Argument MapOf(const Convolution& conv, const Buffer& buffer, const std::vector<int64_t>& sizes,
                   const std::vector<int64_t>& strides, std::initializer_list<int> box) {
  v1::Argument argument;
  v1::TensorMap& map = *argument.mutable_tensor_map();
  map.set_slot(buffer.slot);
  map.set_offset_bytes(buffer.offset);
  map.set_dtype(buffer.dtype);
  map.set_tf32(conv.numerics.tf32());
  map.mutable_sizes()->Assign(sizes.begin(), sizes.end());
  for (const int64_t stride : strides) map.add_strides_bytes(stride * conv.element_bytes());
  map.add_box(kSwizzleBytes / conv.element_bytes());
  map.mutable_box()->Add(box.begin(), box.end());
  map.set_swizzle_bytes(kSwizzleBytes);
  return argument;
}

v1::Argument WindowMap(const Convolution& conv, int pixels) {
  const Window& v = conv.window;
  std::vector<int64_t> sizes = {int64_t{v.groups} * v.in_channels};
  std::vector<int64_t> strides;
  for (int i = kAxes - 1; i >= kAxes - conv.rank; --i) {
    sizes.push_back(v.axes[i].in);
    strides.push_back(v.x.axes[i]);
  }
  sizes.push_back(v.images);
  strides.push_back(v.x.outer);
  v1::Argument map = MapOf(conv, conv.x, sizes, strides, {pixels});
  for (int i = kAxes - 1; i >= kAxes - conv.rank; --i)
    *map.mutable_tensor_map()->add_axes() = AxisMessage(v.axes[i]);
  return map;
}

StatusOr<product::Product> PortableProduct(const Convolution& conv) {
  const Window& v = conv.window;
  std::optional<product::Product> product = WindowProduct(conv);
  if (!product || WindowAlignment(conv) < 4)
    return Ineligible(
        "it needs dense filters, and channels that adjoin and fill multiples of 4 bytes");
  if (v.x.At({v.images, {v.axes[0].in, v.axes[1].in, v.axes[2].in}},
             int64_t{v.groups} * v.in_channels) > INT32_MAX)
    return Ineligible("its offsets have 32 bits");
  product->a.alignment = WindowAlignment(conv);
  return *std::move(product);
}

product::Part PartOf(const Convolution& conv, const char* file, const char* type,
                     v1::Argument argument) {
  return {file, type, std::move(argument), {{"RANK", std::to_string(conv.rank)}}};
}

// These two jobs refer to `conv`.
StatusOr<product::Job> HopperJob(const Convolution& conv) {
  HONE_ASSIGN_OR_RETURN(product::Product product, HopperProduct(conv));
  const auto part = [&](const char* type) {
    return PartOf(conv, "kernels/families/conv/hopper_operands.cuh", type,
                  ScalarArgument(Im2colOf(conv.window, StepsOfTap(conv))));
  };
  const auto windows = [&conv, part](int pixels) -> product::Operand {
    return {part("ConvolutionOperand<WindowLoader>"), WindowMap(conv, pixels)};
  };
  const auto filters = [&conv, part](int count) -> product::Operand {
    const Window& v = conv.window;
    return {part("ConvolutionOperand<FilterLoader>"),
            MapOf(conv, conv.w,
                  {v.in_channels, v.Count(&Axis::taps), int64_t{v.groups} * v.out_channels},
                  {v.in_channels, v.w.outer}, {1, count})};
  };
  return product::Job{"conv", std::move(product), windows, filters};
}

StatusOr<product::Job> PortableJob(const Convolution& conv) {
  HONE_ASSIGN_OR_RETURN(product::Product product, PortableProduct(conv));
  const auto windows = [&conv](int) -> product::Operand {
    const Window& v = conv.window;
    v1::Argument argument = RecordArgument(Windows{nullptr, v.x, Im2colOf(v, v.in_channels)});
    BindAddress(argument, offsetof(Windows, x), conv.x.slot, conv.x.offset);
    return {PartOf(conv, "kernels/families/conv/portable_operand.cuh", "WindowOperand",
                   std::move(argument))};
  };
  return product::Job{"conv", std::move(product), windows};
}

}  // namespace

Guesses HopperGuesses(const Convolution& conv, const Hardware& gpu, size_t count) {
  const StatusOr<product::Job> job = HopperJob(conv);
  return job.ok() ? product::kHopperLoop.guesses(*job, gpu, count) : Guesses();
}

Status AddHopper(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                 const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const product::Job job, HopperJob(conv));
  return product::kHopperLoop.add_step(plan, job, gpu, strategy);
}

Guesses PortableGuesses(const Convolution& conv, const Hardware& gpu, size_t count) {
  const StatusOr<product::Job> job = PortableJob(conv);
  return job.ok() ? product::kPortableLoop.guesses(*job, gpu, count) : Guesses();
}

Status AddPortable(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const product::Job job, PortableJob(conv));
  return product::kPortableLoop.add_step(plan, job, gpu, strategy);
}

}  // namespace hone::kernels::conv
