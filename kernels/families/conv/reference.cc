#include "kernels/families/conv/reference.h"

#include <oneapi/tbb/parallel_for.h>

#include "base/numbers.h"
#include "kernels/families/conv/exact_element.h"
#include "kernels/product/arguments.h"
#include "kernels/product/checks.h"
#include "tuning/family/plan.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::conv {
namespace {

// In the order of the problem's dimensions.
Convolution WithRowMajorResult(Convolution conv) {
  Window& v = conv.window;
  const auto lay_out = [&](Layout& layout, int Axis::* field, int64_t channels) {
    layout = DenseLayout(v, field, conv.channels_first ? 1 : channels);
    if (conv.channels_first) layout.channel = std::exchange(layout.outer, layout.outer * channels);
  };
  if (conv.pass == Pass::kForward) lay_out(v.y, &Axis::out, int64_t{v.groups} * v.out_channels);
  if (conv.pass == Pass::kDataGradient) lay_out(v.x, &Axis::in, int64_t{v.groups} * v.in_channels);
  if (conv.pass == Pass::kWeightGradient) lay_out(v.w, &Axis::taps, v.in_channels);
  return conv;
}

ExactCall ExactCallOf(const Convolution& conv) {
  const Window& v = conv.window;
  const auto call = [&](int Axis::* result, int outer, int channels, int Axis::* terms,
                        int term_outer, int term_channels) {
    ExactCall made{};
    made.points = outer * v.Count(result);
    made.channels = channels;
    made.terms = static_cast<int>(term_outer * v.Count(terms) * term_channels);
    made.pass = conv.pass;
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

// A kernel must keep infinities and NaNs to the outputs whose terms they are. Those outputs show
// nothing else, so about 16 are planted, or fewer if they would spoil over a quarter.
double NonFiniteShare(const Convolution& conv, const ExactCall& exact) {
  const Window& v = conv.window;
  const i64 of_image = conv.pass == Pass::kDataGradient ? v.Count(&Axis::out) * v.out_channels
                                                        : v.Count(&Axis::in) * v.in_channels;
  const double elements = static_cast<double>(of_image) * v.images * v.groups;
  return 1 / std::max(elements / 16, 4.0 * std::max(exact.terms, 1));
}

}  // namespace

Reference ReferenceFor(const Convolution& given, v1::DeviceKind kind) {
  const Convolution conv = WithRowMajorResult(given);
  const ExactCall exact = ExactCallOf(conv);
  v1::Argument call = RecordArgument(exact);
  BindAddress(call, offsetof(ExactCall, first), 0);
  BindAddress(call, offsetof(ExactCall, second), 1);
  product::Product outline = OutlineOf(conv);
  outline.c.slot = conv.written_slot();
  const v1::Argument destination = DestinationArgument(outline);

  Reference reference{.plan = {}, .checks = ChecksFor(outline)};
  const v1::Argument bounding = AddBounding(reference.plan, outline, exact.points * exact.channels);
  reference.checks.front().set_non_finite_share(NonFiniteShare(conv, exact));
  if (kind == v1::DEVICE_KIND_CPU) {
    AddHostCall(reference.plan, kReferenceFunction,
                {call, ScalarArgument(conv.window), destination, bounding,
                 ScalarArgument(FormulaOf(outline))});
    return reference;
  }
  v1::KernelStep kernel = KernelNamed("conv", "reference");
  (*kernel.mutable_module()->mutable_constants())["ELEMENT"] = ElementName(conv.x.dtype);
  SetExactFormula(outline, kernel);
  kernel.mutable_grid()->set_x(
      std::clamp<int64_t>(exact.points * CeilDiv(exact.channels, 8), 1, 1 << 16));
  kernel.mutable_block()->set_x(256);
  AddKernel(reference.plan, std::move(kernel), call, ScalarArgument(conv.window), destination,
            bounding);
  return reference;
}

void RunReference(std::span<void* const> arguments) {
  const auto call = ValueOf<ExactCall>(arguments[0]);
  const auto window = ValueOf<Window>(arguments[1]);
  const auto destination = ValueOf<Destination>(arguments[2]);
  const auto bounding = ValueOf<product::Bounding>(arguments[3]);
  const auto formula = ValueOf<Formula>(arguments[4]);
  tbb::parallel_for(i64{0}, call.points, [&](i64 index) {
    WithFloat(formula.outputs[0].dtype, [&]<typename Element>(Element) {
      const Point point = call.result_points[index];
      for (int channel = 0; channel < call.channels; ++channel) {
        WriteExactly(formula, destination, bounding,
                     PartialSum<Element>(call, window, point, channel, 0, 1), 0, index, channel,
                     ResultOffset(call, window, point, channel));
      }
    });
  });
}

}  // namespace hone::kernels::conv
