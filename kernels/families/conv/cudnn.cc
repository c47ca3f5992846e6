#include <algorithm>
#include <array>
#include <set>

#include "kernels/families/conv/strategies.h"
#include "tuning/measure/trial.h"
#include "tuning/problem/tensor.h"

namespace hone::kernels::conv {
namespace {

constexpr int kEngines = 12;  // PyTorch tries ten.
constexpr int64_t kLeastWorkspace = 64 << 20;

// The library has no convolution of one axis, and tells layouts apart by strides that are all in
// order.
v1::CudnnStep::Operand OperandOf(const Convolution& conv, const Buffer& buffer,
                                 const Layout& layout, int64_t outer, int64_t channels,
                                 int Axis::* field) {
  std::vector<int64_t> shape = {outer, channels};
  std::vector<int64_t> strides = {layout.outer, layout.channel};
  for (int i = kAxes - std::max(conv.rank, 2); i < kAxes; ++i) {
    shape.push_back(conv.window.axes[i].*field);
    strides.push_back(layout.axes[i]);
  }
  const bool channels_last = conv.window.x.channel == 1 && conv.window.y.channel == 1;
  int64_t covered = 1;
  const auto settle = [&](size_t i) {
    if (shape[i] == 1) strides[i] = covered;
    covered = std::max(covered, shape[i] * strides[i]);
  };
  if (channels_last) settle(1);
  for (size_t i = shape.size(); i-- > 2;) settle(i);
  if (!channels_last) settle(1);
  settle(0);

  v1::CudnnStep::Operand operand;
  operand.set_slot(buffer.slot);
  *operand.mutable_tensor() = MakeTensor(buffer.dtype, shape, strides);
  operand.mutable_tensor()->set_alignment(buffer.alignment);
  return operand;
}

}  // namespace

std::vector<v1::Strategy> CudnnStrategies() {
  std::vector<v1::Strategy> strategies(kEngines);
  for (int i = 0; i < kEngines; ++i)
    strategies[i] = MakeStrategy(v1::STRATEGY_KIND_GPU, "cudnn", {{"suggestion", i}});
  return strategies;
}

Status AddCudnn(v1::Plan& plan, const Convolution& conv, const v1::Environment& gpu,
                const v1::Strategy& strategy) {
  const auto version = gpu.versions().find("cudnn");
  if (version == gpu.versions().end()) return Ineligible("cuDNN is not installed");
  const Window& v = conv.window;
  const int64_t filters = int64_t{v.groups} * v.out_channels;
  v1::CudnnStep& step = *plan.add_steps()->mutable_cudnn();
  *step.mutable_x() =
      OperandOf(conv, conv.x, v.x, v.images, int64_t{v.groups} * v.in_channels, &Axis::in);
  *step.mutable_w() = OperandOf(conv, conv.w, v.w, filters, v.in_channels, &Axis::taps);
  *step.mutable_y() = OperandOf(conv, conv.y, v.y, v.images, filters, &Axis::out);

  // The first suggestion is served untried, so all that the library might refuse is refused here.
  int64_t bytes = 0;
  std::set<bool> channels_adjoin;
  for (const v1::Tensor* tensor : {&step.x().tensor(), &step.w().tensor(), &step.y().tensor()}) {
    const int64_t count = ElementCount(*tensor);
    if (count == 0 || count > INT32_MAX || SpanBytes(*tensor) != count * conv.element_bytes() ||
        MayOverlap(*tensor))
      return Ineligible("cuDNN is given only dense tensors of 1 to 2^31 elements");
    if (tensor->shape(1) > 1 && count > tensor->shape(0) * tensor->shape(1))
      channels_adjoin.insert(tensor->strides(1) == 1);
    bytes += SpanBytes(*tensor);
  }
  if (channels_adjoin.size() > 1) return Ineligible("cuDNN needs all three tensors in one layout");

  const std::optional<product::Affine>& affine = conv.fusion.affine;
  if (!affine || conv.fusion.jumps())
    return Ineligible("cuDNN is given only a bias and an activation");
  if (affine->bias) {
    const product::Term& bias = conv.fusion.terms[*affine->bias];
    if (bias.strides.row != 0 || (bias.strides.column != 1 && filters > 1))
      return Ineligible("cuDNN needs a contiguous bias");
    Convolution point = conv;
    std::ranges::fill(point.window.axes, Axis());
    *step.mutable_bias() = OperandOf(point, bias.buffer, {0, {}, 1}, 1, filters, &Axis::out);
  }
  if (affine->activation)
    step.set_activation(std::string(product::FunctionName(*affine->activation)));
  step.set_written_slot(conv.written_slot());
  for (int i = kAxes - std::max(conv.rank, 2); i < kAxes; ++i)
    *step.add_axes() = AxisMessage(v.axes[i]);
  *step.mutable_numerics() = conv.numerics;
  step.set_suggestion(static_cast<int32_t>(ParameterOf(strategy, "suggestion")));
  if (step.suggestion() != 0) step.set_version(version->second);
  plan.set_workspace_bytes(kLeastWorkspace +
                           2 * bytes);  // Some engines convert their tensors first.
  plan.set_nondeterministic(!conv.numerics.deterministic());
  return OkStatus();
}

}  // namespace hone::kernels::conv
