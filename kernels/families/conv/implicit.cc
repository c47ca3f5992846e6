// Guesses and plans for hopper.cu and portable.cu. Their parameters and cost models are matmul's.
#include <algorithm>

#include "base/numbers.h"
#include "kernels/families/conv/im2col.h"
#include "kernels/families/conv/strategies.h"
#include "kernels/families/matmul/arguments.h"
#include "kernels/families/matmul/hopper_choice.h"
#include "kernels/families/matmul/portable_choice.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::conv {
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

StatusOr<matmul::Product> HopperProduct(const Convolution& conv) {
  const Window& v = conv.window;
  std::optional<matmul::Product> product = WindowProduct(conv);
  if (!product || std::min(WindowAlignment(conv), PointAlignment(conv.w, v.w, v.in_channels)) < 16)
    return Ineligible(
        "TMA needs dense filters, and channels that adjoin and fill multiples of 16 bytes");
  if (v.groups > 1 && int64_t{v.in_channels} * conv.element_bytes() % kSwizzleBytes != 0)
    return Ineligible("a group's channels must fill multiples of 128 bytes");
  if (!std::ranges::all_of(v.axes, [&](const Axis& axis) { return FitsMap(axis, conv.rank); }))
    return Ineligible("its stride, padding or dilation is too large for an im2col map");
  product->a.alignment = AlignmentOf(conv.x.alignment | v.x.axes[kAxes - 1] * conv.element_bytes());
  matmul::Shape& s = product->shape;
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

StatusOr<matmul::Product> PortableProduct(const Convolution& conv) {
  const Window& v = conv.window;
  std::optional<matmul::Product> product = WindowProduct(conv);
  if (!product || WindowAlignment(conv) < 4)
    return Ineligible(
        "it needs dense filters, and channels that adjoin and fill multiples of 4 bytes");
  if (v.x.At({v.images, {v.axes[0].in, v.axes[1].in, v.axes[2].in}},
             int64_t{v.groups} * v.in_channels) > INT32_MAX)
    return Ineligible("its offsets have 32 bits");
  product->a.alignment = WindowAlignment(conv);
  return *std::move(product);
}

void Rename(const Convolution& conv, std::string_view name, v1::KernelStep& kernel) {
  SetKernel("conv", name, kernel);
  (*kernel.mutable_module()->mutable_constants())["RANK"] = std::to_string(conv.rank);
}

}  // namespace

Guesses HopperGuesses(const Convolution& conv, const v1::Environment& gpu, size_t count) {
  const StatusOr<matmul::Product> product = HopperProduct(conv);
  return product.ok() ? matmul::HopperGuesses(*product, gpu, count) : Guesses();
}

Status AddHopper(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                 const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const matmul::Product product, HopperProduct(conv));
  HONE_ASSIGN_OR_RETURN(matmul::HopperStep step,
                        matmul::BeginHopperStep(plan, product, gpu, strategy));
  const Window& v = conv.window;
  Rename(conv, "hopper", step.kernel);
  AddKernel(
      plan, std::move(step.kernel), step.work, ScalarArgument(Im2colOf(v, StepsOfTap(conv))),
      step.mailboxes, WindowMap(conv, step.choice.tile_m / step.choice.cluster_n),
      MapOf(conv, conv.w, {v.in_channels, v.Count(&Axis::taps), int64_t{v.groups} * v.out_channels},
            {v.in_channels, v.w.outer}, {1, step.choice.tile_n / step.choice.cluster_m}),
      step.output_map, step.destination);
  return OkStatus();
}

Guesses PortableGuesses(const Convolution& conv, const v1::Environment& gpu, size_t count) {
  const StatusOr<matmul::Product> product = PortableProduct(conv);
  if (!product.ok()) return {};
  Guesses guesses = matmul::PortableGuesses(*product, gpu, SIZE_MAX);
  std::erase_if(guesses, [&](const Guess& guess) {
    return matmul::PortableChoice::Of(guess.strategy).vector > product->a.alignment;
  });
  guesses.resize(std::min(guesses.size(), count));
  return guesses;
}

Status AddPortable(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                   const v1::Strategy& strategy) {
  HONE_ASSIGN_OR_RETURN(const matmul::Product product, PortableProduct(conv));
  HONE_ASSIGN_OR_RETURN(matmul::PortableStep step, matmul::PortableStepOf(product, gpu, strategy));
  if (step.launch.a.transfer == portable::Transfer::kTma)
    return Ineligible("this main loop reads windows by its threads");
  if (std::cmp_greater(step.launch.a.vector_bytes, product.a.alignment))
    return Ineligible("a vector must be aligned, and lie within one tap");
  Rename(conv, "portable", step.kernel);
  AddKernel(plan, std::move(step.kernel), step.tiles, step.depth,
            PointerArgument(conv.x.slot, conv.x.offset), ScalarArgument(conv.window.x),
            ScalarArgument(Im2colOf(conv.window, conv.window.in_channels)), step.b,
            step.destination, step.b_map);
  return OkStatus();
}

}  // namespace hone::conv
