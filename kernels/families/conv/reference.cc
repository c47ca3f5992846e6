#include "kernels/families/conv/reference.h"

#include <oneapi/tbb/parallel_for.h>

#include "base/numbers.h"
#include "kernels/families/conv/describe.h"
#include "kernels/families/conv/exact_element.h"
#include "kernels/families/matmul/arguments.h"
#include "kernels/families/matmul/reference.h"
#include "tuning/plan.h"
#include "tuning/tensor.h"

namespace hone::conv {
namespace {

ExactCall ExactCallOf(const Convolution& conv) {
  const Window& v = conv.window;
  const auto call = [&](int Axis::* result, int outer, int channels, int Axis::* terms,
                        int term_outer, int term_channels) {
    ExactCall made{};
    made.bias_stride = conv.bias ? conv.bias->strides.column : 0;
    made.points = outer * v.Count(result);
    made.channels = channels;
    made.terms = static_cast<int>(term_outer * v.Count(terms) * term_channels);
    made.pass = conv.pass;
    made.activation = conv.activation;
    made.result_points = v.RasterOf(result);
    made.term_points = v.RasterOf(terms);
    made.term_channels = Divisor::Of(std::max(term_channels, 1));
    return made;
  };
  if (conv.pass == Pass::kWeightGradient)
    return call(&Axis::taps, v.groups * v.out_channels, v.in_channels, &Axis::out, v.images, 1);
  if (conv.pass == Pass::kDataGradient)
    return call(&Axis::in, v.images, v.groups * v.in_channels, &Axis::taps, 1, v.out_channels);
  return call(&Axis::out, v.images, v.groups * v.out_channels, &Axis::taps, 1, v.in_channels);
}

}  // namespace

Reference ReferenceFor(const v1::Problem& problem, v1::DeviceKind kind) {
  v1::Problem row_major = problem;
  row_major.mutable_outputs(0)->clear_strides();
  *row_major.mutable_outputs(0) = *Canonical(row_major.outputs(0));
  const Convolution conv = ConvolutionOf(row_major);
  const ExactCall exact = ExactCallOf(conv);
  v1::Argument call = RecordArgument(exact);
  BindAddress(call, offsetof(ExactCall, first), 0);
  BindAddress(call, offsetof(ExactCall, second), 1);
  if (conv.bias) BindAddress(call, offsetof(ExactCall, bias), conv.bias->buffer.slot);
  BindAddress(call, offsetof(ExactCall, result), problem.inputs_size());

  Reference reference{.plan = {}, .checks = matmul::ChecksFor(OutlineOf(conv))};
  if (kind == v1::DEVICE_KIND_CPU) {
    AddHostCall(reference.plan, kReferenceFunction,
                {call, ScalarArgument(conv.window), ScalarArgument(conv.x.dtype)});
    return reference;
  }
  v1::KernelStep kernel = matmul::KernelNamed("reference", "conv");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = matmul::ElementName(conv.x.dtype);
  kernel.mutable_grid()->set_x(
      std::clamp<int64_t>(exact.points * CeilDiv(exact.channels, 8), 1, 1 << 16));
  kernel.mutable_block()->set_x(256);
  AddKernel(reference.plan, std::move(kernel), call, ScalarArgument(conv.window));
  return reference;
}

void RunReference(std::span<void* const> arguments) {
  const auto call = ValueOf<ExactCall>(arguments[0]);
  const auto window = ValueOf<Window>(arguments[1]);
  tbb::parallel_for(i64{0}, call.points, [&, dtype = ValueOf<v1::DType>(arguments[2])](i64 index) {
    WithElement(dtype, [&]<typename Element>(Element) {
      if constexpr (sizeof(Element) > 1 && !std::is_integral_v<Element>) {
        const Point point = call.result_points[index];
        for (int channel = 0; channel < call.channels; ++channel)
          WriteExactly<Element>(call, window, point, channel,
                                PartialSum<Element>(call, window, point, channel, 0, 1));
      }
    });
  });
}

}  // namespace hone::conv
